"""Serves guidance to several consoles at once, each at its own pace."""

import asyncio
import logging
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Protocol
from xml.sax.saxutils import quoteattr

import numpy as np

from calibration.arrays import Points
from drivers.files.points import MAX_COORDINATE_MM
from drivers.igtl.codec import decode, encode, skipped
from drivers.igtl.framing import BrokenStream, Fault, Packet
from drivers.igtl.link import listen, packets, port_of, wait_for_event
from drivers.igtl.messages import CommandMessage, PointsMessage
from drivers.igtl.outbox import Display, Outbox, Picture

MAX_CONSOLES = 16
MAX_BODY_BYTES = 1 << 20
MAX_CLICKS = 500
STALL_LIMIT_S = 60.0
"""A console that takes no data for this long has gone, whatever its socket says."""
FAREWELL_S = 2.0
# Small, because whatever waits in the kernel can no longer be replaced by something newer.
_SEND_BUFFER_BYTES = 64 << 10
_FAREWELL_BUFFER_BYTES = 8 << 20

logger = logging.getLogger(__name__)


class Appliance(Protocol):
    """What consoles watch and steer."""

    def display(self, now_s: float) -> Display: ...
    def set_clicks(self, points_reference_mm: Points) -> None: ...
    async def command(self, name: str) -> str | None: ...
    def note(self, fault: str) -> None: ...


def clicks_refusal(points_mm: Points) -> str | None:
    if len(points_mm) <= MAX_CLICKS and (np.abs(points_mm) <= MAX_COORDINATE_MM).all():
        return None
    return f"give at most {MAX_CLICKS} clicks, each finite and within {MAX_COORDINATE_MM:g} mm"


class ConsoleServer:
    def __init__(
        self, appliance: Appliance, allow: Sequence[IPv4Network | IPv6Network] = ()
    ) -> None:
        self._appliance, self._allow = appliance, allow
        self._consoles: dict[_Console, asyncio.Task[None]] = {}
        self._picture: Picture | None = None
        self._server: asyncio.Server | None = None

    async def start(self, address: str, port: int) -> int:
        """Listen, and return the port; 0 takes a free one."""
        self._server = await listen(self._accept, address, port)
        return port_of(self._server)

    def __len__(self) -> int:
        return len(self._consoles)

    def refresh(self) -> None:
        """The display may have changed."""
        for console in self._consoles:
            console.changed.set()

    def show(self, picture: Picture | None) -> None:
        self._picture = picture
        for console in self._consoles:
            console.picture = picture
        self.refresh()

    async def close(self, reason: str) -> None:
        """Empty every console's surfaces, then hang up."""
        if self._server:
            self._server.close()
        for console in self._consoles:
            console.dismiss(reason)
        await asyncio.gather(*self._consoles.values())

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if refusal := self._refusal(peer[0]) if peer else "it has gone":
            logger.warning("refused a console: %s", refusal)
            writer.close()
            return
        logger.info("console %s connected", peer[0])
        console = _Console(self._appliance, writer, self._picture)
        self._consoles[console] = asyncio.create_task(console.serve(reader))
        try:
            await self._consoles[console]
        finally:
            del self._consoles[console]
            logger.info("console %s left", peer[0])

    def _refusal(self, address: str) -> str | None:
        if self._allow and not any(ip_address(address) in network for network in self._allow):
            return f"{address} is not in console.allow"
        if len(self._consoles) >= MAX_CONSOLES:
            return f"{MAX_CONSOLES} are connected already"
        return None


