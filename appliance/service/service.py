"""Joins the scanner, guidance and the consoles on one event loop."""

import asyncio
import logging
import math
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from appliance.service.config import Config
from appliance.service.desk import Desk
from appliance.service.pictures import Pictures
from appliance.service.supervisor import feed_watchdog, notify
from appliance.service.tracking import Tracking
from appliance.service.warm_up import warm_guidance
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.console import ConsoleServer
from drivers.igtl.framing import Fault
from drivers.igtl.intake import Cartesian, Event, WholeSweep
from drivers.igtl.outbox import Display, Picture
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep
from drivers.scanner import Scanner, ScannerLost

THREAD_TURN_S = 0.001
"""Python's own 5 ms is paid at each hand-over between the loop and a busy worker."""
MOMENT_S = 0.01
NO_MOTOR = "the probe has no motor and no tracker, so it gives pictures but no registration"
NO_SCANLINES = "in Cartesian volumes only the instrument is sought; the kidney needs scanlines"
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
            on_change=self._refresh,
            standing_faults=lambda: [self._scanner.unreachable, self._tracking.fault],
        )
        self._scanner: Scanner = config.scanner.driver(
            probe,
            lambda event: self._tracking.take(event, self._scanner.frame_shape),
            self.desk.offer_raw,
        )
        self._display: tuple[float, Display] | None = None
        self.desk.metrics.scanning.set_function(lambda: self._scanner.scanning)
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
            await self.desk.start(lambda: asyncio.to_thread(self.warm_up), self._plan)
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

    def warm_up(self) -> None:
        warm_guidance(self._config)
        self._pictures.warm_up()

    def _stalled_part(self, limit_s: float) -> str | None:
        if self._scanner.stalled:
            return "input"
        return "guidance" if self.desk.worker.stalled(limit_s) else None

    def display(self, now_s: float) -> Display:
        """Consoles that ask at one moment share one answer."""
        if self._display and now_s < self._display[0]:
            return self._display[1]
        guidance = self.desk.guidance(now_s)
        pose, instrument = guidance.ct_to_reference, guidance.instrument
        transforms = self._tracking.transforms(pose)
        if instrument and (tip_to_reference := instrument.tip_to_reference) is not None:
            transforms["TipToReference"] = tip_to_reference
        display = Display(
            guidance.summary(),
            pose,
            guidance.timestamp_s,
            guidance.structures_ct,
            transforms,
            instrument.surface if instrument else None,
        )
        self._display = min(now_s + MOMENT_S, pose.expires_s if pose else math.inf), display
        return display

    def set_clicks(self, points_reference_mm: Points) -> None:
        self.desk.set_clicks(points_reference_mm)

    async def command(self, name: str) -> str | None:
        return await self.desk.command(name)

    def note(self, fault: str) -> None:
        self.desk.note(fault)
        self._display = None

    def _refresh(self) -> None:
        self._display = None
        self._consoles.refresh()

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
            case Cartesian(volume, timestamp_s):
                self.desk.offer_volume(volume)
                self._consoles.show(Picture(volume, timestamp_s))
                if self.desk.case:
                    self.note(NO_SCANLINES)
            case Fault(reason):
                self.note(f"scanner: {reason}")
            case ScannerLost(reason):
                logger.warning("%s", reason)
                self.desk.input_lost(reason)
