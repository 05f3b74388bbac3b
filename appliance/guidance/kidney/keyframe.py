"""Measures the kidney's shift in one slice, against the sweep in which it was found.

The tissue round the kidney moves with it, so this works in slices that miss the kidney too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from appliance.guidance.kidney.picture import coarser
from appliance.guidance.kidney.refine import Alignment
from calibration.arrays import Floats, Mask, Points
from calibration.geometry import ScanGeometry, transducer_points_mm
from calibration.transforms import apply
from drivers.imaging.sampling import sample_stack
from drivers.imaging.sweep import Slice

GRAIN_MM = 1.8
"""Speckle is smoothed away: it does not stay with tissue that moves through the slices."""
SURROUND_MM = 9.0
POINT_SPACING_MM = 3.0
MARGINS_MM = np.array([[25.0, 0.0], [25.0, 10.0]])
"""How far beside, above and below the kidney tissue is followed. The body wall does not move."""
STENCIL_MM = 2.0
PATH_STEPS = np.array([-2, -1, 0, 1, 2])
_BEFORE, _AFTER = [1, 5, 6], [3, 7, 8]
"""Where the stencil has one step back, and one on, along each axis."""
LEAST_BEND = 0.05
FEWEST_POINTS = 80
POINTS_PER_SAMPLE = 40.0
"""Points are worth this many times fewer independent ones, within and between slices."""


@dataclass(frozen=True, eq=False)
class Match:
    shift_mm: Points
    information: Floats
    """The inverse of the shift's covariance."""
    likeness: float
    """The correlation at the best shift."""
    keyframe_slice: int
    centre_mm: Points
    """The middle of the tissue that was matched."""
    turn_rad: Points
    """How that tissue seems to have turned; too rough to follow, but enough to warn."""


GONE_DARK = Match(np.zeros(3), np.zeros((3, 3)), 0.0, 0, np.zeros(3), np.zeros(3))


