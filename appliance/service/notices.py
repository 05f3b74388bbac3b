"""Recent faults in the input, kept long enough for the operator to read them."""

import logging

SHOWN_S = 5.0
MOST_SHOWN = 4

logger = logging.getLogger(__name__)


class Notices:
    def __init__(self) -> None:
        self._noted_s: dict[str, float] = {}

    def add(self, fault: str, now_s: float) -> None:
        current = self._current(now_s)
        # Once for a fault that goes on, and not at all in a storm of different ones.
        if fault not in current and len(current) < MOST_SHOWN:
            logger.warning("%s", fault)
        current[fault] = now_s
        if len(current) > MOST_SHOWN:
            del current[min(current, key=current.__getitem__)]
        self._noted_s = current

    def shown(self, now_s: float) -> list[str]:
        return list(self._current(now_s))

    def _current(self, now_s: float) -> dict[str, float]:
        return {fault: at_s for fault, at_s in self._noted_s.items() if at_s > now_s - SHOWN_S}


def with_alarms(reason: str, alarms: list[str]) -> str:
    """Consoles have only the reason in which to read of an alarm."""
    return "; ".join(dict.fromkeys(filter(None, [reason, *alarms])))


def without_alarms(reason: str, alarms: list[str]) -> str:
    """For those who give alarms a place of their own."""
    for alarm in reversed(alarms):
        reason = reason.removesuffix(alarm).removesuffix("; ")
    return reason
