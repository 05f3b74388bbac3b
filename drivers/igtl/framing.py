"""Cuts a byte stream into checked OpenIGTLink packets."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from fastcrc import crc64

_HEADER = struct.Struct(">H12s20sQQQ")
_SENDER_BYTES = 34
"""The version, type and name, which are the same in the sender's next header."""
_HEADER_VERSIONS = (1, 2)
_TYPE_NAME = re.compile(r"[!-~]+")
_TICKS_PER_S = 2**32


class BrokenStream(ConnectionError):
    """The next header cannot be found, so the only cure is a new connection."""


@dataclass(frozen=True)
class Packet:
    version: int
    kind: str
    name: str
    timestamp_s: float
    body: bytes


@dataclass(frozen=True)
class Fault:
    """Input that was skipped, in words for the operator."""

    reason: str


def text_of(field: bytes) -> str:
    """A NUL-terminated field as one printable line: it will reach logs and the status."""
    text = field.partition(b"\0")[0].decode(errors="replace").strip()
    return "".join(letter if letter.isprintable() else "?" for letter in text)


class Framer:
    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._pending = bytearray()

    def feed(self, data: bytes) -> Iterator[Packet | Fault]:
        """Yield each message that `data` completes, however the stream was split."""
        self._pending += data
        while len(self._pending) >= _HEADER.size:
            version, kind, name, ticks, size, crc = _HEADER.unpack_from(self._pending)
            kind = text_of(kind)
            self._check_header(version, kind, size)
            end = _HEADER.size + size
            if len(self._pending) < end:
                self._check_size(len(data))
                return
            body = bytes(memoryview(self._pending)[_HEADER.size : end])
            del self._pending[:end]
            if crc64.ecma_182(body) == crc:
                yield Packet(version, kind, text_of(name), ticks / _TICKS_PER_S, body)
            else:
                yield Fault(f"skipped {kind} with a wrong CRC; check the cable and the sender")

    def _check_size(self, new_bytes: int) -> None:
        """No CRC covers a header, and too large a size would swallow many seconds of messages."""
        start = max(_HEADER.size, len(self._pending) - new_bytes - _SENDER_BYTES)
        if self._pending.find(self._pending[:_SENDER_BYTES], start) >= 0:
            raise BrokenStream("a message is shorter than its header says; check the cable")

    def _check_header(self, version: int, kind: str, size: int) -> None:
        if version not in _HEADER_VERSIONS or not _TYPE_NAME.fullmatch(kind):
            raise BrokenStream("the data is not OpenIGTLink; check the address and port")
        if size > self._max_body_bytes:
            raise BrokenStream(
                f"refused an oversized {kind} of {size} bytes; "
                f"the limit is {self._max_body_bytes >> 20} MiB"
            )
