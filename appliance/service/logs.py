"""A log fit for the journal, which many can read: it never holds a patient's name."""

import logging
import os
import traceback

TRUSTED_LOGGERS = ("appliance.", "drivers.console", "drivers.scanner", "drivers.tracker")
"""Any other may quote a file's name or a DICOM value."""
SYSLOG_LEVELS = {"CRITICAL": 2, "ERROR": 3, "WARNING": 4}
SYSLOG_INFO = 6


class PrivateFormatter(logging.Formatter):
    """No time is written, as the journal adds its own."""

    def __init__(self, *, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        if record.name.startswith(TRUSTED_LOGGERS):
            text = super().format(record)
        else:
            text = f"{record.name} reported something at {record.filename}:{record.lineno}"
            if record.exc_info and (error := record.exc_info[1]):
                text += (
                    f"\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"
                )
        level = SYSLOG_LEVELS.get(record.levelname, SYSLOG_INFO)
        prefix = f"<{level}>" if self._journal else f"{record.levelname} "
        return "\n".join(prefix + line for line in text.splitlines())


def start_logging() -> None:
    # A descriptor of its own, as stderr is muted while ITK reads a plan.
    handler = logging.StreamHandler(os.fdopen(os.dup(2), "w", errors="backslashreplace"))
    handler.setFormatter(PrivateFormatter(journal="JOURNAL_STREAM" in os.environ))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for ours in ("appliance", "drivers"):
        logging.getLogger(ours).setLevel(logging.INFO)
    logging.captureWarnings(True)
