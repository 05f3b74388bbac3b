"""Joins the scanner, guidance and the consoles on one event loop."""

import asyncio
import logging
import sys
import time

from appliance.guidance.guide import Guide, warm_up
from appliance.service.config import Config
from appliance.service.notices import Notices
from appliance.service.pictures import Pictures
from appliance.service.worker import GuidanceWorker
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.console import ConsoleServer
from drivers.igtl.framing import Fault
from drivers.igtl.intake import Event, WholeSweep
from drivers.igtl.outbox import Display
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep
from drivers.scanner import Scanner, ScannerLost

COMMAND_LIMIT_S = 4.0
"""3D Slicer waits five seconds for a reply."""
THREAD_TURN_S = 0.001
"""Python's own 5 ms is paid at each hand-over between the loop and a busy worker."""

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, probe: Probe, plan: Plan | None = None) -> None:
        self._config, self._probe, self._plan = config, probe, plan
        self._notices = Notices()
        self._consoles = ConsoleServer(self, config.console.allow)
        self._pictures = Pictures(probe, self._consoles.show, self.note)
        self._worker = GuidanceWorker(
            lambda: Guide(probe.motor, method=config.registration.method),
            self._consoles.refresh,
            self.note,
        )
        self._scanner = Scanner(
            probe,
            self._take,
            device=config.scanner.device,
            built_in_probe=config.scanner.probe_is_built_in,
            greet=config.scanner.greet,
        )
        self.console_port = config.console.port
        self.listening = asyncio.Event()
        self.ready = asyncio.Event()

    async def run(self) -> None:
        """Serve until cancelled. However it ends, the consoles' surfaces are emptied."""
        sys.setswitchinterval(THREAD_TURN_S)
        # Listening comes first, so that consoles drop the surfaces of a run that crashed.
        bind = str(self._config.console.bind)
        self.console_port = await self._consoles.start(bind, self.console_port)
        self.listening.set()
        logger.info("consoles may connect to %s port %d", bind, self.console_port)
        try:
            await asyncio.to_thread(warm_up)
            await asyncio.to_thread(self._pictures.warm_up)
            async with asyncio.TaskGroup() as group:
                group.create_task(self._worker.run())
                group.create_task(self._pictures.run(self._worker.caught_up))
                if self._plan:
                    await self._worker.open_case(self._plan)
                logger.info("ready")
                self.ready.set()
                await self._scanner.run(self._config.scanner.host, self._config.scanner.port)
        except* InputError as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._consoles.close("the appliance has stopped")

    def display(self, now_s: float) -> Display:
        guidance = self._worker.guidance(now_s)
        reasons = guidance.reason, self._scanner.unreachable, *self._notices.shown(now_s)
        summary = {**guidance.summary(), "reason": "; ".join(filter(None, reasons))}
        return Display(
            summary, guidance.ct_to_reference, guidance.timestamp_s, guidance.structures_ct
        )

    def set_clicks(self, points_reference_mm: Points) -> None:
        self._worker.set_clicks(points_reference_mm)

    async def command(self, name: str) -> str | None:
        """Why the command was refused, if it was."""
        try:
            async with asyncio.timeout(COMMAND_LIMIT_S):
                return await self._worker.command(name)
        except TimeoutError:
            return "the appliance is busy; try again"

    def note(self, fault: str) -> None:
        self._notices.add(fault, time.monotonic())

    def _take(self, event: Event | ScannerLost) -> None:
        match event:
            case Slice() if self._probe.motor:
                self._worker.offer_slice(event)
            case Slice():
                if self._plan:
                    self.note("the probe has no motor, so it gives pictures but no registration")
                self._pictures.offer(event)
            case (Sweep() as sweep) | WholeSweep(sweep):
                self._worker.offer_sweep(sweep, whole=sweep is not event)
                self._pictures.offer(sweep)
            case Fault(reason):
                self.note(f"scanner: {reason}")
            case ScannerLost(reason):
                logger.warning("%s", reason)
                self._worker.scanner_lost(reason)
                self._consoles.refresh()
