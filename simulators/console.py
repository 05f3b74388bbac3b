"""A console on a real socket, which keeps what it is shown and checks it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

import numpy as np

from calibration.arrays import Matrix
from calibration.transforms import is_rigid
from drivers.igtl.codec import decode, encode
from drivers.igtl.framing import Fault, Packet
from drivers.igtl.link import packets
from drivers.igtl.messages import Message
from drivers.igtl.outbox import INSTRUMENT
from drivers.imaging.plan import KIDNEY, Surface
from drivers.imaging.volume import Volume

SHOWING_STATES = ("tracking", "held")
HIDING_STATES = ("waiting", "searching", "lost")
GUIDANCE_FIELDS = {"state", "reason", "error_bound_mm", "age_s", "instrument"}
MAX_BOUND_MM = 5.0


class ConsoleSimulator:
    """Like 3D Slicer, it shows the last of each message until it is told otherwise."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.guidance: dict[str, Any] = {}
        self.surfaces: dict[str, Surface] = {}
        """Those that are not empty."""
        self.ct_to_reference: Matrix | None = None
        self.instrument: Surface | None = None
        self.tip_to_reference: Matrix | None = None
        self.ultrasound: Volume | None = None
        self.problems: list[str] = []
        """Each way in which the appliance broke the protocol."""
        self.heartbeat_gap_s = 0.0
        """The longest wait between two Guidance messages."""
        self._heartbeat_s = 0.0

    @classmethod
    async def connect(cls, host: str, port: int) -> "ConsoleSimulator":
        return cls(*await asyncio.open_connection(host, port))

    def send(self, message: Message, *, version: int = 1) -> None:
        self._writer.write(encode(message, version=version))

    def close(self) -> None:
        self._writer.close()

    async def messages(self) -> AsyncIterator[Any]:
        """Each sound message, once it has been taken in, until the appliance hangs up."""
        async for packet in packets(self._reader):
            message = decode(packet) if isinstance(packet, Packet) else packet
            if isinstance(message, Fault):
                self._expect(False, message.reason)
            else:
                self._take(message)
                yield message
        self._expect(
            not (self.surfaces or self.instrument), "the appliance hung up with surfaces showing"
        )

    def _take(self, message: Any) -> None:
        match message.message_type:
            case "POLYDATA" if message.device_name == INSTRUMENT:
                self.instrument = message.surface
            case "POLYDATA":
                self._take_surface(message.device_name, message.surface)
            case "TRANSFORM":
                self._expect(is_rigid(message.matrix), f"{message.device_name} is not rigid")
                if message.device_name == "CtToReference":
                    self.ct_to_reference = message.matrix
                elif message.device_name == "TipToReference":
                    self.tip_to_reference = message.matrix
            case "STRING":
                self._take_guidance(json.loads(message.string))
            case "STATUS":
                tracking = self.guidance.get("state") == "tracking"
                self._expect((message.code == message.OK) == tracking, "STATUS belies the state")
            case "IMAGE":
                self._expect(message.world_coordinate_system == "ras", "IMAGE is not in RAS")
                self.ultrasound = Volume(message.image, message.ijk_to_world_matrix)

    def _take_surface(self, name: str, surface: Surface | None) -> None:
        if surface is None:
            self.surfaces.pop(name, None)
            return
        self.surfaces[name] = surface
        self._expect(self.guidance.get("state") in SHOWING_STATES, f"{name} came out of turn")
        self._expect(bool(np.isfinite(surface.points_mm).all()), f"{name} is not finite")
        if name == KIDNEY:
            self._expect(self.ct_to_reference is not None, f"{name} came without a pose")

    def _take_guidance(self, guidance: dict[str, Any]) -> None:
        self.guidance = guidance
        state, bound_mm = guidance.get("state"), guidance.get("error_bound_mm")
        self._expect(set(guidance) >= GUIDANCE_FIELDS, "Guidance lacks a field")
        self._expect(state in SHOWING_STATES + HIDING_STATES, f"unknown state {state!r}")
        self._expect(state in SHOWING_STATES or not self.surfaces, f"surfaces show while {state}")
        found = bool((guidance.get("instrument") or {}).get("found"))
        self._expect(found == bool(self.instrument), "the instrument's model belies Guidance")
        if state == "tracking":
            bounded = bound_mm is not None and bound_mm <= MAX_BOUND_MM
            self._expect(bounded, "tracking without a bound of 5 mm or less")
        last_s, self._heartbeat_s = self._heartbeat_s, time.monotonic()
        self.heartbeat_gap_s = max(
            self.heartbeat_gap_s, self._heartbeat_s - last_s if last_s else 0
        )

    def _expect(self, sound: bool, problem: str) -> None:
        if not sound and problem not in self.problems:
            self.problems.append(problem)
