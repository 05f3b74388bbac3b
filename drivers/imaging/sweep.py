"""A slice, the unit of ultrasound, and a sweep, a view of many."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibration.arrays import Floats, Grey, Mask, Matrix
from calibration.geometry import ScanGeometry, plane_to_transducer
from calibration.probe import Motor
from calibration.transforms import nearest_rigid

MAX_GAP_STEPS = 3
"""Nothing is interpolated between slices that are further apart than this."""
MAX_FREEHAND_GAP_MM = 4.0


@dataclass(frozen=True, eq=False)
class Slice:
    echoes: Grey
    """B-mode scanlines, shape (lines, samples): lines rise toward the mark, samples with depth."""
    geometry: ScanGeometry
    time_s: float
    """When it was taken, on the appliance's monotonic clock; from a file, its timestamp."""
    timestamp_s: float
    """The scanner's own stamp, passed on to consoles and never used for expiry."""
    motor_angle_deg: float = 0.0
    volume_index: int = 0
    transducer_to_reference: Matrix = field(default_factory=lambda: np.eye(4))

    @cached_property
    def plane_to_reference(self) -> Matrix:
        return self.transducer_to_reference @ plane_to_transducer(
            self.geometry, self.motor_angle_deg
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """Two or more slices of one geometry, in spatial order: toward +z, by rising motor angle."""

    slices: tuple[Slice, ...]
    motor: Motor | None
    """None for a freehand sweep."""

    @classmethod
    def of(cls, slices: Iterable[Slice], motor: Motor | None) -> "Sweep":
        slices = list(slices)
        if motor:
            places = np.array([one.motor_angle_deg for one in slices])
        else:
            places = _places_across_mm(slices)
        return cls(tuple(slices[index] for index in np.argsort(places, kind="stable")), motor)

    @property
    def geometry(self) -> ScanGeometry:
        return self.slices[0].geometry

    @cached_property
    def echoes(self) -> Grey:
        """Shape (slices, lines, samples)."""
        return np.stack([one.echoes for one in self.slices])

    @cached_property
    def angles_deg(self) -> Floats:
        return np.array([one.motor_angle_deg for one in self.slices])

    @cached_property
    def times_s(self) -> Floats:
        return np.array([one.time_s for one in self.slices])

    @cached_property
    def newest(self) -> Slice:
        return self.slices[-1 if self.rising else 0]

    @property
    def rising(self) -> bool:
        """Whether the slices were taken in their spatial order."""
        return self.slices[-1].time_s >= self.slices[0].time_s

    @property
    def travel_deg(self) -> float:
        """How far the motor turns while one slice is fired, signed."""
        if not (self.motor and self.motor.continuous):
            return 0.0
        return self.motor.step_deg if self.rising else -self.motor.step_deg

    @property
    def transducer_to_reference(self) -> Matrix:
        """The probe's pose in mid-sweep, without any scale that its calibration has."""
        return nearest_rigid(self.slices[len(self.slices) // 2].transducer_to_reference)

    @cached_property
    def planes_to_reference(self) -> Floats:
        """Shape (slices, 4, 4)."""
        return np.stack([one.plane_to_reference for one in self.slices])

    @cached_property
    def bridged(self) -> Mask:
        """Whether each slice is near enough to the next to interpolate between them."""
        if self.motor:
            # Half a step of slack, as scanners round their angles.
            return np.diff(self.angles_deg) < (MAX_GAP_STEPS + 0.5) * self.motor.step_deg
        return np.diff(_places_across_mm(self.slices)) <= MAX_FREEHAND_GAP_MM


def _places_across_mm(slices: Iterable[Slice]) -> Floats:
    """Where each slice's middle lies along the slices' mean normal."""
    slices = list(slices)
    planes = np.stack([one.plane_to_reference for one in slices])
    middles_mm = planes @ np.array([0, slices[0].geometry.depth_mm / 2, 0, 1])
    places_mm: Floats = middles_mm[:, :3] @ planes[:, :3, 2].mean(axis=0)
    return places_mm
