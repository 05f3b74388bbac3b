"""Keeps the open case on disk, so that it outlives a crash but not its patient."""

import fcntl
import logging
import os
import time
from pathlib import Path

from appliance.service.case import OpenCase
from appliance.service.disk import create_private
from appliance.service.recording.encoding import case_fields, case_from, distrusting, pack, unpack
from calibration.errors import InputError
from drivers.files.access import naming, replacing

RESUME_WITHIN_S = 10 * 60.0

logger = logging.getLogger(__name__)


class CaseStore:
    """The file's time of modification is when its case was last active."""

    def __init__(self, state_dir: Path) -> None:
        self._folder, self._path = state_dir, state_dir / "open-case"
        self._lock: int | None = None

    def claim(self) -> bool:
        """Take the state folder, unless another service has: then its case is not ours to use."""
        with naming(self._folder):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            logger.warning("another service uses state_dir, so this one cannot resume its cases")
        else:
            self._lock = descriptor
        return self._lock is not None

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def idle_s(self) -> float:
        """How long ago the stored case was last active."""
        try:
            return time.time() - self._path.stat().st_mtime
        except OSError:
            return RESUME_WITHIN_S

    def resumable(self) -> OpenCase | None:
        """The stored case if it was active lately. Any other is forgotten."""
        if self._lock is None or not self._path.exists():
            return None
        try:
            with distrusting():
                if 0 <= self.idle_s() <= RESUME_WITHIN_S:
                    return case_from(unpack(self._path.read_bytes()))
            logger.warning("the last case is not resumed: it was not active in the last 10 minutes")
        except (InputError, OSError) as error:
            logger.warning("the last case is not resumed: %s", error)
        self.forget()
        return None

    def keep(self, case: OpenCase) -> None:
        """Failing to keep it costs only the resumption."""
        if self._lock is None:
            return
        try:
            with replacing(self._path) as scratch, create_private(scratch) as file:
                file.write(pack(case_fields(case)))
        except InputError as error:
            logger.warning("this case will not resume after a crash: %s", error)

    def amend(self, case: OpenCase) -> None:
        """Keep a change that is no sign of the same patient."""
        idle_s = self.idle_s()
        self.keep(case)
        self.note_activity(ago_s=idle_s)

    def note_activity(self, *, ago_s: float = 0.0) -> None:
        active_s = time.time() - ago_s
        try:
            if self._lock is not None:
                os.utime(self._path, (active_s, active_s))
        except OSError:
            pass  # The case was never kept, which has been logged.

    def forget(self) -> None:
        if self._lock is None:
            return
        try:
            self._path.unlink(missing_ok=True)
            os.fsync(self._lock)  # Or a power cut could bring the file back.
        except OSError as error:
            logger.error("the closed case is still on the disk: %s", error)
