"""Follows the instrument for the guide, keeping its slow searches off the guide's thread."""

from collections.abc import Callable

from pydantic import Field

from appliance.guidance.instrument.finder import DIAMETER_RANGE_MM
from appliance.guidance.instrument.report import InstrumentReport
from appliance.guidance.instrument.tracker import InstrumentTracker
from calibration.probe import Motor, Table
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume


class InstrumentSettings(Table):
    diameter_mm: float = Field(ge=DIAMETER_RANGE_MM[0], le=DIAMETER_RANGE_MM[1])
    margin_mm: float = Field(default=5.0, ge=0, le=50)
    """The warning is on when the tip is this near the tumour."""


class InstrumentWatch:
    def __init__(self, settings: InstrumentSettings, motor: Motor | None) -> None:
        self.settings, self._motor = settings, motor
        self._tracker = self._new_tracker()
        self._awaited: InstrumentTracker | None = None

    def release(self) -> None:
        self._tracker, self._awaited = self._new_tracker(), None

    def report(self, now_s: float) -> InstrumentReport:
        return self._tracker.report(now_s)

    def offer_slice(self, one: Slice) -> None:
        self._tracker.offer_slice(one)

    def offer_volume(self, volume: Volume, now_s: float) -> None:
        self._tracker.offer_volume(volume, now_s)

    def offer_sweep(self, sweep: Sweep, now_s: float) -> None:
        if self.report(now_s).found:
            self._tracker.follow_sweep(sweep)

    def next_search(self, sweep: Sweep, now_s: float) -> Callable[[], InstrumentTracker] | None:
        if self.report(now_s).found:
            return None
        tracker = self._awaited = self._new_tracker()

        def search() -> InstrumentTracker:
            tracker.offer_sweep(sweep)
            return tracker

        return search

    def apply(self, tracker: InstrumentTracker) -> None:
        if tracker is self._awaited:
            self._tracker = tracker

    def _new_tracker(self) -> InstrumentTracker:
        return InstrumentTracker(self.settings.diameter_mm, self._motor)
