"""Commands to bytes, and bytes to replies."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from fastcrc import crc16
from scipy.spatial.transform import Rotation

from calibration.arrays import Matrix
from calibration.transforms import compose

BINARY_START = b"\xc4\xa5"
BINARY_HEADER = struct.Struct("<2sHH")
"""The start mark, the body's length and the header's CRC."""
TRANSFORM = struct.Struct("<8f")
"""A quaternion with its scalar first, a position in millimetres, and an error."""
STATUS_AND_FRAME = struct.Struct("<II")
OCCUPIED = 0x01
OUT_OF_VOLUME = 0x40
PARTLY_OUT_OF_VOLUME = 0x80
MAX_REPLY_BYTES = 4096
MAX_RANGE_MM = 10_000


class NdiError(Exception):
    """The tracker refused a command, or its reply was damaged."""


class State(IntEnum):
    VALID = 1
    MISSING = 2
    DISABLED = 4


class Report(NamedTuple):
    """One tool in a BX reply."""

    tool_to_tracker: Matrix | None
    status: int
    frame: int


def with_crc(text: str) -> bytes:
    data = text.encode("ascii")
    return b"%s%04X\r" % (data, crc16.arc(data))


def without_crc(line: bytes) -> bytes:
    """`line` has no carriage return."""
    if line[-4:].upper() != b"%04X" % crc16.arc(line[:-4]):
        raise NdiError("a message failed its checksum")
    return line[:-4]


def complete_reply(data: bytes) -> bytes | None:
    """The checked body of the reply that `data` starts with, or None if more must come."""
    if len(data) > MAX_REPLY_BYTES:
        raise NdiError("a reply has no end")
    if not data.startswith(BINARY_START):
        line, end, _ = data.partition(b"\r")
        return without_crc(line) if end else None
    if len(data) < BINARY_HEADER.size:
        return None
    _, length, header_crc = BINARY_HEADER.unpack_from(data)
    if header_crc != crc16.arc(data[:4]):
        raise NdiError("a reply failed its checksum")
    body = data[BINARY_HEADER.size :][: length + 2]
    if len(body) < length + 2:
        return None
    if crc16.arc(body):  # A CRC over data and their own CRC is zero.
        raise NdiError("a reply failed its checksum")
    return body[:length]


def tool_reports(body: bytes) -> dict[int, Report]:
    """The reply to `BX:0801`, by handle. Disabled tools are left out."""
    reports, offset = {}, 1
    try:
        for _ in range(body[0]):
            handle, state = body[offset], State(body[offset + 1])
            offset += 2
            if state is State.DISABLED:
                continue
            pose = None
            if state is State.VALID:
                pose = _pose(TRANSFORM.unpack_from(body, offset))
                offset += TRANSFORM.size
            reports[handle] = Report(pose, *STATUS_AND_FRAME.unpack_from(body, offset))
            offset += STATUS_AND_FRAME.size
    except (IndexError, ValueError, struct.error) as error:
        raise NdiError("a reply is malformed") from error
    return reports


def _pose(values: tuple[float, ...]) -> Matrix | None:
    quaternion, position_mm = values[:4], values[4:7]
    if not (
        abs(np.linalg.norm(quaternion) - 1) < 0.01 and np.abs(position_mm).max() < MAX_RANGE_MM
    ):
        return None
    return compose(Rotation.from_quat(quaternion, scalar_first=True).as_matrix(), position_mm)
