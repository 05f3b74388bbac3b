"""A call into the guide as data, so that it can be queued, shed, recorded and replayed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from appliance.guidance.guide import Guide
from appliance.guidance.report import Guidance

TICK = "report"
"""Only lets time pass."""


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    """One of the guide's methods."""
    subject: Any = None
    """Its one argument before the time, if it has one."""
    options: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Step:
    """A call that has been made, and what came of it."""

    call: Call
    now_s: float
    answer: Any
    guidance: Guidance


def take_step(guide: Guide, call: Call, now_s: float) -> Step:
    answer = None
    if call.name != TICK:
        answer = getattr(guide, call.name)(call.subject, now_s, **call.options)
    return Step(call, now_s, answer, guide.report(now_s))
