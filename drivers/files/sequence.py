"""Plus sequence files: a stack of frames, each with its own fields."""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.probe import Image
from drivers.files.access import naming, replacing, require_file
from drivers.files.sequence_header import METAIMAGE_TYPES, Header, read_header
from drivers.imaging.brightness import white_level

MAX_PIXEL_BYTES = 2_000_000_000
MAX_FRAMES = 200_000
MAX_CHAIN = 8
_FRAME_FIELD = re.compile(r"Seq_Frame(\d{1,9})_(.+)")
_TRANSFORM_FIELD = re.compile(r"(.+?)To([A-Z].*)Transform")
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: NDArray[Any]
    """Rows by columns, as stored; empty in a tracker-only file."""
    fields: Mapping[str, str]

    @property
    def has_image(self) -> bool:
        """In NRRD, Plus calls the field just Status."""
        status = self.fields.get("ImageStatus", self.fields.get("Status", "OK"))
        return self.pixels.size > 0 and status.upper() == "OK"

    def number(self, name: str) -> float | None:
        if name not in self.fields:
            return None
        return float(self._numbers(name, 1)[0])

    def transform(self, from_frame: str, to_frame: str) -> Matrix | None:
        """Chain this frame's transforms, either way round; None unless every link is valid."""
        links = [
            found
            for name in self.fields
            if (found := _TRANSFORM_FIELD.fullmatch(name))
            and self.fields.get(f"{name}Status", "OK").upper() == "OK"
        ]
        reached: dict[str, Matrix] = {from_frame: np.eye(4)}
        for link in links * min(len(links), MAX_CHAIN):
            name, source, target = link[0], link[1], link[2]
            if to_frame in reached or (source in reached) == (target in reached):
                continue
            matrix = self._numbers(name, 16).reshape(4, 4)
            if not np.isfinite(matrix).all() or np.linalg.det(matrix) == 0:
                continue
            if source in reached:
                reached[target] = matrix @ reached[source]
            else:
                reached[source] = np.linalg.inv(matrix) @ reached[target]
        return reached.get(to_frame)

    def _numbers(self, name: str, count: int) -> NDArray[np.float64]:
        try:
            return np.array(self.fields[name].split(), dtype=float).reshape(count)
        except ValueError as error:
            raise InputError(
                f"{name} is {self.fields[name][:60]!r}; "
                f"it needs {count} number(s), with decimal points"
            ) from error


@dataclass(frozen=True, eq=False)
class Sequence:
    frames: list[Frame]
    fields: Mapping[str, str]
    """Those of the whole file, such as UltrasoundImageOrientation and UltrasoundImageType."""

    @property
    def pictures(self) -> dict[int, Frame]:
        """The frames that have one, by number."""
        frames = {number: frame for number, frame in enumerate(self.frames) if frame.has_image}
        if not frames:
            raise InputError("it holds no valid pictures; give a recording of ultrasound")
        return frames

    def image(self, otherwise: Image) -> Image:
        """What the frames hold. The file's own word overrides a profile's; XX is no word."""
        kind = self.fields.get("UltrasoundImageType")
        stated = {
            "orientation": self.fields.get("UltrasoundImageOrientation"),
            "type": "BRIGHTNESS" if kind == "RGB_COLOR" else kind,
        }
        known = {key: value for key, value in stated.items() if value and value != "XX"}
        image = Image.model_validate(otherwise.model_dump() | known)
        pixels = [frame.pixels for frame in self.pictures.values()]
        white = image.white_level or white_level(pixels, image.type)
        return image.model_copy(update={"white_level": white})


def read_sequence(path: Path) -> Sequence:
    with naming(path):
        require_file(path, max_bytes=MAX_PIXEL_BYTES)
        with path.open("rb") as stream:
            header = read_header(stream)
            pixels = _read_pixels(stream, header, path.parent)
    file_fields: dict[str, str] = {}
    frame_fields: dict[int, dict[str, str]] = {}
    for name, value in header.fields.items():
        if found := _FRAME_FIELD.fullmatch(name):
            frame_fields.setdefault(int(found[1]), {})[found[2]] = value
        else:
            file_fields[name] = value
    frames = [Frame(one, frame_fields.get(index, {})) for index, one in enumerate(pixels)]
    return Sequence(frames, file_fields)


def _read_pixels(stream: BinaryIO, header: Header, folder: Path) -> NDArray[Any]:
    sizes = header.sizes
    if len(sizes) == 4 and sizes[2] == 1:
        sizes = [*sizes[:2], sizes[3]]
    if len(sizes) not in (2, 3) or min(sizes) < 0 or not 1 <= header.channels <= 4:
        raise InputError(f"its size is {header.sizes}; give a sequence of 2-D frames")
    shape = (*[*sizes, 1][2::-1], header.channels)
    size = math.prod(shape) * header.dtype.itemsize
    if max(size, *shape) > MAX_PIXEL_BYTES or shape[0] > MAX_FRAMES:
        raise InputError(
            f"it claims {shape[0]} frames and {size / 1e9:.1f} GB, over the limit of {MAX_FRAMES} "
            f"frames or {MAX_PIXEL_BYTES / 1e9:g} GB; record in shorter parts"
        )
    if size == 0:
        return np.empty((shape[0], 0, 0), header.dtype)
    if header.data_file:
        with naming(folder / header.data_file):
            require_file(folder / header.data_file, max_bytes=MAX_PIXEL_BYTES)
            data = (folder / header.data_file).read_bytes()
    else:
        data = stream.read()
    if header.compressed:
        data = _inflate(data, size)
    if len(data) < size:
        raise InputError(f"it is cut short, with {len(data)} of {size} bytes; copy it again")
    # Frame grabbers save grey pictures as three equal colours.
    return np.frombuffer(data, header.dtype, math.prod(shape)).reshape(shape)[..., 0]


def _inflate(data: bytes, size: int) -> bytes:
    try:
        # One byte more, so that the checksum at the end is read.
        pixels = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(data, size + 1)
    except zlib.error as error:
        raise InputError("its compressed pixels are damaged; copy it again") from error
    if len(pixels) > size:
        raise InputError("it is damaged, with more pixels than its header says; copy it again")
    return pixels


def write_sequence(path: Path, sequence: Sequence) -> None:
    """Write one compressed MetaImage file."""
    pixels = np.stack([frame.pixels for frame in sequence.frames])
    data = zlib.compress(pixels.tobytes(), level=1)
    element_types = {np.dtype(code): name for name, code in METAIMAGE_TYPES.items()}
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(data),
        "DimSize": " ".join(map(str, pixels.shape[::-1])),
        "Kinds": "domain domain list",
        "ElementSpacing": "1 1 1",
        "ElementType": element_types[pixels.dtype],
        **sequence.fields,
        **{
            f"Seq_Frame{index:04d}_{name}": value
            for index, frame in enumerate(sequence.frames)
            for name, value in frame.fields.items()
        },
        "ElementDataFile": "LOCAL",
    }
    header = "".join(f"{name} = {value}\n" for name, value in fields.items())
    with replacing(path) as scratch:
        scratch.write_bytes(header.encode("latin-1") + data)