class Keyframe:
    def __init__(self, alignment: Alignment, axes: Floats) -> None:
        """`axes` holds unit columns in Reference, the first along the path of the breath."""
        picture = alignment.picture.stilled(alignment.shifts_mm)
        self._picture, self._axes = picture, axes
        self._texture = _texture(picture.values, picture.stack.geometry)
        self._outline_mm = apply(alignment.ct_to_reference, alignment.model.targets_mm[0])
        sideways = np.concatenate([-axes.T[1:], axes.T[1:]])
        self._stencil_mm = STENCIL_MM * np.concatenate([np.outer(PATH_STEPS, axes[:, 0]), sideways])

    def fits(self, one: Slice) -> bool:
        return one.geometry == self._picture.sweep.geometry

    def match(self, one: Slice, expected_mm: Points, *, travel_deg: float) -> Match | None:
        """Search near the expected shift; None where the keyframe has nothing to compare."""
        geometry = coarser(one.geometry)
        texture = _texture(self._picture.exposure.develop(one.echoes[None], one.geometry), geometry)
        line_step, sample_step = np.maximum(POINT_SPACING_MM // _spacing_mm(geometry), 1).astype(
            int
        )
        lines, samples = np.mgrid[: geometry.lines : line_step, : geometry.samples : sample_step]
        points_mm = apply(
            one.transducer_to_reference,
            transducer_points_mm(
                geometry, 1.0 * lines, 1.0 * samples, one.motor_angle_deg, travel_deg=travel_deg
            ),
        )
        points_mm -= expected_mm
        near = self._near_kidney(points_mm, one)
        points_mm, here = points_mm[near], texture[0, lines[near], samples[near]]
        there = sample_stack(
            self._picture.stack, self._texture, points_mm[:, None] - self._stencil_mm
        )
        known = ~np.isnan(there).any(axis=1)
        both = known & ~np.isnan(here)
        if both.sum() < FEWEST_POINTS:
            return GONE_DARK if known.sum() > 5 * FEWEST_POINTS else None
        likeness = _correlations(here[both], there[both])
        offsets, bends, best = _peak(likeness)
        worth = both.sum() / POINTS_PER_SAMPLE * max(best, 0) / (1 - min(best, 0.9) ** 2)
        planes = self._picture.stack.frame_to_planes
        centre_mm = points_mm[both].mean(axis=0)
        return Match(
            expected_mm + self._axes @ offsets * STENCIL_MM,
            self._axes * (worth * bends / STENCIL_MM**2) @ self._axes.T,
            best,
            int(np.abs(planes[:, 2] @ [*centre_mm, 1]).argmin()),
            centre_mm,
            self._turn_rad(here[both], there[both], points_mm[both] - centre_mm, bends),
        )

    def _turn_rad(self, here: Floats, there: Floats, arms_mm: Points, bends: Floats) -> Points:
        """One Newton step for a turn, from how the pull on each point varies across the slice."""
        here, there = here / (here.std() + 1e-9), there / (there.std() + 1e-9)
        middle = there[:, len(PATH_STEPS) // 2]
        slopes = (there[:, _AFTER] - there[:, _BEFORE]) / (2 * STENCIL_MM)
        pulls = (here - np.mean(here * middle) * middle)[:, None] * slopes
        levers = np.cross(arms_mm[:, None], self._axes.T)
        holds = np.maximum(bends, LEAST_BEND) / STENCIL_MM**2
        stiffness = np.einsum("nai,a,naj->ij", levers, holds, levers, optimize=True)
        stiffness += 0.03 * np.trace(stiffness) * np.eye(3)
        return np.linalg.solve(
            stiffness, np.einsum("na,nai->i", pulls - pulls.mean(axis=0), levers)
        )

    def _near_kidney(self, points_mm: Points, one: Slice) -> Mask:
        beside_and_deep = one.transducer_to_reference[:3, :2]
        outline_mm, places_mm = self._outline_mm @ beside_and_deep, points_mm @ beside_and_deep
        low_mm, high_mm = (
            outline_mm.min(axis=0) - MARGINS_MM[0],
            outline_mm.max(axis=0) + MARGINS_MM[1],
        )
        return np.asarray(((places_mm > low_mm) & (places_mm < high_mm)).all(axis=-1))


def _spacing_mm(geometry: ScanGeometry) -> Floats:
    """Between lines, at half depth, and between samples."""
    arm_mm = geometry.array_radius_mm + geometry.depth_mm / 2 if geometry.convex else 1.0
    return np.array([geometry.line_pitch * arm_mm, geometry.sample_mm])


def _texture(values: Floats, geometry: ScanGeometry) -> Floats:
    """Each slice's blotches, without what stays with the probe: streaks along and across lines."""
    seen = ~np.isnan(values)
    weighted = np.stack([np.where(seen, values, 0), seen], dtype=np.float32)
    # Two passes of a box this wide have the deviation asked for.
    grain, surround = (
        [
            1,
            1,
            *(np.round(np.sqrt(6) * size_mm / _spacing_mm(geometry) / 2 - 0.5) * 2 + 1).astype(int),
        ]
        for size_mm in (GRAIN_MM, SURROUND_MM)
    )
    fine = ndimage.uniform_filter(ndimage.uniform_filter(weighted, grain), grain)
    wide = ndimage.uniform_filter(ndimage.uniform_filter(fine, surround), surround)
    texture = seen * (fine[0] / np.maximum(fine[1], 1e-3) - wide[0] / np.maximum(wide[1], 1e-3))
    for axis in (1, 2):
        counts = np.maximum(seen.sum(axis, keepdims=True), 1)
        texture -= seen * (texture.sum(axis, keepdims=True) / counts)
    return np.where(seen, texture, np.nan).astype(np.float32)


def _correlations(here: Floats, there: Floats) -> Floats:
    here, there = here - here.mean(), there - there.mean(axis=0)
    sizes = np.linalg.norm(here) * np.linalg.norm(there, axis=0)
    correlations: Floats = here @ there / np.maximum(sizes, 1e-9)
    return correlations


def _peak(likeness: Floats) -> tuple[Floats, Floats, float]:
    """Parabolas along each axis: their peaks and bends, in stencil steps, and the best value."""
    along, (before, after) = likeness[: len(PATH_STEPS)], likeness[len(PATH_STEPS) :].reshape(2, 2)
    top = int(np.clip(along.argmax(), 1, len(along) - 2))
    before, after = np.append(along[top - 1], before), np.append(along[top + 1], after)
    bends = 2 * along[[top, len(along) // 2, len(along) // 2]] - before - after
    offsets = np.clip((after - before) / (2 * np.maximum(bends, 1e-3)), -1.5, 1.5)
    offsets[0] += PATH_STEPS[top]
    return offsets, np.maximum(bends, 0), float(along.max())
