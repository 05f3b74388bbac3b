"""Keeps a found kidney's pose up to date, slice by slice, and checks it on every sweep."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from appliance.guidance.kidney.auto import BREATH_COST, breathing, follow
from appliance.guidance.kidney.breath import Motion, breath_spread_mm
from appliance.guidance.kidney.keyframe import Keyframe
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.slip import Slip
from appliance.guidance.kidney.support import motion_covariance
from appliance.guidance.kidney.track import Track
from appliance.guidance.kidney.trust import FAINT_TIGHTNESS, MAX_BOUND_MM, Verdict
from calibration.arrays import Matrix, Points
from calibration.transforms import translation, unit
from drivers.imaging.sweep import Slice, Sweep

SHAKY_KEYFRAME_DOUBT = 2.0
"""A breath is hard to fit to a faint capsule, and hard to tell from a bend."""
KEYFRAME_DOUBT = 1.15
"""The fit of a breath is this much worse at the sweep's ends than its covariance says."""
RESTING_SLICES = 36
RESTING_MM = 1.0
FIT_NOISE_MM = 1.0
BLIND = "the kidney cannot be followed through this part of the sweep"
LEAST_LIKENESS = 0.25
LEAST_OF_USUAL_LIKENESS = 0.62
USUAL_SLICES = 20
MISMATCHES_TO_DOUBT = 2
MISMATCHES_TO_GIVE_UP = 20
HIDDEN_TO_GIVE_UP = 45
"""Longer than the ends of a sweep explain; another sweep may make a better keyframe."""
MATCHES_TO_SHOW = 3
TRACK_TO_BOUND = 2.0
DISPLAY_LAG_S = 0.1
"""Consoles get surfaces ten times a second, so the bound covers this much further motion."""
LIFETIMES_S = np.arange(DISPLAY_LAG_S, 0.95, 0.1)
REMEMBERED_SLICES = 1024
TRACK_ERROR_SHARE = 0.15
"""How much of a whole breath the track may be wrong by, when a sweep is fitted with its help."""
WIDEST_GAP_SLICES = 10
MOST_DRIFT_MM = 4.0
"""The track only shifts, so a kidney that has turned this far needs a new keyframe."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A pose that may be shown until `expires_s`."""

    ct_to_reference: Matrix
    error_bound_mm: float
    newest: Slice
    expires_s: float


def _name(one: Slice) -> object:
    """Tells slices apart even when a driver has given them new times."""
    return one.volume_index, one.motor_angle_deg, one.timestamp_s


