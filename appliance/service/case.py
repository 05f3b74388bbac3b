"""One patient's time on the table, and what a report needs to know of it."""

import secrets
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from appliance.guidance.report import Guidance, State
from drivers.imaging.plan import Plan, Side

BOUND_PERIOD_S = 1.0
MAX_BOUNDS = 86_400
MAX_ACTIONS = 1000


@dataclass(frozen=True, eq=False)
class OpenCase:
    id: str
    """Made from the time and chance, never from a file's or a patient's name."""
    plan: Plan
    method: str
    opened: datetime
    recording: Path | None = None

    @property
    def side(self) -> Side:
        return self.plan.side

    @classmethod
    def new(cls, plan: Plan, method: str) -> "OpenCase":
        opened = datetime.now(UTC)
        return cls(f"{opened:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}", plan, method, opened)


@dataclass(frozen=True)
class Action:
    time: datetime
    name: str
    """Such as `hold`, `3 clicks` or `method auto`."""
    refusal: str | None = None


@dataclass(frozen=True)
class CaseSummary:
    id: str
    side: Side
    method: str
    opened: datetime
    resumed: datetime | None
    """When a crash was last recovered from. The figures and actions start there."""
    closed: datetime
    seconds_in_state: dict[str, float]
    bounds_mm: tuple[tuple[float, float], ...]
    """Seconds since opening and the error bound, once a second while tracking."""
    actions: tuple[Action, ...]
    least_tumour_distance_mm: float | None
    recordings: tuple[Path, ...]
    """Each crash starts another."""
    recording_fault: str | None
    """Why recording stopped before the case did."""

    @property
    def recording(self) -> Path | None:
        return self.recordings[-1] if self.recordings else None


class Diary:
    """Keeps account of a case in bounded memory."""

    def __init__(self, case: OpenCase, now_s: float, *, resumed: bool) -> None:
        self._resumed = datetime.now(UTC) if resumed else None
        self._opened_s = now_s - (datetime.now(UTC) - case.opened).total_seconds()
        self._state, self._noted_s = State.WAITING, now_s
        self._seconds_in_state = dict.fromkeys((state.value for state in State), 0.0)
        self._bounds_mm: deque[tuple[float, float]] = deque(maxlen=MAX_BOUNDS)
        self._actions: deque[Action] = deque(maxlen=MAX_ACTIONS)
        self._least_distance_mm: float | None = None

    def note(self, guidance: Guidance, now_s: float) -> None:
        self._seconds_in_state[self._state.value] += now_s - self._noted_s
        self._state, self._noted_s = guidance.state, now_s
        elapsed_s = now_s - self._opened_s
        due = not self._bounds_mm or elapsed_s >= self._bounds_mm[-1][0] + BOUND_PERIOD_S
        if due and guidance.error_bound_mm is not None:
            self._bounds_mm.append((elapsed_s, guidance.error_bound_mm))
        instrument = guidance.summary()["instrument"]
        if isinstance(instrument, dict) and (distance_mm := instrument["distance_mm"]) is not None:
            least_mm = self._least_distance_mm
            self._least_distance_mm = (
                distance_mm if least_mm is None else min(least_mm, distance_mm)
            )

    def note_action(self, name: str, refusal: str | None = None) -> None:
        self._actions.append(Action(datetime.now(UTC), name, refusal))

    def summary(
        self, case: OpenCase, recordings: tuple[Path, ...], recording_fault: str | None
    ) -> CaseSummary:
        return CaseSummary(
            case.id,
            case.side,
            case.method,
            case.opened,
            self._resumed,
            datetime.now(UTC),
            dict(self._seconds_in_state),
            tuple(self._bounds_mm),
            tuple(self._actions),
            self._least_distance_mm,
            recordings,
            recording_fault,
        )
