"""Follows the instrument live. It does no I/O, and the time is passed in."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.finder import Finder
from appliance.guidance.instrument.report import InstrumentReport
from appliance.guidance.instrument.sighting import Sighting
from calibration.arrays import Floats, Points
from calibration.probe import Motor
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

_PAST_THE_TIP_MM = 7.0
"""The beam must be this far past the tip to show that the shaft ends there."""
_GLANCE_EVERY_SLICES = 3
_MOST_GLANCES = 5
_OLDEST_SLICE_S = 8.0


@dataclass
class _Pass:
    """The motor's present run from one side to the other."""

    volume_index: int
    first_angle_deg: float
    slices_past_the_tip: int = 0
    tip_seen: bool = False


class InstrumentTracker:
    """Offer it every slice as it comes and every sweep when complete, or else every volume.

    Offers come from one thread at a time; `report` may be called from any.
    """

    def __init__(self, diameter_mm: float, motor: Motor | None = None) -> None:
        self._finder, self._motor = Finder(diameter_mm), motor
        self._newest: dict[int, Slice] = {}
        self._pass: _Pass | None = None
        self._report = InstrumentReport()

    def report(self, now_s: float) -> InstrumentReport:
        return self._report.at(now_s)

    def offer_volume(self, volume: Volume, time_s: float) -> None:
        self._report = InstrumentReport(self._finder.find(volume), time_s)

    def offer_sweep(self, sweep: Sweep) -> None:
        """Searches all of it if the instrument is not where it was."""
        self._report = _dated(self._finder.find(sweep), sweep)

    def follow_sweep(self, sweep: Sweep) -> None:
        """Loses the instrument if it is not where it was."""
        self._report = _dated(self._finder.follow(sweep), sweep)

    def offer_slice(self, one: Slice) -> None:
        """Measures the tip as soon as the motor has passed it, rather than when the sweep ends."""
        if self._motor is None:
            return
        present = self._keep(one, self._motor)
        last = self._report.sighting
        if last is None or present.tip_seen or not _is_past(one, present, last.rod.tip_mm):
            return
        glances, due = divmod(present.slices_past_the_tip, _GLANCE_EVERY_SLICES)
        present.slices_past_the_tip += 1
        if due or glances >= _MOST_GLANCES or len(self._newest) < 2:
            return
        # The rest of the field is filled from the pass before, where the tip may have been.
        sweep = Sweep.of(self._newest.values(), self._motor)
        sighting = self._finder.glance(sweep)
        if sighting and _is_past(one, present, sighting.rod.tip_mm):
            self._report, present.tip_seen = _dated(sighting, sweep), True

    def _keep(self, one: Slice, motor: Motor) -> _Pass:
        if self._pass is None or self._pass.volume_index != one.volume_index:
            self._pass = _Pass(one.volume_index, one.motor_angle_deg)
        self._newest = {
            step: other
            for step, other in self._newest.items()
            if other.geometry == one.geometry and 0 <= one.time_s - other.time_s < _OLDEST_SLICE_S
        }
        # Angles are whole or half steps; a quarter keeps both clear of the rounding.
        self._newest[int(np.floor(one.motor_angle_deg / motor.step_deg + 0.25))] = one
        return self._pass


def _heights_mm(planes_to_reference: Floats, point_mm: Points) -> Floats:
    """How far a point lies off each slice, toward rising angles."""
    offsets_mm = point_mm - planes_to_reference[..., :3, 3]
    heights_mm: Floats = np.sum(offsets_mm * planes_to_reference[..., :3, 2], axis=-1)
    return heights_mm


def _is_past(one: Slice, present: _Pass, tip_mm: Points) -> bool:
    travel = np.sign(one.motor_angle_deg - present.first_angle_deg)
    return bool(-travel * _heights_mm(one.plane_to_reference, tip_mm) >= _PAST_THE_TIP_MM)


def _dated(sighting: Sighting | None, sweep: Sweep) -> InstrumentReport:
    """The tip is as old as the slice that passed through it."""
    if sighting is None:
        return InstrumentReport()
    nearest = np.abs(_heights_mm(sweep.planes_to_reference, sighting.rod.tip_mm)).argmin()
    return InstrumentReport(sighting, float(sweep.times_s[nearest]))
