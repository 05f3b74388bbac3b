"""Decides what one console must be sent next. It holds no queue: only the present is ever sent."""

import json
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyigtl

from calibration.arrays import Matrix, Points
from calibration.pose import Pose
from drivers.igtl.codec import encode
from drivers.igtl.messages import StatusMessage, SurfaceMessage
from drivers.imaging.plan import KIDNEY, TUMOUR, Surface
from drivers.imaging.volume import Volume

INSTRUMENT = "Instrument"
SURFACE_PERIOD_S = 0.1
HEARTBEAT_PERIOD_S = 0.25
MAX_DELIVERY_S = 0.5
"""Nothing that takes longer goes to a console that shows surfaces: it would delay hiding them."""
PACE_MEMORY_S = 2.0
TOO_SLOW = "this console reads too slowly to be shown surfaces; check its network and load"


@dataclass(frozen=True, eq=False)
class Display:
    """What consoles should show at one moment."""

    summary: Mapping[str, object]
    """The `Guidance` JSON."""
    ct_to_reference: Pose | None = None
    timestamp_s: float | None = None
    structures_ct: Mapping[str, Surface] = field(default_factory=dict)
    transforms: Mapping[str, Matrix] = field(default_factory=dict)
    """From the tracker and the instrument, by name."""
    instrument: Surface | None = None
    """In Reference."""

    def hidden(self, reason: str) -> "Display":
        blank = {"state": "lost", "reason": reason, "error_bound_mm": None, "age_s": None}
        summary = {**self.summary, **blank}
        if isinstance(instrument := summary.get("instrument"), Mapping):
            summary["instrument"] = dict.fromkeys(instrument) | {"found": False, "warning": False}
        return Display(summary, structures_ct=self.structures_ct)


@dataclass(frozen=True, eq=False)
class Picture:
    volume: Volume
    timestamp_s: float


@dataclass(frozen=True)
class _Placement:
    """A pose by value, so that a repeated one is not sent again."""

    matrix: tuple[float, ...]
    timestamp_s: float | None


