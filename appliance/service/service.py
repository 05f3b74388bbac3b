"""Joins the scanner, guidance and the consoles on one event loop."""

import asyncio
import logging
import sys

from appliance.guidance.guide import warm_up
from appliance.service.config import Config
from appliance.service.desk import Desk
from appliance.service.pictures import Pictures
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

THREAD_TURN_S = 0.001
"""Python's own 5 ms is paid at each hand-over between the loop and a busy worker."""
NO_MOTOR = "the probe has no motor, so it gives pictures but no registration"

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, probe: Probe, plan: Plan | None = None) -> None:
        self._config, self._probe, self._plan = config, probe, plan
        self._consoles = ConsoleServer(self, config.console.allow)
        self._pictures = Pictures(probe, self._consoles.show, self.note)
        self.desk = Desk(
            config,
            probe,
            on_change=self._consoles.refresh,
            standing_faults=lambda: [self._scanner.unreachable],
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
                group.create_task(self.desk.worker.run())
                group.create_task(self._pictures.run(self.desk.worker.caught_up))
                if self._plan:
                    await self.desk.open_plan(self._plan)
                logger.info("ready")
                self.ready.set()
                await self._scanner.run(self._config.scanner.host, self._config.scanner.port)
        except* InputError as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._consoles.close("the appliance has stopped")

    def display(self, now_s: float) -> Display:
        guidance = self.desk.guidance(now_s)
        return Display(
            guidance.summary(),
            guidance.ct_to_reference,
            guidance.timestamp_s,
            guidance.structures_ct,
        )

    def set_clicks(self, points_reference_mm: Points) -> None:
        self.desk.set_clicks(points_reference_mm)

    async def command(self, name: str) -> str | None:
        return await self.desk.command(name)

    def note(self, fault: str) -> None:
        self.desk.note(fault)

    def _take(self, event: Event | ScannerLost) -> None:
        match event:
            case Slice():
                self.desk.offer_slice(event)
                if not self._probe.motor:
                    self._pictures.offer(event)
                    if self.desk.case:
                        self.note(NO_MOTOR)
            case (Sweep() as sweep) | WholeSweep(sweep):
                self.desk.offer_sweep(sweep, whole=sweep is not event)
                self._pictures.offer(sweep)
            case Fault(reason):
                self.note(f"scanner: {reason}")
            case ScannerLost(reason):
                logger.warning("%s", reason)
                self.desk.input_lost(reason)
