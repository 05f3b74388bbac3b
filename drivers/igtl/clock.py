"""Puts a scanner's pictures on the appliance's clock."""

import statistics
from collections import deque
from dataclasses import replace

import numpy as np

from drivers.imaging.sweep import Sweep

MAX_BACKDATING_S = 1.0
MAX_OVERTAKEN = 3
"""After more slices with older stamps than this, it is the scanner's clock that went back."""
MAX_CATCH_UP_S = 0.05
MAX_SWEEP_S = 10.0
USUAL_SLICES_PER_S = 30.0


class SliceClock:
    """Dates a slice by its arrival or, when it was held up and came in a burst, by its stamp."""

    def __init__(self) -> None:
        self._previous: tuple[float, float, float] | None = None
        self._older_in_a_row = 0
        self.overtaken = False
        """Whether the last slice dated was older than one before it."""

    def time_s(self, stamp_s: float, arrival_s: float) -> float:
        time_s = arrival_s
        self.overtaken = False
        if self._previous:
            last_stamp_s, last_arrival_s, last_time_s = self._previous
            self._older_in_a_row = self._older_in_a_row + 1 if stamp_s < last_stamp_s else 0
            older_s = last_stamp_s - stamp_s
            if 0 < self._older_in_a_row <= MAX_OVERTAKEN and older_s < MAX_BACKDATING_S:
                self.overtaken = True
                return last_time_s - older_s
            # A steady stream catches up with its arrivals, so a slow scanner clock does no harm.
            catch_up_s = min(arrival_s - last_arrival_s, MAX_CATCH_UP_S)
            stamped_s = last_time_s + (stamp_s - last_stamp_s) + catch_up_s
            if stamp_s > last_stamp_s and stamped_s > arrival_s - MAX_BACKDATING_S:
                time_s = min(stamped_s, arrival_s)
        self._previous = stamp_s, arrival_s, time_s
        return time_s


def spaced_by_stamps(sweep: Sweep) -> Sweep:
    """Give a sweep that came all at once the duration that its stamps say it had."""
    newest = sweep.newest
    ages_s = newest.timestamp_s - np.array([one.timestamp_s for one in sweep.slices])
    steps_s = np.diff(ages_s) * (-1 if sweep.rising else 1)
    if (steps_s <= 0).any() or not 2 * np.ptp(sweep.times_s) < ages_s.max() <= MAX_SWEEP_S:
        return sweep
    slices = (
        replace(one, time_s=newest.time_s - float(age_s))
        for one, age_s in zip(sweep.slices, ages_s, strict=True)
    )
    return Sweep(tuple(slices), sweep.motor)


class SweepClock:
    """Learns how often a scanner sends whole sweeps."""

    def __init__(self) -> None:
        self._intervals_s: deque[float] = deque(maxlen=3)
        self._arrival_s: float | None = None

    def period_s(self, frames: int, arrival_s: float) -> float:
        """Note an arrival. A median, so that one pause does not lengthen the period."""
        if self._arrival_s is not None and arrival_s - self._arrival_s <= MAX_SWEEP_S:
            self._intervals_s.append(arrival_s - self._arrival_s)
        self._arrival_s = arrival_s
        return statistics.median_low(self._intervals_s or [frames / USUAL_SLICES_PER_S])
