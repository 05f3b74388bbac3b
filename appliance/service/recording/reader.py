"""Reads a recording from start to end, or to where it was cut, in bounded memory."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader, FileIO, RawIOBase
from pathlib import Path
from typing import Any

from mcap.exceptions import EndOfFile, InvalidMagic, McapError
from mcap.records import Channel, Header, Message
from mcap.stream_reader import StreamReader

from appliance.guidance.guide import InstrumentSettings
from appliance.service.calls import TICK, Call
from appliance.service.recording.encoding import (
    MAX_RECORD_BYTES,
    PROFILE,
    REACH,
    Fields,
    case_from,
    distrusting,
    slice_from,
    unpack,
)
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.files.access import naming
from drivers.igtl.framing import Packet
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

CALLS = {
    TICK,
    *("open_case", "offer_slice", "offer_sweep", "offer_volume", "apply_search"),
    *("scanner_lost", "command", "set_clicks", "set_method", "idle_since"),
}
NOT_OURS = "this is not a sweepguide recording; give a .mcap file from the recordings folder"
NO_PLAN = "it is empty, or ends before its plan does; copy it again"
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class RecordedStep:
    call: Call
    now_s: float
    result: Fields


Entry = Slice | Sweep | Packet | RecordedStep


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_short = False
        """Known once it has been read to its end."""
        with naming(path), distrusting():
            topic, fields = next(self._messages(), ("", {}))
            if topic != "/case":
                raise InputError(NO_PLAN if self.cut_short else NOT_OURS)
            self.case = case_from(fields)
            self.probe = Probe.model_validate(fields["probe"])
            instrument = fields["instrument"]
            self.instrument = InstrumentSettings(**instrument) if instrument else None

    def entries(self) -> Iterator[Entry]:
        """Slices, sweeps and raw IMAGEs as they arrived, among the calls as they were made."""
        pictures: dict[int, Slice | Sweep] = {}
        with naming(self.path), distrusting():
            for topic, fields in self._messages():
                if topic in ("/slice", "/sweep"):
                    picture = pictures[fields["number"]] = self._picture(fields, pictures)
                    pictures.pop(fields["number"] - REACH, None)
                    if fields["arrived"]:
                        yield picture
                elif topic == "/raw":
                    yield Packet(**fields)
                elif topic == "/step":
                    call = Call(fields["call"], self._subject(fields, pictures), fields["options"])
                    yield RecordedStep(call, float(fields["now_s"]), dict(fields["result"]))

    def _picture(self, fields: Fields, pictures: dict[int, Slice | Sweep]) -> Slice | Sweep:
        if "slice" in fields:
            return slice_from(fields["slice"])
        slices = tuple(one for n in fields["slices"] if isinstance(one := pictures[n], Slice))
        if len(slices) < 2 or len({one.geometry for one in slices}) > 1:
            raise ValueError("these slices make no sweep")
        return Sweep(slices, self.probe.motor)

    def _subject(self, fields: Fields, pictures: dict[int, Slice | Sweep]) -> object:
        if fields["call"] not in CALLS:
            raise ValueError("there is no such call")
        if "picture" in fields:
            return pictures[fields["picture"]]
        if "volume" in fields:
            return Volume(**fields["volume"])
        return self.case.plan if fields["call"] == "open_case" else fields["subject"]

    def _messages(self) -> Iterator[tuple[str, Fields]]:
        topics: dict[int, str] = {}
        with self.path.open("rb", buffering=0) as file:
            reader = StreamReader(
                BufferedReader(_Written(file)),
                emit_chunks=True,
                validate_crcs=True,
                record_size_limit=MAX_RECORD_BYTES,
            )
            try:
                for record in reader.records:
                    if isinstance(record, Header) and record.profile != PROFILE:
                        raise InputError(NOT_OURS)
                    if isinstance(record, Channel):
                        topics[record.id] = record.topic
                    elif isinstance(record, Message):
                        yield topics[record.channel_id], unpack(record.data)
            except (EndOfFile, struct.error):
                self.cut_short = True
            except InvalidMagic as error:
                raise InputError(NOT_OURS) from error
            except McapError as error:
                raise ValueError from error


class _Written(RawIOBase):
    """A file without the zeros that a power cut can leave at its end. MCAP never ends in one."""

    def __init__(self, file: FileIO) -> None:
        self._file, self._end = file, os.fstat(file.fileno()).st_size
        while self._end:
            start = max(self._end - _BLOCK_BYTES, 0)
            block = os.pread(file.fileno(), self._end - start, start).rstrip(b"\0")
            self._end = start + len(block)
            if block:
                break

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(memoryview(buffer)[: self._end - self._file.tell()]) or 0
