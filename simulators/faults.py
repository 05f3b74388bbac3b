"""What can go wrong between a device and the appliance, to a timetable."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

import numpy as np

from calibration.errors import InputError

Reading = TypeVar("Reading")

SHARE_SPOILT = 0.3
"""Of the messages sent during a drop, repeat, reorder or corrupt."""
DELAY_S = 1.2
"""A quarter of a breath or so, when a late picture misleads most."""
CLOCK_JUMP_S = 3600.0
MAX_OVERTAKING_S = 0.15


class Kind(StrEnum):
    DROP = "drop"
    DELAY = "delay"
    REPEAT = "repeat"
    REORDER = "reorder"
    CORRUPT = "corrupt"
    FREEZE = "freeze"
    DISCONNECT = "disconnect"
    CLOCK_JUMP = "clock-jump"


@dataclass(frozen=True)
class Fault:
    kind: Kind
    start_s: float
    duration_s: float

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @classmethod
    def parse(cls, text: str) -> "Fault":
        try:
            kind, start_s, duration_s = text.split(":")
            fault = cls(Kind(kind), float(start_s), float(duration_s))
            if fault.start_s >= 0 and fault.duration_s > 0:
                return fault
        except ValueError:
            pass
        raise InputError(
            f"{text!r} is no fault; write KIND:START:SECONDS, with one of {', '.join(Kind)}"
        )


class FaultyLink(Generic[Reading]):
    """Turns a device's readings into the bytes that arrive. Time is passed in."""

    def __init__(
        self,
        faults: Iterable[Fault],
        encode: Callable[[Reading, float], bytes],
        *,
        frozen: Callable[[Reading, Reading], Reading] = lambda stuck, _: stuck,
        seed: int = 0,
    ) -> None:
        """`frozen` makes what a stuck device sends from its last live reading and the true one."""
        self.faults = list(faults)
        self._encode, self._frozen = encode, frozen
        self._random = np.random.default_rng(seed)
        self._last_live: Reading | None = None
        self._held: deque[tuple[float, bytes]] = deque()
        self._overtaken: tuple[float, bytes] | None = None

    def suffers(self, kind: Kind, time_s: float) -> bool:
        return any(one.kind is kind and one.start_s <= time_s < one.end_s for one in self.faults)

    def carry(self, reading: Reading, time_s: float, stamp_s: float) -> bytes:
        """What arrives at `time_s` on the timetable, when `reading` is taken."""

        def strikes(kind: Kind) -> bool:
            return self.suffers(kind, time_s) and self._random.random() < SHARE_SPOILT

        if self.suffers(Kind.FREEZE, time_s) and self._last_live is not None:
            reading = self._frozen(self._last_live, reading)
        else:
            self._last_live = reading
        stamp_s -= CLOCK_JUMP_S * self.suffers(Kind.CLOCK_JUMP, time_s)
        message = self._encode(reading, stamp_s)
        if strikes(Kind.CORRUPT):
            message = self._corrupted(message)
        if strikes(Kind.REPEAT):
            message *= 2
        if strikes(Kind.DROP):
            message = b""
        if self._overtaken is None and strikes(Kind.REORDER):
            self._overtaken = time_s + self._random.uniform(0, MAX_OVERTAKING_S), message
            message = b""
        elif self._overtaken and time_s >= self._overtaken[0]:
            message, self._overtaken = message + self._overtaken[1], None
        self._held.append((time_s, message))
        return self._due(time_s)

    def _due(self, time_s: float) -> bytes:
        if self.suffers(Kind.DISCONNECT, time_s):
            self._held.clear()
        until_s = time_s - DELAY_S * self.suffers(Kind.DELAY, time_s)
        due = []
        while self._held and self._held[0][0] <= until_s:
            due.append(self._held.popleft()[1])
        return b"".join(due)

    def _corrupted(self, message: bytes) -> bytes:
        """One bit flips, as often near the start, where a header is, as anywhere else."""
        spoilt = bytearray(message)
        place = int(len(spoilt) ** self._random.random()) - 1
        spoilt[place] ^= 1 << self._random.integers(8)
        return bytes(spoilt)
