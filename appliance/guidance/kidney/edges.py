"""How much the picture looks like a kidney's capsule, at each offset along each normal.

No edge is picked for any point. The curves are summed over the surface first, as the capsule is
often too faint to see in any one place (compare Bartlett 2011, 4.2.4).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from calibration.arrays import Floats, Ints, Mask, Points
from calibration.compiled import kernel, over_cores
from drivers.imaging.sampling import Stack, locate, trilinear

REACH_MM = 7.0
STEP_MM = 0.5
OFFSETS_MM = np.arange(-REACH_MM, REACH_MM + STEP_MM / 2, STEP_MM)
PROFILE_MM = np.arange(-11.0, 11.5)
CORE_MM = 3.0
"""A point counts only if the picture is there this far to either side of it."""
RIDGE_SHARE = 0.9
"""The capsule is a step from dark to bright with a bright band on it: the band's part."""
SOFTNESS = 1.0


@dataclass(frozen=True, eq=False)
class Edges:
    curves: Floats
    """Shape (points, offsets); zero where the point was not seen."""
    seen: Mask
    in_view: Mask
    """Inside the sweep, though perhaps in shadow."""
    slice_numbers: Ints
    grazing: Floats
    """0 where the beam meets the surface squarely, 1 where it runs along it."""

    def at(self, offsets_mm: Floats) -> tuple[Floats, Floats]:
        """Each curve's value and slope at its own offset."""
        values, slopes = np.empty((2, len(offsets_mm)))
        _read_curves(self.curves, offsets_mm, values, slopes)
        return values, slopes


def measure_edges(
    stack: Stack, values: Floats, points_mm: Points, normals: Points, *, width_mm: float
) -> Edges:
    """Read the picture along each normal, and look for a capsule blurred by `width_mm`."""
    profiles = np.zeros((len(points_mm), len(PROFILE_MM)), np.float32)
    notes = np.zeros((4, len(points_mm)))
    over_cores(_read_profiles, len(points_mm), stack, values, points_mm, normals, profiles, notes)
    in_view, seen, slice_numbers, facing = notes
    return Edges(
        capsule_curves(profiles, seen > 0, width_mm),
        seen > 0,
        in_view > 0,
        slice_numbers.astype(np.int64),
        1 - np.abs(facing),
    )


def capsule_curves(profiles: Floats, seen: Mask, width_mm: float) -> Floats:
    curves = profiles @ _capsule_filters(width_mm)
    power = np.einsum("ij,ij->i", curves, curves) / len(OFFSETS_MM)
    usual_power = np.median(power[seen]) if seen.any() else 0.0
    # Scaling by each curve's own size keeps a bright neighbour from outvoting the rest.
    scales = seen / np.sqrt(power + SOFTNESS * usual_power + 1e-9)
    return np.asarray(curves * scales[:, None], np.float32)


@cache
def _capsule_filters(width_mm: float) -> Floats:
    """Shape (profile, offsets)."""
    places = (PROFILE_MM[:, None] - OFFSETS_MM) / width_mm
    window = np.exp(-(places**2) / 2)
    filters = (places + RIDGE_SHARE * (1 - places**2)) * window
    filters -= window * filters.sum(axis=0) / window.sum(axis=0)
    return np.asarray(filters, np.float32)


@kernel
def _read_profiles(
    start: int,
    stop: int,
    stack: Stack,
    values: Floats,
    points: Points,
    normals: Points,
    profiles: Floats,
    notes: Floats,
) -> None:
    middle, index = len(PROFILE_MM) // 2, len(values) // 2
    for n in range(start, stop):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        nx, ny, nz = normals[n, 0], normals[n, 1], normals[n, 2]
        in_view, index, part, line, sample = locate(stack, index, x, y, z)
        notes[0, n], notes[2, n] = in_view, index + (part > 0.5)
        if not in_view:
            continue
        centre, centre_sample, seen = trilinear(values, index, part, line, sample), sample, True
        profiles[n, middle] = centre
        for way in (-1, 1):
            last, inside = centre, True
            for step in range(1, middle + 1):
                d = PROFILE_MM[middle + way * step]
                if inside:
                    inside, index, part, line, sample = locate(
                        stack, index, x + d * nx, y + d * ny, z + d * nz
                    )
                value = trilinear(values, index, part, line, sample) if inside else np.nan
                if np.isnan(value):
                    inside = False
                    seen &= abs(d) > CORE_MM
                else:
                    last = value
                if step == 1:
                    notes[3, n] = (sample - centre_sample) * stack.geometry.sample_mm / d
                profiles[n, middle + way * step] = last
        notes[1, n] = seen and not np.isnan(centre)
        if not notes[1, n]:
            profiles[n] = 0
            notes[3, n] = 0


@kernel
def _read_curves(curves: Floats, offsets_mm: Floats, values: Floats, slopes: Floats) -> None:
    """Interpolate by a parabola through the nearest three; a curve is flat beyond its ends."""
    for n in range(len(curves)):
        place = (min(max(offsets_mm[n], -REACH_MM), REACH_MM) + REACH_MM) / STEP_MM
        near = min(max(int(place + 0.5), 1), curves.shape[1] - 2)
        before, here, after = curves[n, near - 1], curves[n, near], curves[n, near + 1]
        rise, bend, part = (after - before) / 2, after - 2 * here + before, place - near
        values[n] = here + part * (rise + part * bend / 2)
        slopes[n] = (rise + part * bend) / STEP_MM if abs(offsets_mm[n]) < REACH_MM else 0.0
