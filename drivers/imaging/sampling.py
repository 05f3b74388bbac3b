"""Reads a sweep at any point in space, through each slice's own pose."""

from typing import NamedTuple

import numpy as np

from calibration.arrays import Floats, Grey, Mask, Points
from calibration.compiled import inlined, kernel, over_cores
from calibration.geometry import ScanGeometry, firing_phase, plane_indices
from drivers.imaging.sweep import Sweep


class Stack(NamedTuple):
    """Where a sweep's slices lie in some frame, in the form that kernels take."""

    geometry: ScanGeometry
    frame_to_planes: Floats
    """Shape (slices, 4, 4)."""
    bridged: Mask
    travel_rad: float

    @classmethod
    def of(cls, sweep: Sweep) -> "Stack":
        """The stack in Reference."""
        return cls(
            sweep.geometry,
            np.linalg.inv(sweep.planes_to_reference),
            sweep.bridged,
            float(np.radians(sweep.travel_deg)),
        )


@inlined
def _coordinate(planes: Floats, index: int, axis: int, x: float, y: float, z: float) -> float:
    n = np.uint64(index)  # Spares numba's test for a negative index.
    value: float = (
        planes[n, axis, 0] * x
        + planes[n, axis, 1] * y
        + planes[n, axis, 2] * z
        + planes[n, axis, 3]
    )
    return value


@inlined
def _bracket(
    planes: Floats, index: int, x: float, y: float, z: float, lift_mm: float
) -> tuple[int, float]:
    """Walk from slice `index` to the pair that holds the point; also how far between them."""
    below = _coordinate(planes, index, 2, x, y, z) - lift_mm
    while below < 0 and index > 0:
        index -= 1
        below = _coordinate(planes, index, 2, x, y, z) - lift_mm
    above = _coordinate(planes, index + 1, 2, x, y, z) - lift_mm
    while above > 0 and index < len(planes) - 2:
        index += 1
        below, above = above, _coordinate(planes, index + 1, 2, x, y, z) - lift_mm
    return index, below / max(below - above, 1e-9)


@inlined
def place_in_plane(
    planes: Floats, near: int, x: float, y: float, z: float
) -> tuple[int, float, float]:
    """The slice below a point, and the point's (x, v) in the plane that passes through it."""
    index, part = _bracket(planes, near, x, y, z, 0.0)
    blend = min(max(part, 0.0), 1.0)
    x_mm = _coordinate(planes, index, 0, x, y, z)
    v_mm = _coordinate(planes, index, 1, x, y, z)
    x_mm += blend * (_coordinate(planes, index + 1, 0, x, y, z) - x_mm)
    v_mm += blend * (_coordinate(planes, index + 1, 1, x, y, z) - v_mm)
    return index, x_mm, v_mm


@inlined
def in_fan(geometry: ScanGeometry, line: float, sample: float) -> bool:
    return 0 <= line <= geometry.lines - 1 and 0 <= sample <= geometry.samples - 1


@inlined
def place_in_sweep(
    stack: Stack, near: int, x: float, y: float, z: float, line: float, v_mm: float
) -> tuple[bool, int, float]:
    """Whether slices lie on both sides as this line is fired, the one below, and the part."""
    turn_rad = stack.travel_rad * firing_phase(stack.geometry, line)
    lift_mm = turn_rad * (v_mm + stack.geometry.motor_radius_mm)
    index, part = _bracket(stack.frame_to_planes, near, x, y, z, lift_mm)
    return 0 <= part <= 1 and stack.bridged[index], index, part


@inlined
def locate(
    stack: Stack, near: int, x: float, y: float, z: float
) -> tuple[bool, int, float, float, float]:
    """Find a point: whether it was imaged, the slice below, the part to the next, line, sample.

    The walk starts at slice `near`, so neighbouring points cost no more than a closed form.
    """
    index, x_mm, v_mm = place_in_plane(stack.frame_to_planes, near, x, y, z)
    line, sample = plane_indices(stack.geometry, x_mm, v_mm)
    if not in_fan(stack.geometry, line, sample):
        return False, index, 0.0, line, sample
    seen, index, part = place_in_sweep(stack, index, x, y, z, line, v_mm)
    return seen, index, part, line, sample


@inlined
def trilinear(values: Floats | Grey, plane: int, part: float, row: float, column: float) -> float:
    """Interpolate between `values[plane]` and the next plane, at a position inside them."""
    j = min(int(row), values.shape[1] - 2)
    i = min(int(column), values.shape[2] - 2)
    down, along = row - j, column - i
    total = 0.0
    for step in range(2):
        k = plane + step
        upper = values[k, j, i] * (1 - along) + values[k, j, i + 1] * along
        lower = values[k, j + 1, i] * (1 - along) + values[k, j + 1, i + 1] * along
        total += (upper + (lower - upper) * down) * (part if step else 1 - part)
    return total


@kernel
def _sample(
    start: int, stop: int, stack: Stack, values: Floats | Grey, points: Points, out: Floats
) -> None:
    index = 0
    for n in range(start, stop):
        seen, index, part, line, sample = locate(
            stack, index, points[n, 0], points[n, 1], points[n, 2]
        )
        out[n] = trilinear(values, index, part, line, sample) if seen else np.nan


def sample_stack(stack: Stack, values: Floats | Grey, points_mm: Points) -> Floats:
    """Read `values`, shaped like the stack's echoes, at points; NaN where nothing was imaged."""
    points = np.ascontiguousarray(points_mm, dtype=np.float64).reshape(-1, 3)
    out = np.empty(len(points), np.float32)
    over_cores(_sample, len(points), stack, values, points, out)
    return out.reshape(points_mm.shape[:-1])


def sample_echoes(sweep: Sweep, points_reference_mm: Points) -> Floats:
    """Grey levels at points in Reference; NaN where nothing was imaged."""
    return sample_stack(Stack.of(sweep), sweep.echoes, points_reference_mm)
