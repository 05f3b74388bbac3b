"""All that a case leaves on disk: its recording, and what resumes it after a crash."""

import asyncio
import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from appliance.service.case import OpenCase
from appliance.service.case_store import CaseStore
from appliance.service.config import Config
from appliance.service.disk import disk_shortage, private_folder
from appliance.service.recording.recorder import Recorder
from appliance.service.recording.writer import RecordingWriter
from calibration.probe import Probe

ACTIVITY_PERIOD_S = 1.0

logger = logging.getLogger(__name__)


class Archive:
    def __init__(self, config: Config, probe: Probe) -> None:
        self.store = CaseStore(config.state_dir)
        self.uploads_dir = config.state_dir / "uploads"
        self._recordings_dir = config.state_dir / "recordings"
        self._config, self._probe = config, probe
        self._recorder: Recorder | None = None
        self._refusal: str | None = None
        self._active_s = 0.0

    @property
    def recorder(self) -> Recorder | None:
        """Only while it is recording."""
        return None if self._fault else self._recorder

    @property
    def alarm(self) -> str | None:
        return self._fault and f"recording has stopped: {self._fault}"

    @property
    def _fault(self) -> str | None:
        return self._recorder.writer.fault if self._recorder else self._refusal

    def claim(self) -> None:
        """Take the state folder, and delete uploads left by a crash: they bear patients' names."""
        if self.store.claim():
            shutil.rmtree(self.uploads_dir, ignore_errors=True)

    def start_recording(self, case: OpenCase) -> OpenCase:
        """The case, with the path of its recording if it has one."""
        settings = self._config.recording
        if not settings.enabled:
            return case
        try:
            folder = private_folder(self._recordings_dir)
            self._refusal = disk_shortage(shutil.disk_usage(folder).free, settings.min_free_gb)
        except OSError as error:
            self._refusal = f"its folder cannot be made ({error.strerror}); check state_dir"
        if self._refusal:
            logger.error("%s", self.alarm)
            return case
        path = next(itertools.dropwhile(Path.exists, self._parts_of(case)))
        writer = RecordingWriter(path, settings.min_free_gb)
        self._recorder = Recorder(writer, case, self._probe, self._config.instrument)
        return replace(case, recording=path)

    async def finish(self, *, resumable: bool) -> str | None:
        """Close any recording, and say why it had stopped early, if it had."""
        recorder, refusal = self._recorder, self._refusal
        self._recorder = self._refusal = None

        def close() -> None:
            # In this order, as a recording can be slow to close, and a crash may come meanwhile.
            if not resumable:
                self.store.forget()
            if recorder:
                recorder.writer.close()

        await asyncio.to_thread(close)
        return recorder.writer.fault if recorder else refusal

    def recordings_of(self, case: OpenCase) -> tuple[Path, ...]:
        return tuple(itertools.takewhile(os.path.isfile, self._parts_of(case)))

    def note_activity(self) -> None:
        if time.monotonic() > self._active_s + ACTIVITY_PERIOD_S:
            self._active_s = time.monotonic()
            self.store.note_activity()

    def _parts_of(self, case: OpenCase) -> Iterator[Path]:
        """A resumed case goes on in a file of its own."""
        names = itertools.chain([case.id], (f"{case.id}_{part}" for part in itertools.count(2)))
        return (self._recordings_dir / f"{name}.mcap" for name in names)
