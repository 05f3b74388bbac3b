"""Turns the packets of one scanner connection into slices and sweeps. No socket."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyigtl

from calibration.errors import InputError
from calibration.probe import Motor, Probe
from drivers.igtl.clock import SliceClock, SweepClock, spaced_by_stamps
from drivers.igtl.codec import decode, skipped
from drivers.igtl.framing import Fault, Packet
from drivers.igtl.lateness import Lateness
from drivers.imaging.assembly import MAX_ANGLE_DEG, SweepAssembler
from drivers.imaging.frames import slice_from_frame
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

SILENCE_S = 0.9
"""Just short of a second, so that consoles have been told by then."""
SILENT_SWEEP_PERIODS = 1.5
DEVICE_MEMORY_S = 10.0
MAX_DEVICE_NAMES = 8
SIGHTINGS_OF_A_DEVICE = 3
"""No CRC covers a name, so one that comes once or twice may only be damaged."""
MIN_VOXEL_MM3 = 1e-6
LATE_S = 0.5
LATE_FOR_S = 3.0
"""Longer than a scanner that sends each sweep's slices in one burst is behind."""


@dataclass(frozen=True)
class WholeSweep:
    """A sweep that came as one message, so its slices were never seen alone."""

    sweep: Sweep


@dataclass(frozen=True)
class Cartesian:
    """A volume that the scanner has scan-converted itself."""

    volume: Volume
    timestamp_s: float


Event: TypeAlias = Slice | Sweep | WholeSweep | Cartesian | Fault


