"""Maps scanline samples to millimetres and back.

A slice's plane has coordinates `x` (along the array) and `v` (depth below the centre of the array
face). The motor tilts that plane about an axis parallel to x, `motor_radius_mm` behind the face.
The formulas take scalars inside kernels and arrays elsewhere.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from calibration.arrays import Floats, Matrix, Points
from calibration.compiled import inlined
from calibration.transforms import compose

Value = TypeVar("Value", float, Floats)


class ScanGeometry(NamedTuple):
    """Where the samples of one slice lie. A named tuple, so that kernels can take it."""

    lines: int
    samples: int
    sample_mm: float
    convex: bool
    array_radius_mm: float
    line_pitch: float
    """Radians for a convex array, millimetres for a linear one."""
    centre_line: float
    """The line that runs along +y."""
    motor_radius_mm: float = 0.0
    first_sample_mm: float = 0.0

    @property
    def depth_mm(self) -> float:
        """From the sample count, as the displayed depth is only rough (Bartlett 2011, A.1)."""
        return self.first_sample_mm + self.samples * self.sample_mm


@inlined
def plane_position_mm(geometry: ScanGeometry, line: Value, sample: Value) -> tuple[Value, Value]:
    """(line, sample) to (x, v)."""
    across = (line - geometry.centre_line) * geometry.line_pitch
    range_mm = geometry.first_sample_mm + sample * geometry.sample_mm
    if not geometry.convex:
        return across + 0 * range_mm, range_mm + 0 * across
    radius_mm = geometry.array_radius_mm + range_mm
    return radius_mm * np.sin(across), radius_mm * np.cos(across) - geometry.array_radius_mm


@inlined
def _arctan2(y: Value, x: Value) -> Value:
    """Within 2e-8 (Abramowitz and Stegun, 4.4.49). Unlike libm's, a loop of it is vectorised."""
    tangent = (np.abs(y) - np.abs(x)) / (np.abs(y) + np.abs(x) + 1e-30)
    square = tangent * tangent
    series = -0.0752896400 + square * (
        0.0429096138 + square * (-0.0161657367 + square * 0.0028662257)
    )
    series = 0.1999355085 + square * (-0.1420889944 + square * (0.1065626393 + square * series))
    off_diagonal = tangent * (1 + square * (-0.3333314528 + square * series))
    angle: Value = np.copysign(np.pi / 2 - np.copysign(np.pi / 4 - off_diagonal, x), y)
    return angle


@inlined
def plane_indices(geometry: ScanGeometry, x_mm: Value, v_mm: Value) -> tuple[Value, Value]:
    """(x, v) to fractional (line, sample), which may lie outside the slice."""
    across, range_mm = x_mm, v_mm
    if geometry.convex:
        ahead_mm = v_mm + geometry.array_radius_mm
        across = _arctan2(x_mm, ahead_mm)
        range_mm = np.sqrt(x_mm * x_mm + ahead_mm * ahead_mm) - geometry.array_radius_mm
    return (
        across / geometry.line_pitch + geometry.centre_line,
        (range_mm - geometry.first_sample_mm) / geometry.sample_mm,
    )


@inlined
def tilt(geometry: ScanGeometry, v_mm: Value, angle_rad: Value) -> tuple[Value, Value]:
    """Depth in the plane at a motor angle, to (y, z) in Transducer."""
    arm_mm = v_mm + geometry.motor_radius_mm
    return arm_mm * np.cos(angle_rad) - geometry.motor_radius_mm, arm_mm * np.sin(angle_rad)


@inlined
def untilt(geometry: ScanGeometry, y_mm: Value, z_mm: Value) -> tuple[Value, Value]:
    """(y, z) in Transducer, to the depth in the plane and the motor angle in radians."""
    ahead_mm = y_mm + geometry.motor_radius_mm
    arm_mm = np.sqrt(ahead_mm * ahead_mm + z_mm * z_mm)
    return arm_mm - geometry.motor_radius_mm, np.arctan2(z_mm, ahead_mm)


@inlined
def firing_phase(geometry: ScanGeometry, line: Value) -> Value:
    """When a line is fired: -0.5 for a slice's first and 0.5 for its last."""
    return line / (geometry.lines - 1) - 0.5


def transducer_points_mm(
    geometry: ScanGeometry,
    line: Floats,
    sample: Floats,
    angle_deg: Floats | float,
    *,
    travel_deg: float = 0.0,
) -> Points:
    """Place samples in Transducer. `travel_deg` is how far the motor turns during one slice."""
    x_mm, v_mm = plane_position_mm(geometry, line, sample)
    angle_rad = np.radians(angle_deg + travel_deg * firing_phase(geometry, line))
    y_mm, z_mm = tilt(geometry, v_mm, angle_rad)
    return np.stack(np.broadcast_arrays(x_mm, y_mm, z_mm), axis=-1)


def plane_to_transducer(geometry: ScanGeometry, angle_deg: float) -> Matrix:
    """Map (x, v, distance off the plane) of the slice at a motor angle to Transducer."""
    angle_rad = float(np.radians(angle_deg))
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return compose([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], [0, *tilt(geometry, 0.0, angle_rad)])
