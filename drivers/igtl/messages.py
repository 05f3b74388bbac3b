"""The messages that pyigtl lacks or cannot read, on its base class."""

import struct

import numpy as np
from pyigtl import MessageBase

from calibration.arrays import Points
from drivers.igtl.framing import text_of
from drivers.imaging.plan import Surface

_UTF8 = 106


class Message(MessageBase):  # type: ignore[misc]
    """With no subclass, a message without content, such as GET_STATUS."""

    def __init__(self, kind: str, name: str = "", timestamp_s: float | None = None) -> None:
        super().__init__(timestamp=timestamp_s, device_name=name)
        self._message_type = kind


class StatusMessage(Message):
    OK = 1
    NOT_READY = 13
    _FIELDS = struct.Struct(">Hq20s")

    def __init__(self, name: str = "", code: int = OK, title: str = "", text: str = "") -> None:
        super().__init__("STATUS", name)
        self.code, self.title, self.text = code, title, text

    def _pack_content(self) -> bytes:
        return self._FIELDS.pack(self.code, 0, self.title.encode()) + self.text.encode() + b"\0"

    def _unpack_content(self, content: bytes) -> None:
        self.code, _, title = self._FIELDS.unpack_from(content)
        self.title, self.text = text_of(title), text_of(content[self._FIELDS.size :])


class CommandMessage(Message):
    """COMMAND, or its reply, RTS_COMMAND."""

    _FIELDS = struct.Struct(">I128sHI")

    def __init__(
        self,
        name: str = "",
        number: int = 0,
        command: str = "",
        text: str = "",
        *,
        reply: bool = False,
    ) -> None:
        super().__init__("RTS_COMMAND" if reply else "COMMAND", name)
        self.number, self.command, self.text = number, command, text

    def _pack_content(self) -> bytes:
        text = self.text.encode()
        return self._FIELDS.pack(self.number, self.command.encode(), _UTF8, len(text)) + text

    def _unpack_content(self, content: bytes) -> None:
        self.number, command, _, _ = self._FIELDS.unpack_from(content)
        self.command, self.text = text_of(command), text_of(content[self._FIELDS.size :])


class PointsMessage(Message):
    """POINT, positions only. pyigtl's cannot be empty, and fails on a label that is not UTF-8."""

    _POINT = np.dtype([("labels", "V100"), ("position", ">f4", 3), ("rest", "V24")])

    def __init__(self, name: str = "", points_mm: Points | None = None) -> None:
        super().__init__("POINT", name)
        self.points_mm = np.empty((0, 3)) if points_mm is None else points_mm

    def _pack_content(self) -> bytes:
        points = np.zeros(len(self.points_mm), self._POINT)
        points["position"] = self.points_mm
        return points.tobytes()

    def _unpack_content(self, content: bytes) -> None:
        self.points_mm = np.frombuffer(content, self._POINT)["position"].astype(float)


class SurfaceMessage(Message):
    """POLYDATA of triangles; empty without a surface. pyigtl's counts cells in a Python loop."""

    _COUNTS = struct.Struct(">10I")

    def __init__(
        self, name: str = "", surface: Surface | None = None, timestamp_s: float | None = None
    ) -> None:
        super().__init__("POLYDATA", name, timestamp_s)
        self.surface = surface

    def _pack_content(self) -> bytes:
        if self.surface is None:
            return bytes(self._COUNTS.size)
        points = self.surface.points_mm.astype(">f4")
        cells = np.full((len(self.surface.triangles), 4), 3, ">u4")
        cells[:, 1:] = self.surface.triangles
        counts = self._COUNTS.pack(len(points), 0, 0, 0, 0, len(cells), cells.nbytes, 0, 0, 0)
        return counts + points.tobytes() + cells.tobytes()

    def _unpack_content(self, content: bytes) -> None:
        point_count, _, vertex_bytes, _, line_bytes, cell_count, *_ = self._COUNTS.unpack_from(
            content
        )
        points = np.frombuffer(content, ">f4", 3 * point_count, self._COUNTS.size)
        start = self._COUNTS.size + points.nbytes + vertex_bytes + line_bytes
        cells = np.frombuffer(content, ">u4", 4 * cell_count, start).reshape(-1, 4)
        if (cells[:, 0] != 3).any() or (cells[:, 1:] >= point_count).any():
            raise ValueError("its cells are not triangles of its points")
        surface = Surface(points.reshape(-1, 3).astype(float), cells[:, 1:].astype(np.int32))
        self.surface = surface if point_count else None
