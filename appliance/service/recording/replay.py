"""Makes a recording's calls again, into a new guide, and says what each sweep led to."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from appliance.guidance.guide import Guide, Search
from appliance.guidance.report import Guidance, State
from appliance.service.calls import Step, take_step
from appliance.service.recording.encoding import Fields, result_fields
from appliance.service.recording.reader import RecordedStep, Recording
from drivers.imaging.sweep import Sweep

SAME_POSE = 1e-3
"""In millimetres, and for the rotation's terms. Another processor rounds differently."""
MOST_UNSETTLED = 32


@dataclass(eq=False)
class Outcome:
    """The last pose shown for a sweep, or after a search that it began; else why not."""

    sweep: Sweep
    guidance: Guidance
    method: str
    seconds: float = 0.0
    offered: bool = False
    settled: bool = False


class Replay:
    def __init__(self, recording: Recording) -> None:
        self.steps = self.differing_steps = 0
        self._recording, self._method = recording, recording.case.method
        self._guide = self._new_guide()
        self._latest = self._tracked = Guidance(State.WAITING, "")
        self._outcomes: deque[Outcome] = deque()
        self._searches: deque[tuple[Search, Outcome | None]] = deque()
        self._seconds = 0.0

    def outcomes(self) -> Iterator[Outcome]:
        """One for each recorded sweep, in order."""
        waiting = self._outcomes
        for entry in self._recording.entries():
            if isinstance(entry, Sweep):
                waiting.append(Outcome(entry, self._latest, self._method))
            elif isinstance(entry, RecordedStep):
                self._repeat(entry)
            while waiting and (waiting[0].settled or len(waiting) > MOST_UNSETTLED):
                yield waiting.popleft()
        yield from waiting

    def _new_guide(self) -> Guide:
        recording = self._recording
        return Guide(recording.probe.motor, method=self._method, instrument=recording.instrument)

    def _repeat(self, recorded: RecordedStep) -> None:
        call, outcome, start_s = recorded.call, None, perf_counter()
        if call.name == "open_case":  # Again, if guidance failed and started afresh.
            self._guide = self._new_guide()
            while self._searches:
                self._settle(self._searches.pop()[1])
        elif call.name == "set_method":
            self._method = call.subject
        elif call.name == "apply_search":
            if not self._searches:
                self.differing_steps += 1
                return
            search, outcome = self._searches.popleft()
            call = replace(call, subject=search())
        step = take_step(self._guide, call, recorded.now_s)
        self._latest = step.guidance
        if step.guidance.state is State.TRACKING:
            self._tracked = step.guidance
        self._seconds += perf_counter() - start_s
        self.steps += 1
        self.differing_steps += not _agrees(step.guidance, recorded.result)
        self._settle(self._offered(step) if call.name == "offer_sweep" else outcome)

    def _offered(self, step: Step) -> Outcome | None:
        """The sweep's outcome, unless that must wait for a search."""
        outcome = next((one for one in self._outcomes if one.sweep is step.call.subject), None)
        for earlier in self._outcomes if outcome else ():
            if earlier is outcome:
                break
            earlier.settled |= not earlier.offered  # It was shed.
        if outcome:
            outcome.offered, outcome.guidance = True, step.guidance
        if step.answer is None:
            return outcome
        self._searches.append((step.answer, outcome))
        return None

    def _settle(self, outcome: Outcome | None) -> None:
        if outcome:
            # The kidney is often out of view just where a sweep ends.
            pose = self._tracked.ct_to_reference
            shown = pose is not None and pose.time_s >= outcome.sweep.times_s.min()
            outcome.guidance = self._tracked if shown else self._latest
            outcome.method, outcome.settled = self._method, True
            outcome.seconds, self._seconds = self._seconds, 0.0


def _agrees(guidance: Guidance, recorded: Fields) -> bool:
    again, before = _figures(result_fields(guidance)), _figures(recorded)
    if guidance.state != recorded.get("state") or len(again) != len(before):
        return False
    return np.allclose(again, before, rtol=0, atol=SAME_POSE)


def _figures(result: Fields) -> list[float]:
    tip_mm = (result.get("instrument") or {}).get("tip_mm")
    return [*np.ravel(result.get("ct_to_reference") or []), *(tip_mm or [])]
