"""Poses that come as OpenIGTLink TRANSFORMs, as from PlusServer."""

import asyncio
import time
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from calibration.transforms import is_rigid
from drivers.igtl.clock import SliceClock
from drivers.igtl.codec import decode
from drivers.igtl.framing import BrokenStream, Fault, Packet
from drivers.igtl.link import cause_of, packets
from drivers.tracker import RETRY_S, Listener, Sighting, ToolLost

NAME_CHARACTERS = 20
DEAD_LINK_S = 3.0
MAX_NAMES = 8
ROUNDING = 0.02


class IgtlTracker:
    """`tools` gives each tool's device name. All the transforms lead to one frame."""

    def __init__(self, host: str, port: int, tools: Mapping[str, str], on_event: Listener) -> None:
        self._host, self._port, self._on_event = host, port, on_event
        self._tools = {name[:NAME_CHARACTERS]: tool for tool, name in tools.items()}

    async def run(self) -> NoReturn:
        while True:
            cause = "it closed the connection"
            try:
                async with asyncio.timeout(DEAD_LINK_S) as dead_link:
                    reader, writer = await asyncio.open_connection(self._host, self._port)
                    try:
                        await self._receive(reader, dead_link)
                    finally:
                        writer.transport.abort()
            except OSError as error:
                cause = cause_of(error)
            except BrokenStream as error:
                cause = str(error)
            reason = f"the tracker at {self._host} port {self._port} is lost ({cause})"
            for tool in self._tools.values():
                self._on_event(ToolLost(tool, reason))
            await asyncio.sleep(RETRY_S)

    async def _receive(self, reader: asyncio.StreamReader, dead_link: asyncio.Timeout) -> None:
        clocks = {name: SliceClock() for name in self._tools}
        names: set[str] = set()
        async for packet in packets(reader):
            dead_link.reschedule(asyncio.get_running_loop().time() + DEAD_LINK_S)
            if isinstance(packet, Fault) or packet.kind != "TRANSFORM":
                continue
            if packet.name in clocks:
                self._take(packet, clocks[packet.name])
            if packet.name not in names and (len(names) < MAX_NAMES or packet.name in clocks):
                names.add(packet.name)
                self._list_names(names)

    def _take(self, packet: Packet, clock: SliceClock) -> None:
        tool, message = self._tools[packet.name], decode(packet)
        # Told to send invalid transforms too, Plus marks them or sends the identity.
        if (
            isinstance(message, Fault)
            or message.metadata.get("TransformStatus", "OK") != "OK"
            or not is_rigid(message.matrix, tolerance=ROUNDING)
            or (tool != "reference" and np.array_equal(message.matrix, np.eye(4)))
        ):
            self._on_event(ToolLost(tool, f"the tracker has no valid pose for the {tool}"))
        else:
            time_s = clock.time_s(packet.timestamp_s, time.monotonic())
            self._on_event(Sighting(tool, time_s, np.array(message.matrix, float)))

    def _list_names(self, names: set[str]) -> None:
        for name in self._tools.keys() - names:
            tool, seen = self._tools[name], ", ".join(map(repr, sorted(names)))
            reason = (
                f"no transform named {name!r} has come, only {seen}; "
                f"bring the {tool} into view, or correct tracker.{tool}"
            )
            self._on_event(ToolLost(tool, reason))