class Intake:
    def __init__(
        self, probe: Probe, *, device: str | None, built_in_probe: bool, volumes: bool = False
    ) -> None:
        self.silent_at_s: float | None = None
        """When the scanner counts as silent, unless a usable picture comes first."""
        self.frame_shape: tuple[int, ...] = ()
        self._probe, self._device, self._built_in_probe = probe, device, built_in_probe
        self._seen_s: dict[str, tuple[float, ...]] = {}
        self._lateness, self._volumes = Lateness(), volumes
        self._punctual_s = self._late_s = 0.0
        self._sweep_clock = SweepClock()
        self._last_angle: tuple[float, int] | None = None
        self._angle_repeats = 0
        self.restart()

    def restart(self) -> None:
        """Forget the sweep under way: slices from before a silence are too old to join."""
        self.silent_at_s = None
        self._slice_clock = SliceClock()
        self._assembler = SweepAssembler(self._probe.motor) if self._probe.motor else None

    def take(self, packet: Packet, now_s: float) -> list[Event]:
        if packet.kind != "IMAGE":
            return [*skipped(packet)]
        try:
            if not self._is_chosen(packet.name, now_s):
                return []
            message = decode(packet)
            if isinstance(message, Fault):
                return [message]
            faults = self._note_lateness(message.timestamp, now_s)
            return [*self._take_image(message, now_s), *faults]
        except InputError as error:
            return [Fault(str(error))]

    def _is_chosen(self, name: str, now_s: float) -> bool:
        seen = {n: at_s for n, at_s in self._seen_s.items() if at_s[-1] > now_s - DEVICE_MEMORY_S}
        if len(seen) < MAX_DEVICE_NAMES or name in seen or name == self._device:
            seen[name] = (*seen.get(name, ()), now_s)[-SIGHTINGS_OF_A_DEVICE:]
        self._seen_s = seen
        if self._device is not None:
            if self._device not in seen and self.silent_at_s is None:
                raise InputError(
                    f"no device is named {self._device!r}; set scanner.device to {_listed(seen)}"
                )
            return name == self._device
        devices = [n for n, at_s in seen.items() if len(at_s) == SIGHTINGS_OF_A_DEVICE]
        if len(devices) > 1:
            raise InputError(
                f"there are several image devices ({_listed(devices)}); set scanner.device"
            )
        return [name] == (devices or list(seen))

    def _note_lateness(self, stamp_s: float, now_s: float) -> list[Fault]:
        self._late_s = self._lateness.late_s(stamp_s, now_s)
        if self._late_s < LATE_S:
            self._punctual_s = now_s
        if now_s < self._punctual_s + LATE_FOR_S or self._late_s < LATE_S:
            return []
        return [
            Fault("its pictures come late; check the network, then restart the scanner's server")
        ]

    def _take_image(self, message: pyigtl.ImageMessage, now_s: float) -> list[Event]:
        if message.image.ndim != 3 or not message.image.size:
            raise InputError("skipped a colour or empty IMAGE; send grey scanlines")
        motor, self.frame_shape = self._probe.motor, message.image.shape[1:]
        if self._volumes:
            return self._cartesian(message, now_s)
        if len(message.image) > 1:
            return [self._whole_sweep(message, motor, now_s)]
        angle_deg, volume_index = 0.0, 0
        if motor:
            angle_deg = _number(message.metadata, "MotorAngleDeg")
            volume_index = int(_number(message.metadata, "VolumeIndex"))
            if not self._motor_turned(angle_deg, volume_index):
                return []
        time_s = self._slice_clock.time_s(message.timestamp, now_s)
        time_s = min(time_s, now_s - self._late_s)
        one = self._slice(message, 0, time_s, angle_deg, volume_index)
        # An overtaken slice still fills its place in the sweep, but says nothing of the present.
        current = abs(angle_deg) <= MAX_ANGLE_DEG and not (motor and self._slice_clock.overtaken)
        if current:
            self.silent_at_s = now_s + SILENCE_S
        return [event for event in self._assembled(one) if current or event is not one]

    def _assembled(self, one: Slice) -> list[Event]:
        """The slice and what it completes, in the order in which they were taken."""
        before: list[Event] = []
        after: list[Event] = []
        for done in self._assembler.add(one) if self._assembler else []:
            if isinstance(done, Sweep):
                (after if one in done.slices else before).append(spaced_by_stamps(done))
            else:
                after.append(Fault(done.reason))
        return [*before, one, *after]

    def _motor_turned(self, angle_deg: float, volume_index: int) -> bool:
        """An angle comes twice only where the motor turns round, in two sweeps."""
        last, self._last_angle = self._last_angle, (angle_deg, volume_index)
        self._angle_repeats = self._angle_repeats + 1 if last and last[0] == angle_deg else 0
        if self._angle_repeats > 1:
            raise InputError(
                f"the motor angle is constant at {angle_deg:g} degrees; "
                "start the motor, and check that MotorAngleDeg follows it"
            )
        return last != self._last_angle

    def _cartesian(self, message: pyigtl.ImageMessage, now_s: float) -> list[Event]:
        ijk_to_ras = np.array(message.ijk_to_world_matrix, float)
        if not np.isfinite(ijk_to_ras).all() or abs(np.linalg.det(ijk_to_ras)) < MIN_VOXEL_MM3:
            raise InputError("skipped a volume whose voxels have no size; check the sender")
        if message.world_coordinate_system != "ras":
            ijk_to_ras[:2] *= -1
        period_s = self._sweep_clock.period_s(1, now_s)
        if self._late_s >= LATE_S:
            return []
        self.silent_at_s = now_s + max(SILENT_SWEEP_PERIODS * period_s, SILENCE_S)
        return [Cartesian(Volume(message.image.copy(), ijk_to_ras), message.timestamp)]

    def _whole_sweep(
        self, message: pyigtl.ImageMessage, motor: Motor | None, now_s: float
    ) -> WholeSweep:
        frames = len(message.image)
        if motor is None or self._built_in_probe:
            raise InputError(
                "a whole sweep carries no angles; "
                "set scanner.probe to a profile file that states the motor's step"
            )
        if frames != motor.frames:
            raise InputError(
                f"refused a whole sweep of {frames} frames, as the profile has {motor.frames}; "
                "make the scanner and motor.frames agree"
            )
        period_s = self._sweep_clock.period_s(frames, now_s)
        slices = tuple(
            self._slice(
                message,
                frame,
                time_s=now_s - self._late_s - period_s * (frames - 1 - frame) / frames,
                angle_deg=(frame - (frames - 1) / 2) * motor.step_deg,
            )
            for frame in range(frames)
        )
        self.silent_at_s = now_s + max(SILENT_SWEEP_PERIODS * period_s, SILENCE_S)
        return WholeSweep(Sweep(slices, motor))

    def _slice(
        self,
        message: pyigtl.ImageMessage,
        frame: int,
        time_s: float,
        angle_deg: float,
        volume_index: int = 0,
    ) -> Slice:
        frequency_hz = None
        if "SamplingFrequencyHz" in message.metadata:
            frequency_hz = _number(message.metadata, "SamplingFrequencyHz", lowest=1.0)
        return slice_from_frame(
            message.image[frame],
            self._probe,
            time_s=time_s,
            timestamp_s=message.timestamp,
            motor_angle_deg=angle_deg,
            volume_index=volume_index,
            frequency_hz=frequency_hz,
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names)))


def _number(metadata: Mapping[str, str], key: str, *, lowest: float = -math.inf) -> float:
    if key not in metadata:
        raise InputError(f"skipped a slice with no {key}; send it as header-v2 metadata")
    try:
        value = float(metadata[key])
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and value >= lowest):
        raise InputError(f"skipped a slice whose {key} is {metadata[key][:20]!r}; check the sender")
    return value
