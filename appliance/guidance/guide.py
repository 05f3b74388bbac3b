"""The one object that decides what may be shown. Time is passed in; calls come from one thread."""

from collections.abc import Callable
from typing import TypeAlias

from appliance.guidance.contact import Contact
from appliance.guidance.kidney.auto import NO_CLICKS
from appliance.guidance.kidney.follower import Estimate
from appliance.guidance.kidney.lock import Finding, Lock
from appliance.guidance.kidney.methods import AUTO, check_method
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.trust import MAX_BOUND_MM
from appliance.guidance.kidney.warm_up import warm_up
from appliance.guidance.report import Guidance, State
from appliance.guidance.states import TRANSITIONS, Event
from calibration.arrays import Points
from calibration.pose import Pose
from calibration.probe import Motor
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep

__all__ = ["Guide", "Search", "warm_up"]

Search: TypeAlias = Callable[[], Finding]
LONGEST_HOLD_S = 30.0
LONGEST_IDLE_S = 15 * 60.0
"""After this long without tracking, the patient on the table may be another."""
NO_CASE = "no case is open"
NO_PICTURES = "no pictures have come from the scanner yet"
LOOKING = "looking for the kidney"
COMMANDS = {"hold": Event.HOLD, "resume": Event.RESUME, "reacquire": Event.REACQUIRE}


class Guide:
    def __init__(self, motor: Motor | None, *, method: str = AUTO) -> None:
        self._method = check_method(method)
        self._state, self._reason = State.WAITING, NO_CASE
        self._contact = Contact()
        self._input_fault: str | None = None
        self._lock: Lock | None = None
        self._shown: Estimate | None = None
        self._confirmed = False
        self._tracked_s = self._held_s = 0.0

    def open_case(self, plan: Plan, now_s: float) -> None:
        self._lock = Lock(KidneyModel.of(plan), self._method)
        self._confirmed, self._tracked_s = True, now_s
        self._happen(Event.CASE_CHANGED, NO_PICTURES)

    def close_case(self, now_s: float) -> None:
        self._lock = None
        self._happen(Event.CASE_CHANGED, NO_CASE)

    def offer_slice(self, one: Slice, now_s: float) -> None:
        lock = self._take_picture(self._contact.fault(one.echoes), now_s)
        if lock and not self._contact.repeating:
            self._show(lock.offer_slice(one), now_s)

    def offer_sweep(self, sweep: Sweep, now_s: float, *, whole: bool = False) -> Search | None:
        """Take a finished sweep; `whole` if its slices were not offered one by one.

        A search that is returned may run on any thread. Pass its result to `apply_search`.
        """
        fault = self._contact.fault(sweep.echoes) if whole else self._input_fault
        lock = self._take_picture(fault, now_s)
        if lock is None:
            return None
        self._show(lock.offer_sweep(sweep, whole=whole), now_s)
        return lock.next_search(sweep, whole=whole)

    def apply_search(self, finding: Finding, now_s: float) -> None:
        if self._lock:
            self._show(self._lock.apply(finding), now_s)

    def scanner_lost(self, reason: str, now_s: float) -> None:
        """The scanner is silent or closed, or the tracker no longer sees the probe."""
        if self._lock:
            self._lock.release()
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
            self._confirmed, self._tracked_s = True, now_s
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
        structures, shown = self._lock.structures_ct if self._lock else {}, self._shown
        if shown is None:
            return Guidance(self._state, self._reason, structures_ct=structures)
        held = self._state is State.HELD
        expires_s = self._held_s + LONGEST_HOLD_S if held else shown.expires_s
        return Guidance(
            self._state,
            self._reason,
            error_bound_mm=None if held else shown.error_bound_mm,
            ct_to_reference=Pose(
                shown.ct_to_reference, "Ct", "Reference", shown.newest.time_s, expires_s
            ),
            timestamp_s=shown.newest.timestamp_s,
            structures_ct=structures,
            support=None if held or not self._lock else self._lock.support,
        ).at(now_s)

    def _happen(self, event: Event, reason: str) -> bool:
        """Follow the table; False if this state ignores the event."""
        following = TRANSITIONS[self._state].get(event)
        if following is None:
            return False
        self._state, self._reason = following, reason
        if following not in (State.TRACKING, State.HELD):
            self._shown = None
        return True

    def _take_picture(self, fault: str | None, now_s: float) -> Lock | None:
        """The open case's lock, if this picture is to be used."""
        self._age(now_s)
        if self._lock is None or not self._confirmed:
            return None
        self._happen(Event.PICTURES, LOOKING)
        if fault:
            self.scanner_lost(fault, now_s)
            return None
        if self._input_fault:
            self._input_fault = None
            self._happen(Event.POSE_LOST, LOOKING)
        return self._lock

    def _show(self, news: Estimate | str | None, now_s: float) -> None:
        """Act on a new pose, or on the reason that there is none."""
        if news is None or self._lock is None:
            return
        if isinstance(news, str):
            if not self._happen(Event.POSE_LOST, news) and self._state is State.SEARCHING:
                self._reason = news
        elif self._state is State.HELD and self._shown:
            poses = news.ct_to_reference, self._shown.ct_to_reference
            if self._lock.model.separation_mm(*poses) >= MAX_BOUND_MM:
                self._happen(Event.HOLD_BROKEN, "the kidney has moved from where it was held")
        elif now_s <= news.expires_s and self._happen(Event.POSE_FOUND, self._lock.reason):
            self._shown, self._tracked_s = news, now_s

    def _age(self, now_s: float) -> None:
        if self._state is State.HELD:
            if now_s > self._held_s + LONGEST_HOLD_S:
                self._happen(Event.HOLD_BROKEN, f"a hold lasts only {LONGEST_HOLD_S:.0f} s")
        elif self._shown and now_s > self._shown.expires_s:
            self._happen(Event.POSE_LOST, "the pose is out of date; waiting for new pictures")
        if self._lock and self._confirmed and now_s > self._tracked_s + LONGEST_IDLE_S:
            self._confirmed = False
            self._lock.release()
            reason = "nothing was tracked for 15 minutes; check the patient, then send reacquire"
            if not self._happen(Event.IDLE, reason):
                self._reason = reason
