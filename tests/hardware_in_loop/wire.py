"""OpenIGTLink written out from its specification, sharing nothing with the product."""

import struct
import time

import crcmod
import numpy as np

crc64 = crcmod.mkCrcFun(0x142F0E1EBA9EA3693, rev=False, initCrc=0)


def header(kind, name="", *, size=0, crc=0, version=1, stamp_s=None):
    ticks = int((time.time() if stamp_s is None else stamp_s) * 2**32)
    return struct.pack(">H12s20sQQQ", version, kind.encode(), name.encode(), ticks, size, crc)


def message(kind, name="", content=b"", *, metadata=None, stamp_s=None):
    """Header v2 when there is metadata, even none."""
    body = content
    if metadata is not None:
        pairs = [(key.encode(), str(value).encode()) for key, value in metadata.items()]
        index = struct.pack(">H", len(pairs))
        index += b"".join(struct.pack(">HHI", len(key), 3, len(value)) for key, value in pairs)
        text = b"".join(key + value for key, value in pairs)
        body = struct.pack(">HHII", 12, len(index), len(text), 0) + content + index + text
    version = 1 if metadata is None else 2
    head = header(kind, name, size=len(body), crc=crc64(body), version=version, stamp_s=stamp_s)
    return head + body


def image(pixels, name="Image", **options):
    """8-bit pixels, shape (rows, columns) or (frames, rows, columns)."""
    size = np.array(pixels, ndmin=3).shape[::-1]
    placement = (1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0)
    fields = struct.pack(">HBBBB3H12f6H", 1, 1, 3, 2, 1, *size, *placement, 0, 0, 0, *size)
    return message("IMAGE", name, fields + pixels.tobytes(), **options)


def motor_slice(pixels, angle_deg, volume=0, **options):
    return image(pixels, metadata={"MotorAngleDeg": angle_deg, "VolumeIndex": volume}, **options)


def points(positions_mm, name="Boundary"):
    label = "nœud".encode("cp1252")
    items = (struct.pack(">64s32s4x4f20s", label, b"", *at, 1, b"") for at in positions_mm)
    return message("POINT", name, b"".join(items))


def command(number, name):
    content = struct.pack(">I128sHI", number, name.encode(), 3, 0)
    return message("COMMAND", "Slicer", content, metadata={})


def corrupted(packed):
    return packed[:-1] + bytes([packed[-1] ^ 1])
