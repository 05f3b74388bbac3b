"""Notices a hand-held probe that turns, or slides faster than a breath. The track does neither."""

import numpy as np

from appliance.guidance.kidney.keyframe import Match
from calibration.arrays import Points

PACE = 0.4
FADE_MM = 0.06
"""For each slice: some slices hardly show a turn that is still there."""
NOISE_MM = 0.8
NOISE_RAD = 0.015
SLIP_TO_BOUND = 2.8
"""A slip reads low once it nears the size of the tissue's blotches."""


class Slip:
    def __init__(self, targets_mm: list[Points]) -> None:
        self._targets_mm = targets_mm
        self._lag_and_turn = np.zeros((2, 3))
        self.bound_mm = 0.0

    def note(self, match: Match, tracked_mm: Points) -> None:
        sure_part = np.linalg.solve(match.information + np.eye(3), match.information)
        latest = np.stack([sure_part @ (match.shift_mm - tracked_mm), match.turn_rad])
        self._lag_and_turn += PACE * (latest - self._lag_and_turn)
        lag_mm, turn_rad = self._lag_and_turn
        slip_mm = max(
            np.linalg.norm(lag_mm + np.cross(turn_rad, points - match.centre_mm), axis=1).mean()
            for points in self._targets_mm
        )
        lever_mm = np.linalg.norm(self._targets_mm[0].mean(axis=0) - match.centre_mm)
        noise_mm = NOISE_MM + NOISE_RAD * lever_mm
        fading_mm = max(self.bound_mm - FADE_MM, 0.0)
        self.bound_mm = max(SLIP_TO_BOUND * float(slip_mm - noise_mm), fading_mm)
