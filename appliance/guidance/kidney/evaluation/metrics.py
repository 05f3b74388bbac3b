"""How far a registered plan lies from the true one (Bartlett 2011, 3.4)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from appliance.guidance.kidney.thesis.ellipsoid import principal_axes
from calibration.arrays import Floats, Points
from drivers.imaging.cutting import filled, grid_around
from drivers.imaging.meshes import centre_mm
from drivers.imaging.plan import KIDNEY, TUMOUR, Surface, registration_error_mm

VOXEL_MM = 1.5
"""Voxels count by the part of them that is inside, so this is good to 0.2% of the volume."""


class Errors(NamedTuple):
    volume_error: float
    centroid_mm: float
    axis_deg: float
    """Between the kidneys' long axes, as they were moved: end for end is 180."""
    surface_mm: float
    """The mean displacement of the kidney's points."""
    tumour_mm: float | None
    error_mm: float
    """The larger of those two."""


def errors_between(shown: Mapping[str, Surface], true: Mapping[str, Surface]) -> Errors:
    """Compare structures that share their meshes, point for point."""
    first, second = shown[KIDNEY], true[KIDNEY]
    (first_mm, first_axis), (second_mm, second_axis) = map(_centroid_and_axis, (first, second))
    sense = np.sign(((first.points_mm - first_mm) @ first_axis) @ (second.points_mm @ second_axis))
    means_mm = {name: float(displacements_mm(shown[name], true[name]).mean()) for name in true}
    return Errors(
        volume_error=volume_error(first, second),
        centroid_mm=float(np.linalg.norm(first_mm - second_mm)),
        axis_deg=float(np.degrees(np.arccos(np.clip(sense * first_axis @ second_axis, -1, 1)))),
        surface_mm=means_mm[KIDNEY],
        tumour_mm=means_mm.get(TUMOUR),
        error_mm=registration_error_mm(_points(shown), _points(true)),
    )


def volume_error(first: Surface, second: Surface) -> float:
    """Equation 3.1: one less the intersection over the union."""
    if np.any(first.points_mm.min(axis=0) > second.points_mm.max(axis=0)) or np.any(
        second.points_mm.min(axis=0) > first.points_mm.max(axis=0)
    ):
        return 1.0  # Spares a vast grid when a method has run away.
    both_mm = np.concatenate([first.points_mm, second.points_mm])
    grid = grid_around(both_mm, margin_mm=VOXEL_MM, spacing_mm=VOXEL_MM)
    insides = [filled(one, *grid, VOXEL_MM) for one in (first, second)]
    return float(1 - np.minimum(*insides).sum(dtype=float) / np.maximum(*insides).sum(dtype=float))


def displacements_mm(shown: Surface, true: Surface) -> Floats:
    lengths_mm: Floats = np.linalg.norm(shown.points_mm - true.points_mm, axis=1)
    return lengths_mm


def _centroid_and_axis(surface: Surface) -> tuple[Points, Points]:
    return centre_mm(surface), principal_axes(surface)[:, -1]


def _points(structures: Mapping[str, Surface]) -> dict[str, Points]:
    return {name: surface.points_mm for name, surface in structures.items()}
