"""Connects to a scanner, again and again if need be, and reports what it sends."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from calibration.probe import Probe
from drivers.igtl.codec import encode
from drivers.igtl.framing import BrokenStream, Fault, Packet
from drivers.igtl.intake import Event, Intake
from drivers.igtl.link import cause_of, packets
from drivers.igtl.messages import StatusMessage

RETRY_S = 0.25
CONNECT_LIMIT_S = 2.0
DEAD_LINK_S = 12.0
"""A scanner that lost power never closes. Longer than the slowest whole sweep."""
SILENT = "the scanner is silent; unfreeze it and check its cable"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScannerLost:
    reason: str


class Scanner:
    """Calls `on_event`, in order, with every slice, sweep, fault and loss.

    `on_image` gets each usable IMAGE as it came.
    """

    def __init__(
        self,
        probe: Probe,
        on_event: Callable[[Event | ScannerLost], None],
        *,
        device: str | None = None,
        built_in_probe: bool = False,
        greet: bool = True,
        volumes: bool = False,
        on_image: Callable[[Packet], None] = lambda _: None,
    ) -> None:
        self._new_intake = partial(
            Intake, probe, device=device, built_in_probe=built_in_probe, volumes=volumes
        )
        self._on_event, self._on_image, self._greet = on_event, on_image, greet
        self._turned_s = math.inf
        self.unreachable: str | None = None
        """Why there is no connection, while there is none."""
        self.frame_shape: tuple[int, ...] = ()
        """The rows and columns of the latest frame, as it came."""
        self._intake = self._new_intake()

    @property
    def scanning(self) -> bool:
        return self._intake.silent_at_s is not None

    @property
    def stalled(self) -> bool:
        """An absent or silent scanner is no stall: this then still tries, or times out."""
        return time.monotonic() > self._turned_s + DEAD_LINK_S + 2 * CONNECT_LIMIT_S

    async def run(self, host: str, port: int) -> NoReturn:
        while True:
            self._turned_s = time.monotonic()
            try:
                async with asyncio.timeout(CONNECT_LIMIT_S):
                    reader, writer = await asyncio.open_connection(host, port)
            except OSError as error:
                unreachable = f"cannot reach the scanner at {host} port {port} ({cause_of(error)})"
                if unreachable != self.unreachable:
                    logger.warning("%s", unreachable)
                self.unreachable = unreachable
            else:
                self.unreachable = None
                logger.info("connected to the scanner")
                await self._use(reader, writer)
            await asyncio.sleep(RETRY_S)

    async def _use(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        intake = self._intake
        reason = "the scanner closed the connection"
        try:
            if self._greet:
                writer.write(encode(StatusMessage(), version=2))
            await self._receive(reader, intake)
        except BrokenStream as error:
            self._on_event(Fault(str(error)))
            reason = "the scanner's stream broke; reconnecting"
        except OSError as error:
            reason = f"the scanner's connection failed ({cause_of(error)})"
        finally:
            writer.transport.abort()
            self._intake = self._new_intake()
        if intake.silent_at_s is not None:
            self._on_event(ScannerLost(reason))

    async def _receive(self, reader: asyncio.StreamReader, intake: Intake) -> None:
        loop = asyncio.get_running_loop()
        watch: asyncio.TimerHandle | None = None
        try:
            async with asyncio.timeout(DEAD_LINK_S) as dead_link:
                async for packet in packets(reader):
                    now_s = self._turned_s = time.monotonic()
                    dead_link.reschedule(loop.time() + DEAD_LINK_S)
                    events = [packet] if isinstance(packet, Fault) else intake.take(packet, now_s)
                    self.frame_shape = intake.frame_shape
                    if isinstance(packet, Packet) and not all(isinstance(e, Fault) for e in events):
                        self._on_image(packet)
                    for event in events:
                        self._on_event(event)
                    if watch:
                        watch.cancel()
                    if intake.silent_at_s is not None:
                        left_s = intake.silent_at_s - time.monotonic()
                        watch = loop.call_later(left_s, self._fall_silent, intake)
        finally:
            if watch:
                watch.cancel()

    def _fall_silent(self, intake: Intake) -> None:
        intake.restart()
        self._on_event(ScannerLost(SILENT))
