"""Appends messages to an MCAP file from a thread, so that no disk can hold up guidance."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from mcap.writer import CompressionType, Writer

from appliance.service.disk import create_private, disk_shortage
from appliance.service.recording.encoding import FORMAT_VERSION, PROFILE, pack

MAX_WAITING_BYTES = 256 << 20
DISK_CHECK_PERIOD_S = 0.5
CLOSING_S = 5.0

logger = logging.getLogger(__name__)


class RecordingWriter:
    def __init__(self, path: Path, min_free_gb: float) -> None:
        self.fault: str | None = None
        """Why it has stopped. It never starts again: a recording with a hole cannot be replayed."""
        self._path, self._min_free_gb = path, min_free_gb
        self._waiting: SimpleQueue[tuple[str, int, bytes] | None] = SimpleQueue()
        self._added_bytes = self._written_bytes = 0
        self._thread = threading.Thread(target=self._run, name="recording", daemon=True)
        self._thread.start()

    def add(self, topic: str, fields: Mapping[str, Any]) -> None:
        if self.fault:
            return
        if self._added_bytes - self._written_bytes > MAX_WAITING_BYTES:
            self._stop("the disk is too slow; check it")
            self._waiting.put(None)
            return
        data = pack(fields)
        self._added_bytes += len(data)
        self._waiting.put((topic, time.time_ns(), data))

    def close(self) -> None:
        """Blocks until what waits has been written, unless the disk hangs."""
        self._waiting.put(None)
        self._thread.join(CLOSING_S)

    def _stop(self, fault: str) -> None:
        self.fault = fault
        logger.error("recording has stopped: %s", fault)

    def _run(self) -> None:
        try:
            with create_private(self._path) as file:
                # Unchunked, so that a file cut anywhere can be read up to the cut.
                mcap = Writer(
                    file,
                    use_chunking=False,
                    compression=CompressionType.NONE,
                    enable_data_crcs=True,
                )
                mcap.start(profile=PROFILE)
                mcap.add_metadata(PROFILE, {"format_version": str(FORMAT_VERSION)})
                self._write(mcap, file)
                mcap.finish()  # type: ignore[no-untyped-call]
                file.flush()
                with suppress(OSError):
                    os.fsync(file)
        except OSError as error:
            self._stop(f"its file cannot be written ({error.strerror}); check the disk")

    def _write(self, mcap: Writer, file: BinaryIO) -> None:
        channels: dict[str, int] = {}
        checked_s = time.monotonic()
        for topic, time_ns, data in iter(self._waiting.get, None):
            if topic not in channels:
                channels[topic] = mcap.register_channel(topic, "msgpack", schema_id=0)
            mcap.add_message(channels[topic], time_ns, data, time_ns)
            file.flush()
            self._written_bytes += len(data)
            if time.monotonic() > checked_s + DISK_CHECK_PERIOD_S:
                checked_s = time.monotonic()
                free_bytes = shutil.disk_usage(self._path.parent).free
                if shortage := disk_shortage(free_bytes, self._min_free_gb):
                    self._stop(shortage)
                    return
