"""Stands between the scanner and guidance: only calibrated pictures with a pose get past."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from appliance.service.calibrations import Calibrations
from appliance.service.config import Config
from appliance.service.posing import Poser, newest_slice
from appliance.service.tracker_config import TrackerTable
from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.pose import Pose
from calibration.probe import Probe
from drivers.files.access import naming, require_file
from drivers.igtl.framing import Fault
from drivers.igtl.intake import Cartesian, Event
from drivers.ndi.tools import ROM_BYTES
from drivers.scanner import ScannerLost
from drivers.tracker import Listener, NdiTracker
from drivers.tracker_igtl import IgtlTracker

CHECK_PERIOD_S = 0.05


class Tracking:
    """Without a tracker or calibrations, it passes everything on unchanged."""

    def __init__(
        self, config: Config, probe: Probe, on_event: Callable[[Event | ScannerLost], None]
    ) -> None:
        self._calibrations = Calibrations(config.calibrations, probe, config.tracker)
        self._on_event = on_event
        self._mismatch: str | None = None
        self._poser = self._driver = None
        if table := config.tracker:
            self._poser = Poser(
                table.tools, self._calibrations, on_event, self._lose, freehand=not probe.motor
            )
            self._driver = _driver(table, self._poser.hear)

    @property
    def fault(self) -> str | None:
        return self._mismatch or (self._poser.fault if self._poser else None)

    async def run(self) -> None:
        if self._poser and self._driver:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._driver.run())
                while True:
                    await asyncio.sleep(CHECK_PERIOD_S)
                    self._poser.check(time.monotonic())

    def take(self, event: Event | ScannerLost, frame_shape: tuple[int, ...]) -> None:
        """`frame_shape` is that of the scanner's latest frame, as it came."""
        if isinstance(event, Fault | Cartesian):
            self._on_event(event)
        elif isinstance(event, ScannerLost):
            self._lose(event.reason)
        elif mismatch := self._calibrations.mismatch(newest_slice(event).geometry, frame_shape):
            before, self._mismatch = self._mismatch, mismatch
            if before != mismatch:
                self._lose(mismatch)
        else:
            self._mismatch = None
            if self._poser:
                self._poser.offer(event, self._calibrations.transducer_to_probe(frame_shape))
            else:
                self._on_event(event)

    def transforms(self, ct_to_reference: Pose | None) -> dict[str, Matrix]:
        pose = ct_to_reference.matrix if ct_to_reference else None
        return self._poser.transforms(pose) if self._poser else {}

    def _lose(self, reason: str) -> None:
        if self._poser:
            self._poser.forget_pictures()
        self._on_event(ScannerLost(reason))


def _driver(table: TrackerTable, on_event: Listener) -> NdiTracker | IgtlTracker:
    if table.serial_port:
        tools = {
            tool: source if isinstance(source, int) else _read_rom(Path(source))
            for tool, source in table.tools.items()
        }
        return NdiTracker(table.serial_port, tools, on_event)
    names = {tool: str(source) for tool, source in table.tools.items()}
    return IgtlTracker(table.host, table.port or 0, names, on_event)


def _read_rom(path: Path) -> bytes:
    with naming(path):
        require_file(path, max_bytes=1 << 20)
        rom = path.read_bytes()
        if len(rom) > ROM_BYTES:
            raise InputError(f"it is over {ROM_BYTES} bytes; give the tool's .rom file from NDI")
        return rom
