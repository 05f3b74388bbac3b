"""The axis and the tip of a segmented shaft."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.beams import INTO_THE_PATIENT
from appliance.guidance.instrument.sighting import Sighting
from calibration.arrays import Floats, Ints, Points
from calibration.transforms import apply
from drivers.imaging.materials import Label
from drivers.imaging.rod import Rod, axes_about
from drivers.imaging.volume import Volume

_EDGE_VOXELS = 4
_FLANK_MM = 2.5
_FACE_MM = 2.0
"""How thick the echo of the rod's face is."""
_REACH_MM = 40.0
_LEAST_FREE_MM = 8.0
_FINEST_STEP_MM = 0.125
"""The work grows with the cube of its fineness, however few voxels there are."""


@dataclass(frozen=True, eq=False)
class Tip:
    face_mm: Points
    """The paper's tip: the end voxel that faces the probe."""
    sighting: Sighting


def tip_of(labels: Volume, kji: Ints, diameter_mm: float) -> Tip:
    """The axis is the shaft's first principal component, and the tip is its inner end."""
    points_mm, axes = _placed(labels, kji)
    side_mm, down_mm, along_mm = axes @ points_mm.T
    front_mm = np.array([np.median(side_mm), np.quantile(down_mm, 0.03), along_mm.max()]) @ axes
    end = np.linalg.norm(points_mm - front_mm, axis=1).argmin()
    rod = Rod(points_mm[end] + axes[1] * diameter_mm / 2, axes[2], diameter_mm)
    return Tip(points_mm[end], Sighting(rod, bool(_from_edge(labels, kji[end]) < _EDGE_VOXELS)))


def along_axis(classes: Volume, kji: Ints, diameter_mm: float) -> Ints:
    """The instrument voxels on a basin's axis, for as far as there is blood beside them.

    A watershed line can fall short of the wall, and tissue in line with the shaft raises the ratio
    F rather than lowering it, so the basin's own end is often not the tip.
    """
    step_mm = max(float(classes.spacing_mm.min()) / 2, _FINEST_STEP_MM)
    for _ in range(2):
        points_mm, axes = _placed(classes, kji)
        side_mm, down_mm, along_mm = axes @ points_mm.T
        stations_mm = np.arange(along_mm.min() - _REACH_MM, along_mm.max() + _REACH_MM, step_mm)
        flank_mm = diameter_mm / 2 + _FLANK_MM
        sides_mm = np.arange(-flank_mm - 1, flank_mm + 1, 1.4 * step_mm)
        downs_mm = np.arange(-1, _FACE_MM, 1.4 * step_mm)
        grid_mm = np.meshgrid(
            np.median(side_mm) + sides_mm,
            np.quantile(down_mm, 0.1) + downs_mm,
            stations_mm,
            indexing="ij",
        )
        places_mm = np.stack(grid_mm, axis=-1) @ axes
        places = np.rint(apply(np.linalg.inv(classes.ijk_to_ras), places_mm))[..., ::-1].astype(int)
        indices = np.ravel_multi_index(
            tuple(np.moveaxis(places, -1, 0)), classes.voxels.shape, "clip"
        )
        found = classes.voxels.take(indices)
        on_rod = (found == Label.INSTRUMENT.value) & (_from_edge(classes, places) >= 0)
        on_rod[np.abs(sides_mm) > diameter_mm / 2 + 0.5] = False
        free = (found[np.abs(sides_mm) > flank_mm - 1] != Label.INSTRUMENT.value).mean(axis=(0, 1))
        filled = on_rod.sum(axis=(0, 1))
        shown = filled > 0.4 * np.median(
            filled[(along_mm.min() < stations_mm) & (stations_mm < along_mm.max())]
        )
        totals_mm = step_mm * np.r_[0, np.cumsum(np.where(shown & (free > 0.6), 1, -1))]
        gains_mm = totals_mm - np.minimum.accumulate(totals_mm)
        if gains_mm.max() < _LEAST_FREE_MM:
            break
        run = slice(totals_mm[: gains_mm.argmax()].argmin(), gains_mm.argmax())
        kept = np.unique(indices[..., run][on_rod[..., run]])
        kji = np.column_stack(np.unravel_index(kept, classes.voxels.shape))
    return kji


def _from_edge(volume: Volume, kji: Ints) -> Ints:
    k, j, i = (
        np.minimum(kji[..., n], size - 1 - kji[..., n])
        for n, size in enumerate(volume.voxels.shape)
    )
    voxels: Ints = np.minimum(np.minimum(k, j), i)
    return voxels


def _placed(volume: Volume, kji: Ints) -> tuple[Points, Floats]:
    """The voxels in RAS, and their axes: sideways, down, and along toward the inner end."""
    points_mm = apply(volume.ijk_to_ras, kji[:, ::-1].astype(float))
    direction = np.linalg.eigh(np.cov(points_mm.T))[1][:, 2]
    ends = np.argsort(points_mm @ direction)[[0, -1]]
    from_edge = _from_edge(volume, kji[ends])
    # Where both ends or neither touch the box, as in a fan, the deeper one is the inner.
    one_touches = np.count_nonzero(from_edge < _EDGE_VOXELS) == 1
    inner = np.argmax(from_edge if one_touches else points_mm[ends] @ INTO_THE_PATIENT)
    return points_mm, axes_about(direction if inner else -direction, INTO_THE_PATIENT)
