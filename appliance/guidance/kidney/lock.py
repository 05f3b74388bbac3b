"""One case's hold on its kidney: when to search, and what to believe between searches."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from appliance.guidance.kidney.auto import follow
from appliance.guidance.kidney.click_list import ClickList
from appliance.guidance.kidney.follower import Estimate, Follower
from appliance.guidance.kidney.methods import AUTO, find_kidney, registration_of
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.trust import MAX_BOUND_MM, Verdict
from calibration.arrays import Floats, Points
from calibration.errors import InputError
from drivers.imaging.plan import Surface
from drivers.imaging.sweep import Slice, Sweep

MOST_BACKLOG_SLICES = 400
"""Slices that come during a search are kept, to bring its result up to the present."""
CATCH_UP_SLICES = 12
LONGEST_STRIDE = 4
STEADY_MM = 2.0
WHOLE_SWEEP_LIFE = 1.5
"""In sweep periods."""
UNSTEADY = "the kidney moves between sweeps; this scanner needs a breath-hold and a still probe"


@dataclass(frozen=True, eq=False)
class Finding:
    """What a search brings back."""

    ticket: object
    reason: str
    verdict: Verdict | None = None
    """Only if it is trusted."""
    follower: Follower | None = None


class Lock:
    """Its methods return a new estimate, the reason that there is none, or None for no news."""

    def __init__(self, model: KidneyModel, method: str) -> None:
        self.model, self.method = model, method
        self._shaped_by: Verdict | None = None
        self._structures_ct = model.plan.structures
        self._clicks = ClickList()
        self._shown_sweep: Sweep | None = None
        self._clicked_sweep: Sweep | None = None
        self._follower: Follower | None = None
        self._whole_verdict: Verdict | None = None
        self._ticket: object | None = None
        self._backlog: deque[Slice] = deque(maxlen=MOST_BACKLOG_SLICES)

    @property
    def reason(self) -> str:
        verdict = self._verdict
        return verdict.reason if verdict else ""

    @property
    def structures_ct(self) -> dict[str, Surface]:
        """The plan, with the latest deformation."""
        verdict = self._verdict
        if verdict and verdict is not self._shaped_by:
            self._shaped_by = verdict
            self._structures_ct = registration_of(verdict).structures_ct(self.model.plan)
        return self._structures_ct

    @property
    def support(self) -> Floats | None:
        verdict = self._verdict
        return verdict.support.at_vertices(self.model) if verdict else None

    @property
    def _verdict(self) -> Verdict | None:
        return self._follower.verdict if self._follower else self._whole_verdict

    def release(self) -> None:
        """Forget the pose, and any search that is still out."""
        self._follower = self._whole_verdict = self._ticket = None
        self._shown_sweep = self._clicked_sweep = None
        self._backlog.clear()

    def set_clicks(self, points_mm: Points) -> str | None:
        self._clicks.replace(points_mm)
        verdict = self._verdict
        doubt = self._clicks.measure(verdict.alignment) if verdict else None
        if doubt:
            self._follower = self._whole_verdict = None
        self._clicked_sweep = self._shown_sweep if len(self._clicks.unmeasured_mm) else None
        return doubt

    def offer_slice(self, one: Slice) -> Estimate | str | None:
        self._backlog.append(one)
        return self._follower.offer_slice(one) if self._follower else None

    def offer_sweep(self, sweep: Sweep, *, whole: bool) -> Estimate | str | None:
        self._shown_sweep = sweep
        if whole and self._whole_verdict:
            return self._steady(follow(Picture.of(sweep), self._whole_verdict))
        if self._follower and not self._follower.confirmed_by(sweep):
            self._follower = None
            return "the last sweep no longer fits the pose; looking for the kidney again"
        return None

    def next_search(self, sweep: Sweep, *, whole: bool) -> Callable[[], Finding] | None:
        if self._verdict:
            return None
        self._ticket = object()
        clicked, self._clicked_sweep = self._clicked_sweep, None
        if clicked and self._backlog and self._backlog[0].time_s <= clicked.newest.time_s:
            sweep = clicked
        ticket, model, method = self._ticket, self.model, self.method
        # A few clicks added to spent ones cannot make the ellipsoid that other methods start from.
        usable = method == AUTO or self._clicks.all_unmeasured
        clicks_mm = self._clicks.unmeasured_mm if usable else None

        def search() -> Finding:
            try:
                registration, verdict = find_kidney(
                    Picture.of(sweep), model, method=method, start=None, clicks=clicks_mm
                )
            except InputError as error:
                return Finding(ticket, str(error))
            if not registration.trusted:
                return Finding(ticket, registration.reason)
            return Finding(ticket, verdict.reason, verdict, None if whole else Follower(verdict))

        return search

    def apply(self, finding: Finding) -> Estimate | str | None:
        if finding.ticket is not self._ticket:
            return None
        if finding.verdict is None:
            return finding.reason
        if doubt := self._clicks.measure(finding.verdict.alignment):
            return doubt
        self._clicked_sweep = None
        if finding.follower is None:
            self._whole_verdict = finding.verdict
            return "found the kidney; waiting for the next sweep to agree"
        self._follower, sweep = finding.follower, finding.verdict.alignment.picture.sweep
        news = self._follower.estimate()
        missed = [one for one in self._backlog if one.time_s >= sweep.newest.time_s]
        missed = [one for one in missed if one not in sweep.slices]
        stride = min(1 + len(missed) // CATCH_UP_SLICES, LONGEST_STRIDE)
        for one in missed[::-stride][::-1]:
            news = self._follower.offer_slice(one)
        return news

    def _steady(self, verdict: Verdict | None) -> Estimate | str:
        """A whole sweep has no slice times, so its pose is good only for a kidney at rest."""
        last, self._whole_verdict = self._whole_verdict, verdict
        if verdict is None or last is None:
            return "the last sweep no longer fits the pose; looking for the kidney again"
        now, sweep = verdict.alignment, verdict.alignment.picture.sweep
        moved_mm = self.model.separation_mm(now.ct_to_reference, last.alignment.ct_to_reference)
        if moved_mm > STEADY_MM or now.excursion_mm > 2 * STEADY_MM:
            return UNSTEADY
        life_s = max(WHOLE_SWEEP_LIFE * float(np.ptp(sweep.times_s)), 1.0)
        bound_mm = verdict.error_bound_mm or MAX_BOUND_MM
        return Estimate(now.ct_to_reference, bound_mm, sweep.newest, sweep.newest.time_s + life_s)