class Follower:
    def __init__(self, verdict: Verdict) -> None:
        found = verdict.alignment
        keyed = found if found.moving else breathing(found)
        gain = keyed.score - found.score
        plain = not (found.moving or found.bent)
        self._found_still = plain and gain < np.dot(BREATH_COST, [1, found.score, 0])
        if self._found_still:
            # It may still have moved at the ends of the sweep, where it was not in view.
            keyed = found.with_breath()
        faint = verdict.support.tightness < FAINT_TIGHTNESS
        shaky = found.bent or (faint and not self._found_still)
        doubt = SHAKY_KEYFRAME_DOUBT if shaky else KEYFRAME_DOUBT
        spread_mm = breath_spread_mm(found.model, keyed.ct_to_reference)
        self.verdict = replace(verdict, alignment=keyed)
        self._keyed, self._correction_mm = keyed, keyed.separation_mm(found.placed)
        self._keyframe = Keyframe(keyed, unit(spread_mm.T).T)
        self._track = Track(keyed, doubt**2 * motion_covariance(keyed), spread_mm)
        self._motor = found.picture.sweep.motor
        self._last = found.picture.sweep.newest
        self._keyframe_slice = found.picture.sweep.slices.index(self._last)
        self._shifts_mm: deque[tuple[object, Points]] = deque(maxlen=REMEMBERED_SLICES)
        self._mismatches, self._matches = 0, MATCHES_TO_SHOW
        self._likenesses: deque[float] = deque(maxlen=USUAL_SLICES)
        self._slip = Slip([keyed.placed(points) for points in keyed.model.targets_mm])
        self._hidden_run = 0
        self._lately_mm: deque[Points] = deque(maxlen=len(found.picture.values) + RESTING_SLICES)

    @property
    def gave_up(self) -> bool:
        return self._mismatches >= MISMATCHES_TO_GIVE_UP or self._hidden_run >= HIDDEN_TO_GIVE_UP

    def offer_slice(self, one: Slice) -> Estimate | str:
        """The pose at this slice, or why there is none."""
        turn_deg = abs(one.motor_angle_deg - self._last.motor_angle_deg)
        steps = round(turn_deg / self._motor.step_deg) if self._motor else 1
        self._track.advance(one.time_s, max(steps, 1))
        if self._keyframe.fits(one):
            self._measure(one)
        else:
            self._mismatches, self._matches = MISMATCHES_TO_GIVE_UP, 0
        self._last = one
        self._shifts_mm.append((_name(one), self._track.shift_mm))
        estimate = self.estimate()
        self._hidden_run = self._hidden_run + 1 if isinstance(estimate, str) else 0
        return estimate

    def estimate(self) -> Estimate | str:
        if self._matches < MATCHES_TO_SHOW:
            return "the picture has changed; hold the probe still on the kidney"
        bounds_mm = np.hypot(
            # What the last sweep had to correct may be building up again.
            math.hypot(
                self.verdict.error_bound_mm or MAX_BOUND_MM,
                self._correction_mm,
                self._slip.bound_mm,
            ),
            TRACK_TO_BOUND * self._track.uncertainty_mm(LIFETIMES_S),
        )
        if self._mismatches or bounds_mm[0] > MAX_BOUND_MM:
            return BLIND
        return Estimate(
            translation(self._track.shift_mm) @ self.verdict.alignment.ct_to_reference,
            float(bounds_mm[0]),
            self._last,
            self._last.time_s + LIFETIMES_S[np.cumprod(bounds_mm <= MAX_BOUND_MM).sum() - 1],
        )

    def confirmed_by(self, sweep: Sweep) -> bool:
        """Fit the plan to a sweep corrected by the track, and take that pose if it agrees."""
        before, shifts_mm = self.verdict.alignment, dict(self._shifts_mm)
        known = [n for n, one in enumerate(sweep.slices) if _name(one) in shifts_mm]
        if self.gave_up or not known:
            return False
        known_mm = np.array([shifts_mm[_name(sweep.slices[n])] for n in known])
        numbers = np.arange(len(sweep.slices))
        widest_gap = np.diff([0, *known, len(numbers)]).max()
        spread_mm = breath_spread_mm(before.model, before.ct_to_reference)
        spread_mm *= TRACK_ERROR_SHARE if widest_gap <= WIDEST_GAP_SLICES else 1
        motion = replace(
            Motion.breathing(sweep.times_s, known[len(known) // 2], spread_mm),
            mean_mm=np.column_stack([np.interp(numbers, known, axis) for axis in known_mm.T]),
        )
        verdict = follow(Picture.of(sweep), self.verdict, motion)
        if verdict is None:
            return False
        self.verdict = verdict
        self._correction_mm = max(verdict.alignment.separation_mm(before.placed) - FIT_NOISE_MM, 0)
        return verdict.alignment.separation_mm(self._keyed.placed) <= MOST_DRIFT_MM

    def _measure(self, one: Slice) -> None:
        motor = self._motor
        turn_deg = one.motor_angle_deg - self._last.motor_angle_deg
        match = self._keyframe.match(
            one,
            self._track.expected_match_mm(self._keyframe_slice),
            travel_deg=np.sign(turn_deg) * motor.step_deg if motor and motor.continuous else 0.0,
        )
        if match is None:
            return
        usual = float(np.median(self._likenesses)) if self._likenesses else 0.0
        if match.likeness >= max(LEAST_LIKENESS, LEAST_OF_USUAL_LIKENESS * usual):
            self._keyframe_slice = match.keyframe_slice
            self._likenesses.append(match.likeness)
            self._track.correct(match)
            self._notice_rest()
            self._slip.note(match, self._track.expected_match_mm(match.keyframe_slice))
            self._mismatches, self._matches = 0, self._matches + 1
        else:
            self._mismatches += 1
            if self._mismatches >= MISMATCHES_TO_DOUBT:
                self._matches = 0

    def _notice_rest(self) -> None:
        """Slices that go on matching a still keyframe unshifted show that both are at rest.

        A breath in step with the motor repeats the keyframe's for one sweep, so that is too short.
        """
        self._lately_mm.append(self._track.expected_match_mm(self._keyframe_slice))
        if self._found_still and len(self._lately_mm) >= RESTING_SLICES:
            lately_mm = np.array(self._lately_mm)
            if np.linalg.norm(lately_mm - lately_mm.mean(axis=0), axis=1).max() < RESTING_MM:
                self._track.rest()
