"""A Kalman filter for the kidney's shift from the pose in which it was found.

Slices are matched against a keyframe that was itself taken while the patient breathed. Its own
motion is known well where it crossed the kidney and badly at its ends, so the filter estimates
that too, and the bound stays honest where only the surrounding tissue is in the slice.
"""

import numpy as np
from scipy.linalg import expm

from appliance.guidance.kidney.breath import SHORTEST_INTERVAL_S, paced
from appliance.guidance.kidney.keyframe import Match
from appliance.guidance.kidney.refine import Alignment
from calibration.arrays import Floats, Points

SPEED_PER_S = 1.1
"""The deviation of the kidney's speed, in deviations of its place a second."""
SPEED_RATE_PER_S = 2.6
"""How quickly that speed changes: it follows a Matern process of order 3/2."""
RESTING_MM_S = 4.0
MATCH_FLOOR_MM = 0.5
"""Tissue does not move as one body, so no match is better than this."""
_DYNAMICS = np.array([[0, 1, 0], [0, 0, 1], [0, -(SPEED_RATE_PER_S**2), -2 * SPEED_RATE_PER_S]])
_JOLT = np.diag([0, 0, 4 * SPEED_RATE_PER_S**3 * SPEED_PER_S**2])


class Track:
    """Its state is the shift, the speed, the acceleration, then the keyframe's modes."""

    def __init__(self, alignment: Alignment, motion_covariance: Floats, spread_mm: Floats) -> None:
        """Start at the keyframe's newest slice."""
        sweep, self._modes_mm = alignment.picture.sweep, alignment.motion.modes_mm
        self._spread_mm2 = spread_mm @ spread_mm.T
        times_s = paced(sweep.times_s)
        latest = np.argsort(times_s)[-5:]
        powers = np.vander(times_s[latest] - times_s.max(), 3, increasing=True) / [1, 1, 2]
        derivatives = np.linalg.pinv(powers)
        count = len(motion_covariance)
        from_modes = np.einsum("ds,sam->dam", derivatives, self._modes_mm[latest]).reshape(9, count)
        from_modes = np.concatenate([from_modes, np.eye(count)])
        self._state = np.append(derivatives @ alignment.shifts_mm[latest], np.zeros(count))
        self._covariance = from_modes @ motion_covariance @ from_modes.T
        self._time_s = sweep.newest.time_s

    @property
    def shift_mm(self) -> Points:
        return self._state[:3].copy()

    def expected_match_mm(self, keyframe_slice: int) -> Points:
        return self._observation(keyframe_slice) @ self._state

    def uncertainty_mm(self, after_s: Floats) -> Floats:
        """The root-mean-square error of the present shift, if it is still shown `after_s` on."""
        ahead = np.column_stack([np.ones(len(after_s)), after_s, after_s**2 / 2])
        moved_mm = ahead[:, 1:] @ self._state[3:9].reshape(2, 3)
        unforeseen_mm2 = np.trace(self._spread_mm2) * _JOLT[2, 2] * after_s**5 / 20
        summed = np.trace(self._covariance[:9, :9].reshape(3, 3, 3, 3), axis1=1, axis2=3)
        known_mm2 = np.sum(ahead @ summed * ahead, axis=1)
        # What is known to have moved is a bias, and needs no safety factor of two.
        return np.asarray(np.sqrt(known_mm2 + unforeseen_mm2 + np.sum(moved_mm**2, axis=1) / 4))

    def advance(self, time_s: float, slices: int) -> None:
        interval_s = min(max(time_s - self._time_s, slices * SHORTEST_INTERVAL_S), 2.0)
        self._time_s = time_s
        # Van Loan's method gives the step and its noise from one exponential.
        both = expm(np.block([[-_DYNAMICS, _JOLT], [0 * _JOLT, _DYNAMICS.T]]) * interval_s)
        step = np.eye(len(self._state))
        step[:9, :9] = np.kron(both[3:, 3:].T, np.eye(3))
        self._state = step @ self._state
        self._covariance = step @ self._covariance @ step.T
        self._covariance[:9, :9] += np.kron(both[3:, 3:].T @ both[:3, 3:], self._spread_mm2)

    def correct(self, match: Match) -> None:
        noise = np.linalg.inv(match.information + 1e-4 * np.eye(3)) + MATCH_FLOOR_MM**2 * np.eye(3)
        self._observe(self._observation(match.keyframe_slice), match.shift_mm, noise)

    def rest(self) -> None:
        """Take it that the kidney is not moving."""
        speed = np.eye(3, len(self._state), 3)
        self._observe(speed, np.zeros(3), RESTING_MM_S**2 * np.eye(3))

    def _observe(self, observation: Floats, value: Floats, noise: Floats) -> None:
        shared = observation @ self._covariance
        gain = np.linalg.solve(shared @ observation.T + noise, shared).T
        self._state = self._state + gain @ (value - observation @ self._state)
        covariance = self._covariance - gain @ shared
        self._covariance = (covariance + covariance.T) / 2

    def _observation(self, keyframe_slice: int) -> Floats:
        """A match is the shift now, less what was not corrected of the keyframe's."""
        return np.column_stack([np.eye(3), np.zeros((3, 6)), -self._modes_mm[keyframe_slice]])
