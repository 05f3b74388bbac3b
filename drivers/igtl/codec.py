"""Messages to bytes, and packets to messages."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import pyigtl
from fastcrc import crc64

from drivers.igtl.framing import Fault, Packet
from drivers.igtl.messages import CommandMessage, PointsMessage, StatusMessage, SurfaceMessage

# The same checksum some 30 times faster; pyigtl has no other way to supply one.
pyigtl.messages.CRC64 = crc64.ecma_182

_NAME_BYTES = 20
_READERS: dict[str, Callable[[], Any]] = {
    "COMMAND": CommandMessage,
    "IMAGE": pyigtl.ImageMessage,
    "POINT": PointsMessage,
    "POLYDATA": SurfaceMessage,
    "RTS_COMMAND": CommandMessage,
    "STATUS": StatusMessage,
    "STRING": pyigtl.StringMessage,
    "TRANSFORM": pyigtl.TransformMessage,
}
_ROUTINE_KINDS = {*_READERS, "CAPABILITY", "POSITION", "QTDATA", "TDATA"}
_ROUTINE_PREFIXES = ("GET_", "STT_", "STP_", "RTS_")
# What pyigtl raises on a body that contradicts itself, or on one that it does not support.
_MALFORMED = (struct.error, ValueError, KeyError, TypeError, NotImplementedError)


def encode(message: pyigtl.MessageBase, *, version: int = 1) -> bytes:
    message.header_version = version
    message.device_name = message.device_name.encode()[:_NAME_BYTES].decode(errors="ignore")
    packed: bytes = message.pack()
    return packed


def decode(packet: Packet) -> Any:
    """The message in a packet of a kind that we read, or a `Fault` if it is malformed."""
    message = _READERS[packet.kind]()
    header = {
        "header_version": packet.version,
        "message_type": packet.kind,
        "device_name": packet.name,
        "timestamp": packet.timestamp_s,
    }
    try:
        with np.errstate(all="ignore"):  # pyigtl computes with an IMAGE's matrix, sound or not.
            message.unpack(header, packet.body)
    except _MALFORMED as error:
        return Fault(f"skipped a malformed {packet.kind} ({error})")
    return message


def skipped(packet: Packet) -> list[Fault]:
    """What to tell the operator about a packet that we have no use for: usually nothing."""
    if packet.kind in _ROUTINE_KINDS or packet.kind.startswith(_ROUTINE_PREFIXES):
        return []
    return [Fault(f"skipped a message of unknown type {packet.kind}")]
