"""Joins the scanner, guidance and the consoles on one event loop."""

import asyncio
import logging
import math
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from appliance.service.config import Config
from appliance.service.desk import Desk
from appliance.service.feed import Feed
from appliance.service.supervisor import feed_watchdog, notify
from appliance.service.tracking import Tracking
from appliance.service.warm_up import warm_guidance
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.console import ConsoleServer
from drivers.igtl.outbox import Display
from drivers.imaging.plan import Plan
from drivers.scanner import Scanner

THREAD_TURN_S = 0.001
"""Python's own 5 ms is paid at each hand-over between the loop and a busy worker."""
MOMENT_S = 0.01
STOPPED = "the appliance has stopped"

Page = Callable[[], AbstractAsyncContextManager[str | None]]
"""Serves the operator's page while it is entered, and gives its address."""

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, probe: Probe, plan: Plan | None = None) -> None:
        self._config, self._plan = config, plan
        self._consoles = ConsoleServer(self, config.console.allow)
        self.desk = Desk(
            config,
            probe,
            on_change=self._refresh,
            on_new_patient=lambda: self._consoles.show(None),
            input_faults=lambda: [self._scanner.unreachable, self._tracking.fault],
        )
        self._feed = Feed(config, self.desk, self._consoles.show)
        self._tracking: Tracking = Tracking(config, probe, self._feed.take)
        self._scanner: Scanner = config.scanner.driver(
            probe,
            lambda event: self._tracking.take(event, self._scanner.frame_shape),
            self._feed.take_raw,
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
                group.create_task(self._feed.pictures.run(self.desk.worker.caught_up))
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
        self._feed.pictures.warm_up()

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