class Outbox:
    def __init__(self) -> None:
        self.version = 1
        self._placement: _Placement | None = None
        self._instrument_mm: Points | None = None
        """The model's points as last sent."""
        self._tracked: Mapping[str, Matrix] = {}
        self._surfaces: dict[str, tuple[Surface, _Placement] | None] = {}
        self._names = dict.fromkeys([KIDNEY, TUMOUR])
        self._surfaces_s = self._heartbeat_s = -math.inf
        self._words: tuple[object, ...] | None = None
        self._picture: Picture | None = None
        self._surface_bytes = 0
        self._deliveries: deque[tuple[float, int, float]] = deque()

    def repeat_surfaces(self) -> None:
        self._surfaces.clear()
        self._instrument_mm = None

    def repeat_status(self) -> None:
        self._words = None

    def delivered(self, size_bytes: int, took_s: float, now_s: float) -> None:
        self._deliveries.append((now_s, size_bytes, took_s))

    def due(self, display: Display, picture: Picture | None, now_s: float) -> bytes:
        """The messages to write now, most urgent first; none if the console is up to date."""
        if display.ct_to_reference and not self._in_time(self._surface_bytes, now_s):
            display = display.hidden(TOO_SLOW)
        pose = display.ct_to_reference
        placement = None
        if pose:
            placement = _Placement(tuple(pose.matrix.ravel().tolist()), display.timestamp_s)
        may_show = now_s >= self._surfaces_s + SURFACE_PERIOD_S
        if placement and not self._placement and not may_show:
            return b""  # A pose that comes straight back is announced with its surfaces.
        emptied, shown = self._surface_messages(display, placement, now_s, may_show=may_show)
        # In this order, no console ever holds a surface and a state that forbids it.
        poses = *self._transform(placement), *self._tracked_transforms(display)
        urgent = [
            *emptied,
            *poses,
            *self._instrument(display),
            *self._status(display, now_s),
            *shown,
        ]
        return b"".join(urgent) or self._ultrasound(picture, now_s)

    def next_due_s(self, display: Display, now_s: float) -> float:
        """When `due` must be asked again, if nothing happens meanwhile."""
        times_s = [self._heartbeat_s + HEARTBEAT_PERIOD_S, self._surfaces_s + SURFACE_PERIOD_S]
        if display.ct_to_reference:
            times_s.append(display.ct_to_reference.expires_s)
        return min((time_s for time_s in times_s if time_s >= now_s), default=now_s)

    def _transform(self, placement: _Placement | None) -> list[bytes]:
        previous, self._placement = self._placement, placement
        if placement is None or placement == previous:
            return []
        matrix = np.reshape(placement.matrix, (4, 4))
        message = pyigtl.TransformMessage(matrix, placement.timestamp_s, "CtToReference")
        return [encode(message, version=self.version)]

    def _tracked_transforms(self, display: Display) -> list[bytes]:
        previous, self._tracked = self._tracked, display.transforms
        return [
            encode(pyigtl.TransformMessage(matrix, device_name=name), version=self.version)
            for name, matrix in display.transforms.items()
            if name not in previous or not np.array_equal(matrix, previous[name])
        ]

    def _instrument(self, display: Display) -> list[bytes]:
        if display.summary.get("instrument") is None:
            return []
        points_mm = display.instrument.points_mm if display.instrument else np.empty((0, 3))
        previous_mm, self._instrument_mm = self._instrument_mm, points_mm
        if previous_mm is not None and np.array_equal(points_mm, previous_mm):
            return []
        return [encode(SurfaceMessage(INSTRUMENT, display.instrument), version=self.version)]

    def _surface_messages(
        self, display: Display, placement: _Placement | None, now_s: float, *, may_show: bool
    ) -> tuple[list[bytes], list[bytes]]:
        # Names outlive their plan, so that a closed case is emptied too.
        self._names.update(dict.fromkeys(display.structures_ct))
        emptied, shown = [], []
        for name in self._names:
            surface = display.structures_ct.get(name)
            wanted = (surface, placement) if surface and placement else None
            if self._surfaces.get(name, "unsent") == wanted or (wanted and not may_show):
                continue
            self._surfaces[name] = wanted
            if wanted:
                shown.append(_packed_surface(name, *wanted, self.version))
            else:
                emptied.append(encode(SurfaceMessage(name), version=self.version))
        if shown:
            self._surfaces_s, self._surface_bytes = now_s, sum(map(len, shown))
        return emptied, shown

    def _status(self, display: Display, now_s: float) -> list[bytes]:
        state, reason = display.summary["state"], display.summary["reason"]
        instrument = display.summary.get("instrument")
        near = (
            (instrument["found"], instrument["warning"]) if isinstance(instrument, Mapping) else ()
        )
        words = state, reason, *near
        if words == self._words and now_s < self._heartbeat_s + HEARTBEAT_PERIOD_S:
            return []
        self._words, self._heartbeat_s = words, now_s
        code = StatusMessage.OK if state == "tracking" else StatusMessage.NOT_READY
        messages = (
            pyigtl.StringMessage(json.dumps(dict(display.summary)), device_name="Guidance"),
            StatusMessage("Guidance", code, str(state), str(reason)),
        )
        return [encode(message, version=self.version) for message in messages]

    def _ultrasound(self, picture: Picture | None, now_s: float) -> bytes:
        if picture is None or picture is self._picture:
            return b""
        self._picture = picture
        if any(self._surfaces.values()) and not self._in_time(picture.volume.voxels.nbytes, now_s):
            return b""
        return _packed_picture(picture, self.version)

    def _in_time(self, size_bytes: int, now_s: float) -> bool:
        """Whether this console would take so many bytes quickly, at its recent pace."""
        while self._deliveries and self._deliveries[0][0] < now_s - PACE_MEMORY_S:
            self._deliveries.popleft()
        sent_bytes = sum(size for _, size, _ in self._deliveries)
        took_s = sum(took_s for _, _, took_s in self._deliveries)
        return size_bytes * took_s <= MAX_DELIVERY_S * max(sent_bytes, self._surface_bytes)


# Consoles mostly want the same bytes at about the same time.
@lru_cache(maxsize=16)
def _packed_surface(name: str, surface_ct: Surface, placement: _Placement, version: int) -> bytes:
    surface = surface_ct.transformed(np.reshape(placement.matrix, (4, 4)))
    return encode(SurfaceMessage(name, surface, placement.timestamp_s), version=version)


@lru_cache(maxsize=2)
def _packed_picture(picture: Picture, version: int) -> bytes:
    volume = picture.volume
    message = pyigtl.ImageMessage(
        volume.voxels, volume.ijk_to_ras, "ras", picture.timestamp_s, "Ultrasound"
    )
    return encode(message, version=version)
