"""Scores each cell of a coarse grid for being the face of a rod, with a shadow behind it."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.view import Fan, View
from calibration.arrays import Floats, Ints
from calibration.compiled import kernel, over_cores

HEADINGS = 4
"""The ways that a rod can run, seen from the probe: 0, 45, 90 and 135 degrees from x toward z."""
_CELLS = 700_000
_FINEST_CELL_MM = 1.3
CLEAR_MM = 2.5
"""Beyond the rod's radius by this much, the beam no longer catches it."""
_SHADOW_MM = (9.0, 38.0)
_SHADOW_WEIGHT = 1.5
_DULLEST_FACE = 25.0
"""A shadow counts for nothing behind a cell that is this much darker than its neighbours."""


@dataclass(frozen=True, eq=False)
class Ridges:
    scores: Floats
    """In grey levels, indexed [heading, x, y, z] from the view's low corner."""
    cell_mm: float
    fan: Fan
    """In cells."""


def ridges_of(view: View, radius_mm: float) -> Ridges:
    size_mm = view.high_mm - view.low_mm
    cell_mm = max(float(np.cbrt(size_mm.prod() / _CELLS)), _FINEST_CELL_MM)
    points_mm = np.empty((*(size_mm / cell_mm + 1).astype(int), 3))
    for axis, steps in enumerate(np.indices(points_mm.shape[:3], sparse=True)):
        points_mm[..., axis] = view.low_mm[axis] + cell_mm * steps
    grey = view.blurred(1.3 * cell_mm)(points_mm)

    fan = Fan(*((view.fan - view.low_mm[[0, 1, 2, 1]]) / cell_mm).tolist())
    behind = np.empty_like(grey)
    near, far = (round(range_mm / cell_mm) for range_mm in _SHADOW_MM)
    over_cores(_mean_behind, len(grey), grey, fan, near, far, behind)

    reach = max((radius_mm + CLEAR_MM) / cell_mm, 2.2)
    turns = np.arange(HEADINGS) * np.pi / HEADINGS
    sideways = np.column_stack([-np.sin(turns), np.cos(turns)])
    steps = np.rint(reach * np.hstack([sideways, 0.7 * sideways])).astype(np.int64)
    scores = np.zeros((HEADINGS, *grey.shape), np.float32)
    over_cores(_score, len(grey), grey, behind, steps, round(1.3 * reach), scores)
    return Ridges(scores, cell_mm, fan)


@kernel
def _mean_behind(
    start: int, stop: int, grey: Floats, fan: Fan, near: int, far: int, behind: Floats
) -> None:
    """The mean further along each cell's scanline; NaN if too little of that was imaged."""
    nx, ny, nz = grey.shape
    for x in range(start, stop):
        for y in range(ny):
            slope_x = (x - fan.x_mm) / max(y - fan.y_of_x_mm, 1.0)
            for z in range(nz):
                behind[x, y, z] = np.nan
                if np.isnan(grey[x, y, z]):
                    continue
                slope_z = (z - fan.z_mm) / max(y - fan.y_of_z_mm, 1.0)
                total, count = 0.0, 0
                for down in range(near, min(far, ny - y)):
                    at_x, at_z = x + 0.5 + slope_x * down, z + 0.5 + slope_z * down
                    if not (0 <= at_x < nx and 0 <= at_z < nz):
                        break
                    value = grey[np.uint32(at_x), np.uint32(y + down), np.uint32(at_z)]
                    if np.isnan(value):
                        break
                    total, count = total + value, count + 1
                if count > 3:
                    behind[x, y, z] = total / count


@kernel
def _score(
    start: int, stop: int, grey: Floats, behind: Floats, steps: Ints, up: int, scores: Floats
) -> None:
    """A sheet or an edge has a neighbour as bright as itself; a rod has none across it."""
    nx, ny, nz = grey.shape
    margin = np.abs(steps).max()
    for x in range(max(start, margin), min(stop, nx - margin)):
        for y in range(up, ny):
            for heading in range(len(steps)):
                dx, dz, half_x, half_z = steps[heading]
                own, front = grey[x, y, margin:], grey[x, y - up, margin:]
                left, right = grey[x + dx, y, margin + dz :], grey[x - dx, y, margin - dz :]
                front_left = grey[x + half_x, y - (up + 1) // 2, margin + half_z :]
                front_right = grey[x - half_x, y - (up + 1) // 2, margin - half_z :]
                lane, out = behind[x, y, margin:], scores[heading, x, y, margin:]
                left_lane = behind[x + dx, y, margin + dz :]
                right_lane = behind[x - dx, y, margin - dz :]
                for z in range(nz - 2 * margin):
                    around = left[z] + right[z] + front[z] + front_left[z] + front_right[z]
                    brightest = max(left[z], right[z], front[z], front_left[z], front_right[z])
                    face = own[z] - (around / 5 + brightest) / 2
                    shadow = min(left_lane[z], right_lane[z]) - lane[z]
                    shadow = 0 if np.isnan(shadow + left_lane[z] + right_lane[z]) else shadow
                    # The shadow shows from in front of the rod too; the face says how deep it is.
                    score = face + _SHADOW_WEIGHT * min(shadow, max(face + _DULLEST_FACE, 0))
                    out[z] = 0 if np.isnan(score) else score
