"""Gives each slice the probe's pose at its own time. No I/O; time is passed in."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from appliance.service.calibrations import Calibrations
from appliance.service.freehand import FreehandPasses
from calibration.arrays import Matrix
from calibration.motion import MAX_POSE_GAP_S, PoseHistory
from calibration.transforms import apply
from drivers.igtl.intake import Event, WholeSweep
from drivers.imaging.assembly import MIN_SHARE_OF_FRAMES
from drivers.imaging.sweep import Slice, Sweep
from drivers.tracker import Sighting, ToolLost

MOST_WAITING = 256
STILL_MM = 1.5
MOVED = "the probe moved during a whole sweep, whose slices have no times; hold it still"
STARTING = "no pose has come from the tracker yet"


class Poser:
    """Passes pictures on in order, each once the tracker has reported up to its time."""

    def __init__(
        self,
        tools: Iterable[str],
        calibrations: Calibrations,
        on_event: Callable[[Event], None],
        on_loss: Callable[[str], None],
        *,
        freehand: bool,
    ) -> None:
        self._histories = {tool: PoseHistory() for tool in tools}
        # A stylus may be put down; without any other tool, something shown would be stale.
        self._faults = {tool: STARTING for tool in self._histories if tool != "stylus"}
        self._needed = list(self._faults)
        self._calibrations, self._on_event, self._on_loss = calibrations, on_event, on_loss
        self._passes = FreehandPasses() if freehand else None
        self._waiting: deque[tuple[Slice | Sweep | WholeSweep, Matrix]] = deque(maxlen=MOST_WAITING)
        # Guidance knows a sweep's slices by identity, so each is posed only once.
        self._posed: WeakKeyDictionary[Slice, Slice] = WeakKeyDictionary()

    @property
    def fault(self) -> str | None:
        return next(iter(self._faults.values()), None)

    def hear(self, news: Sighting | ToolLost) -> None:
        if isinstance(news, ToolLost):
            self._lose(news.tool, news.reason)
            return
        self.check(news.time_s, [news.tool])
        self._histories[news.tool].add(news.time_s, news.tool_to_tracker)
        self._faults.pop(news.tool, None)
        self._release()

    def check(self, now_s: float, tools: Iterable[str] | None = None) -> None:
        """Notice tools that are no longer reported, which is how Plus says that they are hidden."""
        for tool in tools or self._histories:
            if -math.inf < self._histories[tool].newest_s < now_s - MAX_POSE_GAP_S:
                self._lose(tool, f"the tracker no longer reports the {tool}; clear its view")

    def offer(self, event: Slice | Sweep | WholeSweep, transducer_to_probe: Matrix) -> None:
        if not self.fault:
            self._waiting.append((event, transducer_to_probe))
            self._release()

    def forget_pictures(self) -> None:
        self._waiting.clear()
        self._posed.clear()
        if self._passes:
            self._passes.reset()

    def transforms(self, ct_to_reference: Matrix | None) -> dict[str, Matrix]:
        """What consoles get besides the surfaces, by name, from the newest poses."""
        known, transforms = self._calibrations, {}
        if known.phantom_to_reference is not None:
            transforms["PhantomToReference"] = known.phantom_to_reference
        if known.tip_to_stylus is not None and (stylus := self._newest("stylus")) is not None:
            transforms["StylusTipToReference"] = stylus @ known.tip_to_stylus
        if known.camera_to_marker is None or ct_to_reference is None:
            return transforms
        if (marker := self._newest("camera")) is not None:
            camera_to_reference = marker @ known.camera_to_marker
            transforms["CtToCamera"] = np.linalg.solve(camera_to_reference, ct_to_reference)
        return transforms

    def _lose(self, tool: str, reason: str) -> None:
        self._histories[tool].clear()
        if tool in self._needed:
            was_sound, self._faults[tool] = not self._faults, reason
            self.forget_pictures()
            if was_sound:
                self._on_loss(reason)

    def _reported_s(self, tool: str) -> float:
        return min(self._histories[n].newest_s for n in (tool, "reference") if n in self._histories)

    def _newest(self, tool: str) -> Matrix | None:
        return self._to_reference(tool, self._reported_s(tool))

    def _to_reference(self, tool: str, time_s: float) -> Matrix | None:
        pose = self._histories[tool].at(time_s)
        if pose is None or "reference" not in self._histories:
            return pose
        reference = self._histories["reference"].at(time_s)
        return None if reference is None else np.linalg.solve(reference, pose)

    def _release(self) -> None:
        while self._waiting:
            event, mount = self._waiting[0]
            if newest_slice(event).time_s + self._calibrations.lag_s > self._reported_s("probe"):
                return
            self._waiting.popleft()
            for posed in self._with_poses(event, mount):
                self._on_event(posed)

    def _with_poses(self, event: Slice | Sweep | WholeSweep, mount: Matrix) -> list[Event]:
        if isinstance(event, Slice):
            one = self._slice(event, mount)
            ended = self._passes.add(one) if self._passes and one else None
            return [posed for posed in (ended, one) if posed]
        sweep = event.sweep if isinstance(event, WholeSweep) else event
        slices = tuple(filter(None, (self._slice(one, mount) for one in sweep.slices)))
        if isinstance(event, Sweep):
            least = max(2, MIN_SHARE_OF_FRAMES * sweep.motor.frames) if sweep.motor else 2
            return [Sweep(slices, sweep.motor)] if len(slices) >= least else []
        if len(slices) < len(sweep.slices):
            return []
        if _moved_mm(slices) > STILL_MM:
            self._on_loss(MOVED)
            return []
        return [WholeSweep(Sweep(slices, sweep.motor))]

    def _slice(self, one: Slice, transducer_to_probe: Matrix) -> Slice | None:
        if one not in self._posed:
            pose = self._to_reference("probe", one.time_s + self._calibrations.lag_s)
            if pose is None:
                return None
            self._posed[one] = replace(one, transducer_to_reference=pose @ transducer_to_probe)
        return self._posed[one]


def newest_slice(event: Slice | Sweep | WholeSweep) -> Slice:
    if isinstance(event, Slice):
        return event
    return (event.sweep if isinstance(event, WholeSweep) else event).newest


def _moved_mm(slices: tuple[Slice, ...]) -> float:
    """How far the corners of the middle of the field strayed from their mean places."""
    half_mm = slices[0].geometry.depth_mm / 2
    marks_mm = half_mm * np.array([[-0.5, 1, 0], [0.5, 1, 0]])
    places_mm = np.array([apply(one.transducer_to_reference, marks_mm) for one in slices])
    return float(np.linalg.norm(places_mm - places_mm.mean(axis=0), axis=-1).max())
