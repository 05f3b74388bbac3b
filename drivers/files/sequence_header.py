"""The text in front of a Plus sequence's pixels, in MetaImage or NRRD.

ITK cannot be used here: it refuses Plus's tracker-only files and unpacks whatever size is claimed.
"""

import re
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from calibration.errors import InputError

MAX_HEADER_BYTES = 64_000_000
MAX_LINE_BYTES = 10_000
METAIMAGE_TYPES = {
    "MET_UCHAR": "u1",
    "MET_CHAR": "i1",
    "MET_USHORT": "u2",
    "MET_SHORT": "i2",
    "MET_UINT": "u4",
    "MET_INT": "i4",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_NRRD_TYPES = {
    "u1": ("uint8", "uchar", "unsigned char"),
    "i1": ("int8", "signed char"),
    "u2": ("uint16", "ushort", "unsigned short"),
    "i2": ("int16", "short", "signed short"),
    "u4": ("uint32", "uint", "unsigned int"),
    "i4": ("int32", "int"),
    "f4": ("float",),
    "f8": ("double",),
}
_FIELD = re.compile(r"([\w ]+?)\s*(?::=|=|:)\s*(.*)")
_NOT_A_SEQUENCE = "give a Plus sequence file (.igs.mha, .mhd or .nrrd)"


@dataclass(frozen=True)
class Header:
    fields: dict[str, str]
    sizes: list[int]
    """Fastest axis first."""
    channels: int
    dtype: np.dtype[Any]
    compressed: bool
    data_file: str | None


def read_header(stream: BinaryIO) -> Header:
    """Leaves the stream at the first pixel."""
    nrrd = stream.read(4) == b"NRRD"
    stream.seek(0)
    fields = _read_fields(stream, nrrd=nrrd)
    try:
        return _nrrd_header(fields) if nrrd else _metaimage_header(fields)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"the header is cut short or unusable ({error}); {_NOT_A_SEQUENCE}"
        ) from error


def _read_fields(stream: BinaryIO, *, nrrd: bool) -> dict[str, str]:
    fields: dict[str, str] = {}
    while stream.tell() < MAX_HEADER_BYTES:
        raw = stream.readline(MAX_LINE_BYTES)
        line = raw.decode("latin-1").strip()
        if not raw or (nrrd and not line):
            return fields
        if field := _FIELD.fullmatch(line):
            fields[field[1]] = field[2]
            if field[1] == "ElementDataFile":
                return fields
        elif line and not line.startswith(("#", "NRRD")) and not fields:
            raise InputError(f"this is not MetaImage or NRRD; {_NOT_A_SEQUENCE}")
    raise InputError(f"the header is over {MAX_HEADER_BYTES / 1e6:g} MB; record in shorter parts")


def _metaimage_header(fields: dict[str, str]) -> Header:
    def is_true(name: str) -> bool:
        return fields.get(name, "").lower() == "true"

    big_endian = is_true("BinaryDataByteOrderMSB") or is_true("ElementByteOrderMSB")
    data_file, element_type = fields["ElementDataFile"], fields["ElementType"]
    sizes = [int(size) for size in fields["DimSize"].split()]
    if element_type == "MET_OTHER":  # Plus recorded poses and no pictures.
        element_type, sizes = "MET_UCHAR", [0, 0, *sizes[-1:]]
    return Header(
        fields,
        sizes=sizes,
        channels=int(fields.get("ElementNumberOfChannels", 1)),
        dtype=np.dtype((">" if big_endian else "<") + METAIMAGE_TYPES[element_type]),
        compressed=is_true("CompressedData"),
        data_file=None if data_file.upper() == "LOCAL" else data_file,
    )


def _nrrd_header(fields: dict[str, str]) -> Header:
    codes = {name: code for code, names in _NRRD_TYPES.items() for name in names}
    order = ">" if fields.get("endian") == "big" else "<"
    sizes = [int(size) for size in fields["sizes"].split()]
    has_channels = fields.get("kinds", "domain").split()[0] not in ("domain", "space")
    renamed = {
        "UltrasoundImageOrientation": fields.get("ultrasound image orientation"),
        "UltrasoundImageType": fields.get("ultrasound image type"),
    }
    return Header(
        fields | {name: value for name, value in renamed.items() if value},
        sizes=sizes[1:] if has_channels else sizes,
        channels=sizes[0] if has_channels else 1,
        dtype=np.dtype(order + codes[fields["type"].removesuffix("_t")]),
        compressed={"raw": False, "gz": True, "gzip": True}[fields["encoding"]],
        data_file=fields.get("data file", fields.get("datafile")),
    )
