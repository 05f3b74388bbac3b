"""Which slices make a usable sweep: one rule for files and for sockets."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from calibration.probe import Motor
from drivers.imaging.sweep import Slice, Sweep

MAX_ANGLE_DEG = 90.0
MIN_SHARE_OF_FRAMES = 0.25
"""Above this a sweep is passed on, and its coverage decides whether a pose is trusted."""
SAME_ANGLE_STEPS = 0.25
MAX_OVERTAKEN_S = 1.0
"""A slice stamped earlier by more than this comes from a restarted scanner, not out of order."""
MIN_FREEHAND_TRAVEL_MM = 1.0
_REMEMBERED_SLICES = 4


@dataclass(frozen=True)
class Refusal:
    reason: str


class SweepAssembler:
    """Gathers a motorised probe's slices as they arrive."""

    _refused: bool

    def __init__(self, motor: Motor) -> None:
        self._motor = motor
        self._min_slices = max(2, math.ceil(MIN_SHARE_OF_FRAMES * motor.frames))
        self.reset()

    def reset(self) -> None:
        """Forget everything, as after a lost connection."""
        self._recent: deque[Slice] = deque(maxlen=_REMEMBERED_SLICES)
        self._begin()

    def add(self, one: Slice) -> list[Sweep | Refusal]:
        """Take the next slice, and return what it completes or shows to be unusable."""
        if not abs(one.motor_angle_deg) <= MAX_ANGLE_DEG:
            return [_angle_refusal(one.motor_angle_deg)]
        if self._is_overtaken(one):
            return []
        if any(_is_copy(one, earlier) for earlier in self._recent):
            return self._stand_still() if self._slices else []
        self._recent.append(one)
        outcomes = self.flush() if self._starts_a_sweep(one) else []
        if self._has_angle(one):
            return outcomes + self._stand_still()
        if self._slices and one.geometry != self._slices[0].geometry and not self._refused:
            outcomes.append(_geometry_refusal(self._slices[0], one))
            self._refused = True
        self._slices.append(one)
        return outcomes + (self.flush() if len(self._slices) == self._motor.frames else [])

    def flush(self) -> list[Sweep | Refusal]:
        """End the sweep in progress, as at the end of a file."""
        slices, standing, refused = self._slices, self._standing, self._refused
        self._begin()
        if refused or not slices:
            return []
        if len(slices) >= self._min_slices:
            return [Sweep.of(slices, self._motor)]
        if standing > len(slices):
            reason = (
                f"the motor angle stays constant near {slices[-1].motor_angle_deg:g} degrees; "
                "start the motor, and check that MotorAngleDeg is in degrees"
            )
        else:
            reason = (
                f"a sweep has too few slices, {len(slices)} of {self._motor.frames}; "
                "check the probe's profile, and that the scanner sends every slice"
            )
        return [Refusal(reason)]

    def _begin(self) -> None:
        self._slices: list[Slice] = []
        self._standing = 0
        self._refused = False

    def _stand_still(self) -> list[Sweep | Refusal]:
        self._standing += 1
        stuck = self._standing >= self._min_slices and self._standing > 2 * len(self._slices)
        return self.flush() if stuck else []

    def _is_overtaken(self, one: Slice) -> bool:
        """Whether the slice belongs to the sweep before, which has been handed on."""
        if not self._slices or one.volume_index != self._slices[0].volume_index - 1:
            return False
        return 0 < self._slices[0].timestamp_s - one.timestamp_s < MAX_OVERTAKEN_S

    def _starts_a_sweep(self, one: Slice) -> bool:
        if not self._slices:
            return False
        if one.volume_index != self._slices[0].volume_index:
            return True
        # Without a VolumeIndex, a new picture at an old angle shows that the motor has turned.
        angles_deg = [earlier.motor_angle_deg for earlier in self._slices]
        return (
            len(self._slices) >= self._min_slices
            and self._has_angle(one)
            and one.motor_angle_deg != angles_deg[-1]
            and not any(_is_copy(one, earlier) for earlier in self._slices)
        )

    def _has_angle(self, one: Slice) -> bool:
        same_deg = SAME_ANGLE_STEPS * self._motor.step_deg
        return any(
            abs(one.motor_angle_deg - old.motor_angle_deg) < same_deg for old in self._slices
        )


def assemble(slices: list[Slice], motor: Motor | None) -> list[Sweep | Refusal]:
    """The sweeps of a whole recording. Without a motor, it is one freehand sweep."""
    if motor is None:
        return [freehand_sweep(slices)]
    assembler = SweepAssembler(motor)
    return [outcome for one in slices for outcome in assembler.add(one)] + assembler.flush()


def freehand_sweep(slices: list[Slice]) -> Sweep | Refusal:
    for one in slices:
        if one.geometry != slices[0].geometry:
            return _geometry_refusal(slices[0], one)
    sweep = Sweep.of(slices, None)
    middles_mm = sweep.planes_to_reference @ [0, sweep.geometry.depth_mm / 2, 0, 1]
    if np.ptp(middles_mm @ sweep.planes_to_reference[0, :, 2]) < MIN_FREEHAND_TRAVEL_MM:
        return Refusal(
            "the probe has no motor and its slices all lie in one plane; give a profile with a "
            "[motor], or tracked frames and their Image to Probe transform, or use convert --slices"
        )
    return sweep


def _is_copy(one: Slice, other: Slice) -> bool:
    return (
        one.motor_angle_deg == other.motor_angle_deg
        and one.volume_index == other.volume_index
        and one.timestamp_s == other.timestamp_s
        and np.array_equal(one.echoes, other.echoes)
    )


def _angle_refusal(angle_deg: float) -> Refusal:
    if math.isnan(angle_deg):
        return Refusal(
            "a slice's motor angle is missing; have the scanner send MotorAngleDeg, "
            "or give a profile without a motor"
        )
    return Refusal(f"a motor angle of {angle_deg:g} degrees is implausible; check MotorAngleDeg")


def _geometry_refusal(first: Slice, one: Slice) -> Refusal:
    before, after = (
        f"{geometry.depth_mm:.0f} mm and {geometry.lines} lines"
        for geometry in (first.geometry, one.geometry)
    )
    return Refusal(
        f"the depth or width changed in mid-sweep, from {before} to {after}; "
        "keep the scanner's settings for a whole sweep"
    )
