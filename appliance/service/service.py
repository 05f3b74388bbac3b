"""Joins the scanner, guidance and the consoles on one event loop."""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from appliance.guidance.guide import warm_up
from appliance.service.config import Config
from appliance.service.desk import Desk
from appliance.service.pictures import Pictures
from appliance.service.supervisor import feed_watchdog, notify
from appliance.service.tracking import Tracking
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
NO_MOTOR = "the probe has no motor and no tracker, so it gives pictures but no registration"
STOPPED = "the appliance has stopped"

Page = Callable[[], AbstractAsyncContextManager[str | None]]
"""Serves the operator's page while it is entered, and gives its address."""

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, probe: Probe, plan: Plan | None = None) -> None:
        self._config, self._probe, self._plan = config, probe, plan
        self._consoles = ConsoleServer(self, config.console.allow)
        self._pictures = Pictures(probe, self._consoles.show, self.note)
        self._tracking = Tracking(config, probe, self._take)
        self.desk = Desk(
            config,
            probe,
            on_change=self._consoles.refresh,
            standing_faults=lambda: [self._scanner.unreachable, self._tracking.fault],
        )
        self._scanner: Scanner = Scanner(
            probe,
            lambda event: self._tracking.take(event, self._scanner.frame_shape),
            device=config.scanner.device,
            built_in_probe=config.scanner.probe_is_built_in,
            greet=config.scanner.greet,
            on_image=self.desk.offer_raw,
        )
        self.desk.metrics.consoles.set_function(lambda: len(self._consoles))
        self.page_address: str | None = None
        self.console_port = config.console.port
        self.listening = asyncio.Event()
        self.ready = asyncio.Event()

    async def run(self, page: Page = nullcontext) -> None:
        """Serve until cancelled. However it ends, the consoles' surfaces are emptied."""
        sys.setswitchinterval(THREAD_TURN_S)
        # Listening comes first, so that consoles drop the surfaces of a run that crashed.
        bind = str(self._config.console.bind)
        self.console_port = await self._consoles.start(bind, self.console_port)
        crashed = True
        try:
            async with page() as self.page_address:
                self.listening.set()
                logger.info("consoles may connect to %s port %d", bind, self.console_port)
                if self.page_address:
                    logger.info("the operator's page is at %s", self.page_address)
                await self._serve()
        except asyncio.CancelledError:
            crashed = False
            raise
        finally:
            await self._consoles.close(STOPPED)
            await self.desk.stop(crashed=crashed)

    async def _serve(self) -> None:
        try:
            await self.desk.start(lambda: asyncio.to_thread(self._warm_up), self._plan)
            async with asyncio.TaskGroup() as group:
                group.create_task(self.desk.worker.run())
                group.create_task(self._pictures.run(self.desk.worker.caught_up))
                group.create_task(self._tracking.run())
                group.create_task(feed_watchdog(self._stalled_part))
                logger.info("ready")
                notify("READY=1")
                self.ready.set()
                await self._scanner.run(self._config.scanner.host, self._config.scanner.port)
        except* InputError as errors:
            raise errors.exceptions[0] from None
        finally:
            notify("STOPPING=1")
            # Before the page, which may wait for its browsers.
            await self._consoles.close(STOPPED)

    def _warm_up(self) -> None:
        warm_up(self._config.registration.method)
        self._pictures.warm_up()

    def _stalled_part(self, limit_s: float) -> str | None:
        if self._scanner.stalled:
            return "input"
        return "guidance" if self.desk.worker.stalled(limit_s) else None

    def display(self, now_s: float) -> Display:
        guidance = self.desk.guidance(now_s)
        return Display(
            guidance.summary(),
            guidance.ct_to_reference,
            guidance.timestamp_s,
            guidance.structures_ct,
            self._tracking.transforms(guidance.ct_to_reference),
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
                    if self.desk.case and not self._config.tracker:
                        self.note(NO_MOTOR)
            case (Sweep() as sweep) | WholeSweep(sweep):
                self.desk.offer_sweep(sweep, whole=sweep is not event)
                if sweep.motor:
                    self._pictures.offer(sweep)
            case Fault(reason):
                self.note(f"scanner: {reason}")
            case ScannerLost(reason):
                logger.warning("%s", reason)
                self.desk.input_lost(reason)
