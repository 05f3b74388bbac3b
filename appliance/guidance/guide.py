"""The one object that decides what may be shown. Time is passed in; calls come from one thread."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from appliance.guidance.contact import Contact
from appliance.guidance.instrument.tracker import InstrumentTracker
from appliance.guidance.instrument_watch import InstrumentSettings, InstrumentWatch
from appliance.guidance.kidney.auto import NO_CLICKS
from appliance.guidance.kidney.follower import BLIND, Estimate
from appliance.guidance.kidney.lock import Finding, Lock
from appliance.guidance.kidney.methods import AUTO, check_method
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.trust import MAX_BOUND_MM
from appliance.guidance.report import OUT_OF_DATE, Guidance, State
from appliance.guidance.states import TRANSITIONS, Event
from calibration.arrays import Points
from calibration.pose import Pose
from calibration.probe import Motor
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

__all__ = ["Guide", "InstrumentSettings", "Search"]

LONGEST_HOLD_S = 30.0
LONGEST_IDLE_S = 15 * 60.0
"""After this long without tracking, the patient on the table may be another."""
NO_CASE = "no case is open"
NO_PICTURES = "no pictures have come from the scanner yet"
LOOKING = "looking for the kidney"
COMMANDS = {"hold": Event.HOLD, "resume": Event.RESUME, "reacquire": Event.REACQUIRE}


class Findings(NamedTuple):
    kidney: Finding | None
    instrument: InstrumentTracker | None


Search: TypeAlias = Callable[[], Findings]


class Guide:
    def __init__(
        self,
        motor: Motor | None,
        *,
        method: str = AUTO,
        instrument: InstrumentSettings | None = None,
    ) -> None:
        self._method = check_method(method)
        self._state, self._reason = State.WAITING, NO_CASE
        self._contact = Contact()
        self._input_fault: str | None = None
        self._lock: Lock | None = None
        self._shown: Estimate | None = None
        self._shown_structures: dict[str, Surface] = {}
        self._watch = InstrumentWatch(instrument, motor) if instrument else None
        self._confirmed = self._searching = False
        self.tracked_s = self._held_s = 0.0

    def open_case(self, plan: Plan, now_s: float) -> None:
        self._lock = Lock(KidneyModel.of(plan), self._method)
        self._confirmed, self.tracked_s = True, now_s
        self._happen(Event.CASE_CHANGED, NO_PICTURES)

    def idle_since(self, tracked_s: float, now_s: float) -> None:
        """Take over another guide's `tracked_s`, so that replacing it confirms no case."""
        self.tracked_s = tracked_s
        self._age(now_s)

    def close_case(self, now_s: float) -> None:
        self._lock = None
        self._happen(Event.CASE_CHANGED, NO_CASE)

    def offer_slice(self, one: Slice, now_s: float) -> None:
        if not self._usable(self._contact.fault(one.echoes), now_s) or self._contact.repeating:
            return
        if lock := self._confirmed_lock:
            self._show(lock.offer_slice(one), now_s)
        if self._watch:
            self._watch.offer_slice(one)

    def offer_sweep(self, sweep: Sweep, now_s: float, *, whole: bool = False) -> Search | None:
        """Take a finished sweep; `whole` if its slices were not offered one by one.

        A search that is returned may run on any thread. Pass its result to `apply_search`.
        """
        if not self._usable(
            self._contact.fault(sweep.echoes) if whole else self._input_fault, now_s
        ):
            return None
        lock, watch = self._confirmed_lock, self._watch
        if lock:
            self._show(lock.offer_sweep(sweep, whole=whole), now_s)
        if watch:
            watch.offer_sweep(sweep, now_s)
        if self._searching:
            return None
        kidney = lock.next_search(sweep, whole=whole) if lock else None
        instrument = watch.next_search(sweep, now_s) if watch else None
        self._searching = bool(kidney or instrument)
        if not self._searching:
            return None
        return lambda: Findings(kidney() if kidney else None, instrument() if instrument else None)

    def offer_volume(self, volume: Volume, now_s: float) -> None:
        """Take a Cartesian volume, in which only the instrument is sought."""
        if self._usable(self._contact.fault(volume.voxels), now_s) and self._watch:
            self._watch.offer_volume(volume, now_s)

    def apply_search(self, findings: Findings, now_s: float) -> None:
        self._searching = False
        if self._lock and findings.kidney:
            self._show(self._lock.apply(findings.kidney), now_s)
        if self._watch and findings.instrument:
            self._watch.apply(findings.instrument)

    def scanner_lost(self, reason: str, now_s: float) -> None:
        """The scanner is silent or closed, or the tracker no longer sees the probe."""
        for holder in (self._lock, self._watch):
            if holder:
                holder.release()
        self._input_fault = reason
        self._happen(Event.INPUT_LOST, reason)

    def command(self, name: str, now_s: float) -> str | None:
        """Carry out an operator's command, or say why not."""
        self._age(now_s)
        if name not in COMMANDS:
            return f"there is no command {name!r}; use {', '.join(COMMANDS)}"
        if self._lock is None:
            return NO_CASE
        event = COMMANDS[name]
        if event is Event.REACQUIRE:
            self._lock.release()
            self._lock.set_clicks(NO_CLICKS)
            self._confirmed, self.tracked_s = True, now_s
        if event is Event.REACQUIRE and (self._input_fault or self._state is State.WAITING):
            return None
        if not self._happen(event, "held by the operator" if event is Event.HOLD else LOOKING):
            return f"cannot {name} while {self._state.value}"
        self._held_s = now_s
        return None

    def set_method(self, name: str, now_s: float) -> None:
        """Choose how the kidney is found, and find it afresh."""
        self._method = check_method(name)
        if self._lock and self._lock.method != name:
            self._lock.method = name
            self._lock.release()
            self._happen(Event.REACQUIRE, self._input_fault or LOOKING)

    def set_clicks(self, points_reference_mm: Points, now_s: float) -> None:
        if self._lock:
            self._show(self._lock.set_clicks(points_reference_mm), now_s)

    def report(self, now_s: float) -> Guidance:
        self._age(now_s)
        lock, watch, shown = self._lock, self._watch, self._shown
        report = Guidance(
            self._state,
            self._reason,
            structures_ct=lock.structures_ct if lock else {},
            instrument=watch.report(now_s) if watch else None,
            instrument_margin_mm=watch.settings.margin_mm if watch else 0.0,
        )
        if shown is None or lock is None:
            return report
        held = self._state is State.HELD
        expires_s = self._held_s + LONGEST_HOLD_S if held else shown.expires_s
        return replace(
            report,
            error_bound_mm=None if held else shown.error_bound_mm,
            ct_to_reference=Pose(
                shown.ct_to_reference, "Ct", "Reference", shown.newest.time_s, expires_s
            ),
            timestamp_s=shown.newest.timestamp_s,
            structures_ct=self._shown_structures,
            support=None if held else lock.support,
        ).at(now_s)

    @property
    def _confirmed_lock(self) -> Lock | None:
        return self._lock if self._confirmed else None

    def _happen(self, event: Event, reason: str) -> bool:
        """Follow the table; False if this state ignores the event."""
        following = TRANSITIONS[self._state].get(event)
        if following is None:
            return False
        self._state, self._reason = following, reason
        if following not in (State.TRACKING, State.HELD):
            self._shown = None
        return True

    def _usable(self, fault: str | None, now_s: float) -> bool:
        """Note that a picture came, with or without a fault."""
        self._age(now_s)
        if self._confirmed_lock:
            self._happen(Event.PICTURES, LOOKING)
        if fault:
            self.scanner_lost(fault, now_s)
        elif self._input_fault:
            self._input_fault = None
            self._happen(Event.POSE_LOST, LOOKING)
        return not fault

    def _show(self, news: Estimate | str | None, now_s: float) -> None:
        """Act on a new pose, or on the reason that there is none."""
        if news is None or self._lock is None:
            return
        if isinstance(news, str):
            # Seeing nothing is what a hold is for; seeing something else ends it.
            if news != BLIND and self._happen(Event.HOLD_BROKEN, news):
                return
            if not self._happen(Event.POSE_LOST, news) and self._state is State.SEARCHING:
                self._reason = news
        elif self._state is State.HELD and self._shown:
            poses = news.ct_to_reference, self._shown.ct_to_reference
            if self._lock.model.separation_mm(*poses) >= MAX_BOUND_MM:
                self._happen(Event.HOLD_BROKEN, "the kidney has moved from where it was held")
        elif now_s <= news.expires_s and self._happen(Event.POSE_FOUND, self._lock.reason):
            self._shown, self.tracked_s = news, now_s
            self._shown_structures = self._lock.structures_ct

    def _age(self, now_s: float) -> None:
        if self._state is State.HELD:
            if now_s > self._held_s + LONGEST_HOLD_S:
                self._happen(Event.HOLD_BROKEN, f"a hold lasts only {LONGEST_HOLD_S:.0f} s")
        elif self._shown and now_s > self._shown.expires_s:
            self._happen(Event.POSE_LOST, OUT_OF_DATE)
        if self._lock and self._confirmed and now_s > self.tracked_s + LONGEST_IDLE_S:
            self._confirmed = False
            self._lock.release()
            reason = "nothing was tracked for 15 minutes; check the patient, then send reacquire"
            if not self._happen(Event.IDLE, reason):
                self._reason = reason
