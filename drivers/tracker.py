"""An NDI Aurora or Polaris on a serial port, which is reopened whenever it fails."""

import asyncio
import errno
import os
import termios
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeAlias

import serial

from calibration.arrays import Matrix
from drivers.ndi import protocol
from drivers.ndi.protocol import NdiError, Report
from drivers.ndi.tools import Tool, enable_tools

RETRY_S = 0.5
POLL_S = 0.008
"""Faster than the tracker measures, so that a new frame is dated to within this."""
FIRST_BAUD, FAST_BAUD = 9600, 115_200
BAUD_CHANGE_S = 0.1
BREAK_S = 0.25
REPLY_LIMIT_S = 1.0
SET_UP_LIMIT_S = 12.0
"""A reset or the start of tracking takes several seconds."""


@dataclass(frozen=True, eq=False)
class Sighting:
    tool: str
    time_s: float
    tool_to_tracker: Matrix


@dataclass(frozen=True)
class ToolLost:
    tool: str
    reason: str


Listener: TypeAlias = Callable[[Sighting | ToolLost], None]


class NdiTracker:
    def __init__(self, port: Path, tools: Mapping[str, Tool], on_event: Listener) -> None:
        self._port, self._tools, self._on_event = port, tools, on_event

    async def run(self) -> NoReturn:
        while True:
            try:
                with serial.Serial(str(self._port), FIRST_BAUD, timeout=0, exclusive=True) as port:
                    line = _Line(port)
                    await self._poll(line, await self._start(line))
            except TimeoutError:
                cause = "it does not answer; check its power and cable"
            except (OSError, termios.error) as error:
                cause = _port_fault(getattr(error, "errno", None))
            except NdiError as error:
                cause = str(error)
            for tool in self._tools:
                self._on_event(ToolLost(tool, f"the tracker on {self._port} is lost: {cause}"))
            await asyncio.sleep(RETRY_S)

    async def _start(self, line: "_Line") -> dict[str, int]:
        try:
            await line.ask("INIT:", REPLY_LIMIT_S)
        except (TimeoutError, NdiError):
            # It may still be at the speed of an earlier run; a break restarts it at the first.
            await line.reset()
            await line.ask("INIT:", SET_UP_LIMIT_S)
        await line.ask("COMM:50000", SET_UP_LIMIT_S)
        await asyncio.sleep(BAUD_CHANGE_S)
        line.port.baudrate = FAST_BAUD
        conversation = enable_tools(self._tools)
        command = next(conversation)
        while True:
            reply = await line.ask(command, SET_UP_LIMIT_S)
            try:
                command = conversation.send(reply.decode("ascii"))
            except StopIteration as end:
                return dict(end.value)
            except ValueError as error:
                raise NdiError(f"its reply to {command} is malformed") from error

    async def _poll(self, line: "_Line", handles: Mapping[str, int]) -> NoReturn:
        frames: dict[str, int] = {}
        while True:
            # The reply holds the frame that was newest when it was asked for.
            asked_s = time.monotonic()
            reports = protocol.tool_reports(await line.ask("BX:0801", REPLY_LIMIT_S))
            for tool, handle in handles.items():
                report = reports.get(handle)
                if report is None or not report.status & protocol.OCCUPIED:
                    raise NdiError(f"the {tool}'s sensor is unplugged; plug it in")
                if report.frame != frames.get(tool) or report.tool_to_tracker is None:
                    self._on_event(_event(tool, report, asked_s))
                frames[tool] = report.frame
            await asyncio.sleep(asked_s + POLL_S - time.monotonic())


def _port_fault(number: int | None) -> str:
    if number is None or number in (errno.ENOENT, errno.EIO):
        return "it is unplugged; check its cable and tracker.serial_port"
    return f"{os.strerror(number).lower()}; check the port's permissions, and that it is free"


def _event(tool: str, report: Report, time_s: float) -> Sighting | ToolLost:
    if report.status & (protocol.OUT_OF_VOLUME | protocol.PARTLY_OUT_OF_VOLUME):
        return ToolLost(tool, f"the {tool} is out of the tracker's volume; bring it nearer")
    if report.tool_to_tracker is None:
        return ToolLost(tool, f"the tracker cannot see the {tool}; clear its view")
    return Sighting(tool, time_s, report.tool_to_tracker)


class _Line:
    """One question at a time, without blocking the loop."""

    def __init__(self, port: serial.Serial) -> None:
        self.port = port

    async def ask(self, command: str, limit_s: float) -> bytes:
        self.port.reset_input_buffer()
        self.port.write(protocol.with_crc(command))
        reply = await self._reply(limit_s)
        if reply.startswith(b"ERROR"):
            name, code = command.partition(":")[0], reply[5:7].decode("latin-1")
            raise NdiError(f"it refused {name} with error {code}; check its tools and restart it")
        return reply

    async def reset(self) -> None:
        self.port.reset_input_buffer()
        self.port.break_condition = True
        await asyncio.sleep(BREAK_S)
        self.port.break_condition = False
        # Adapters garble the RESET that follows, or pass no break; the next command will tell.
        with suppress(NdiError, TimeoutError):
            await self._reply(SET_UP_LIMIT_S)

    async def _reply(self, limit_s: float) -> bytes:
        loop, readable, data = asyncio.get_running_loop(), asyncio.Event(), b""
        loop.add_reader(self.port.fileno(), readable.set)
        try:
            async with asyncio.timeout(limit_s):
                while (reply := protocol.complete_reply(data)) is None:
                    await readable.wait()
                    readable.clear()
                    data += self.port.read(protocol.MAX_REPLY_BYTES)
                return reply
        finally:
            loop.remove_reader(self.port.fileno())
