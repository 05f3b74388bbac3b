"""All that a case leaves on disk: its recording, and what resumes it after a crash."""

import asyncio
import itertools
import logging
import shutil
import time
from dataclasses import replace
from pathlib import Path

from appliance.service.case import OpenCase
from appliance.service.case_store import CaseStore
from appliance.service.config import Config
from appliance.service.recording.recorder import Recorder
from appliance.service.recording.writer import RecordingWriter, disk_shortage, private_folder
from calibration.probe import Probe

ACTIVITY_PERIOD_S = 1.0

logger = logging.getLogger(__name__)


class Archive:
    def __init__(self, config: Config, probe: Probe) -> None:
        self.store = CaseStore(config.state_dir)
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

    def start_recording(self, case: OpenCase) -> OpenCase:
        """The case, with the path of its recording if it has one."""
        settings = self._config.recording
        if not settings.enabled:
            return case
        try:
            folder = private_folder(self._config.state_dir / "recordings")
            self._refusal = disk_shortage(shutil.disk_usage(folder).free, settings.min_free_gb)
        except OSError as error:
            self._refusal = f"its folder cannot be made ({error.strerror}); check state_dir"
        if self._refusal:
            logger.error("%s", self.alarm)
            return case
        path = _unused_path(folder, case.id)
        writer = RecordingWriter(path, settings.min_free_gb)
        self._recorder = Recorder(writer, case, self._probe, self._config.instrument)
        return replace(case, recording=path)

    async def stop_recording(self) -> None:
        recorder, self._recorder, self._refusal = self._recorder, None, None
        if recorder:
            await asyncio.to_thread(recorder.writer.close)

    def note_activity(self) -> None:
        if time.monotonic() > self._active_s + ACTIVITY_PERIOD_S:
            self._active_s = time.monotonic()
            self.store.note_activity()


def _unused_path(folder: Path, case_id: str) -> Path:
    """A resumed case goes on in a file of its own."""
    names = itertools.chain([case_id], (f"{case_id}_{part}" for part in itertools.count(2)))
    return next(path for name in names if not (path := folder / f"{name}.mcap").exists())