class _Console:
    def __init__(
        self, appliance: Appliance, writer: asyncio.StreamWriter, picture: Picture | None
    ) -> None:
        self.picture = picture
        self.changed = asyncio.Event()
        self._appliance, self._writer = appliance, writer
        self._outbox = Outbox()
        self._dismissal: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        writer.transport.set_write_buffer_limits(0)
        self._set_send_buffer(_SEND_BUFFER_BYTES)

    def dismiss(self, reason: str) -> None:
        if not self._dismissal.done():
            self._dismissal.set_result(reason)

    async def serve(self, reader: asyncio.StreamReader) -> None:
        reason = "the connection failed"
        try:
            async with asyncio.TaskGroup() as group:
                tasks = group.create_task(self._send()), group.create_task(self._receive(reader))
                reason = await self._dismissal
                for task in tasks:
                    task.cancel()
        except* OSError as errors:
            logger.info("a console's connection failed: %r", errors.exceptions[0])
        finally:
            await self._say_farewell(reason)

    async def _send(self) -> None:
        while True:
            self.changed.clear()
            now_s = time.monotonic()
            display = self._appliance.display(now_s)
            if data := self._outbox.due(display, self.picture, now_s):
                await self._write(data)
                continue
            await wait_for_event(self.changed, self._outbox.next_due_s(display, now_s) - now_s)

    async def _write(self, data: bytes) -> None:
        start_s = time.monotonic()
        self._writer.write(data)
        async with asyncio.timeout(STALL_LIMIT_S):
            await self._writer.drain()
        now_s = time.monotonic()
        self._outbox.delivered(len(data), now_s - start_s, now_s)

    async def _say_farewell(self, reason: str) -> None:
        """A console keeps its last surfaces for ever, so the last that we send are empty."""
        now_s = time.monotonic()
        display = self._appliance.display(now_s).hidden(reason)
        try:
            with suppress(OSError):
                if not self._writer.is_closing():
                    # What the kernel holds reaches a stalled console even after we have gone.
                    self._set_send_buffer(_FAREWELL_BUFFER_BYTES)
                    async with asyncio.timeout(FAREWELL_S):
                        await self._write(self._outbox.due(display, None, now_s))
        finally:
            self._writer.transport.abort()

    def _set_send_buffer(self, size_bytes: int) -> None:
        connection = self._writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size_bytes)

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        try:
            async for packet in packets(reader, max_body_bytes=MAX_BODY_BYTES):
                for fault in [packet] if isinstance(packet, Fault) else await self._obey(packet):
                    self._appliance.note(f"console: {fault.reason}")
                self.changed.set()
        except BrokenStream as error:
            self._appliance.note(f"console: {error}")
            self.dismiss(str(error))
        self.dismiss("the console closed the connection")

    async def _obey(self, packet: Packet) -> list[Fault]:
        self._outbox.version = max(self._outbox.version, packet.version)
        match packet.kind, packet.name:
            case "GET_POLYDATA", _:
                self._outbox.repeat_surfaces()
            case "GET_STATUS", _:
                self._outbox.repeat_status()
            case "POINT", "Boundary":
                return self._take_clicks(decode(packet))
            case "POINT", _:
                # Its name is not quoted, as that would be logged and may be the patient's.
                return [Fault("skipped a point list of another name; name it Boundary")]
            case "COMMAND", _:
                return await self._answer(decode(packet))
        return skipped(packet)

    def _take_clicks(self, message: PointsMessage | Fault) -> list[Fault]:
        if isinstance(message, Fault):
            return [message]
        if refusal := clicks_refusal(message.points_mm):
            return [Fault(f"skipped Boundary; {refusal}")]
        self._appliance.set_clicks(message.points_mm)
        return []

    async def _answer(self, message: CommandMessage | Fault) -> list[Fault]:
        if isinstance(message, Fault):
            return [message]
        refusal = await self._appliance.command(message.command.lower())
        status = "FAIL" if refusal else "SUCCESS"
        text = f'<CommandReply Status="{status}" Message={quoteattr(refusal or "")} />'
        reply = CommandMessage(
            message.device_name, message.number, message.command, text, reply=True
        )
        if self._outbox.version > 1:
            reply.metadata = {"Status": status}
        await self._write(encode(reply, version=self._outbox.version))
        return []
