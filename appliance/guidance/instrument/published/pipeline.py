"""The paper's stages, in order."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.greys import grey_voxels
from appliance.guidance.instrument.published import classes
from appliance.guidance.instrument.published.boxes import BoxSums
from appliance.guidance.instrument.published.neighbours import corrected_by_neighbours
from appliance.guidance.instrument.published.parts import Grid, flood
from appliance.guidance.instrument.published.tip import Tip, along_axis, tip_of
from calibration.arrays import Grey, Ints, Mask
from drivers.imaging.materials import Greys, Label, Material
from drivers.imaging.volume import Volume

CANDIDATES = 6
_LEAST_FACE_MM2 = 8.0
"""Times the diameter, the least volume of a candidate."""
_LEAST_ELONGATION = 10.0
_RIVAL_SHARE = 0.2
_BULK_SHARE = 0.42
"""Of a cube round it: a rod with its ring-down fills less, the surface of a wall a half."""


@dataclass(frozen=True)
class Stages:
    em: bool = True
    """False sorts the grey levels by fixed thresholds instead."""
    neighbours: bool = False
    watershed: bool = True
    follow_axis: bool = True
    """Our one addition to the paper: see `along_axis`."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: Volume
    tip: Tip | None


def segment(volume: Volume, material: Material, diameter_mm: float, stages: Stages) -> Segmentation:
    greys = classes.smoothed(grey_voxels(volume))
    table, instrument = classes.thresholds(material), material.instrument
    if stages.em:
        table, instrument = classes.expectation_maximisation(greys, material)
    voxels = table.take(greys)
    if stages.neighbours:
        voxels = corrected_by_neighbours(voxels)
    labels = Volume(np.minimum(voxels, Label.TISSUE.value), volume.ijk_to_ras)

    padded = np.pad(greys, 1, mode="edge")
    bright = np.pad(voxels == Label.INSTRUMENT.value, 1)
    least_voxels = _LEAST_FACE_MM2 * diameter_mm / float(volume.spacing_mm.prod())
    di, dj, dk = volume.spacing_mm.tolist()
    grid = Grid(bright.shape[1], bright.shape[2], (dk, dj, di), least_voxels, np.inf)
    chosen = np.flatnonzero(bright)
    parts, ratios = flood(chosen, bright.size, grid, False)
    if stages.watershed:
        best = np.argsort(-ratios)[:CANDIDATES]
        chosen = chosen[np.isin(parts, best[ratios[best] > 0])]
        chosen = chosen[~in_bulk(bright, chosen, diameter_mm / np.cbrt(dk * dj * di))]
        levels = water_levels(padded, chosen, instrument)
        chosen = chosen[np.argsort(levels, kind="stable")]
        grid = grid._replace(widest_mm2=(diameter_mm / 2) ** 2)
        parts, ratios = flood(chosen, bright.size, grid, True)
    if ratios.max() < _LEAST_ELONGATION:
        return Segmentation(labels, None)

    # Ring-down is as long as the shaft and thinner, so its ratio can be higher; but it is dimmer.
    rivals = np.flatnonzero(ratios >= max(_RIVAL_SHARE * ratios.max(), _LEAST_ELONGATION))
    brightness = np.bincount(parts, padded.take(chosen) ** 3.0)[rivals]
    shaft = chosen[parts == rivals[brightness.argmax()]]
    kji = np.column_stack(np.unravel_index(shaft, bright.shape)) - 1
    if stages.follow_axis:
        kji = along_axis(Volume(voxels, volume.ijk_to_ras), kji, diameter_mm)
    labels.voxels[tuple(kji.T)] = Label.INSTRUMENT
    return Segmentation(labels, tip_of(labels, kji, diameter_mm))


def in_bulk(bright: Mask, voxels: Ints, diameter_voxels: float) -> Mask:
    """Voxels in a mass thicker than the rod belong to the tissue's basin from the start."""
    width = 2 * round(diameter_voxels / 2) + 9
    unbordered = np.pad(bright[1:-1, 1:-1, 1:-1], 1, mode="edge")
    bulk: Mask = BoxSums(unbordered, width).over(width).take(voxels) > _BULK_SHARE * width**3
    return bulk


def water_levels(greys: Grey, voxels: Ints, instrument: Greys) -> Grey:
    """Equation 8: the gradient of the distance from the instrument's upper quartile."""
    distances = np.abs(np.arange(256, dtype=np.float32) - instrument.mean - instrument.deviation)
    flat = greys.ravel()
    squares = sum(
        (distances.take(flat.take(voxels + step)) - distances.take(flat.take(voxels - step))) ** 2
        for step in greys.strides
    )
    levels: Grey = np.minimum(np.sqrt(squares), 255).astype(np.uint8)
    return levels
