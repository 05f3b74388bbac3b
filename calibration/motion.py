"""Poses between a tracker's samples."""

import math
from bisect import bisect_left
from collections import deque

import numpy as np
from scipy.spatial.transform import Rotation

from calibration.arrays import Floats, Matrix

MAX_LAG_S = 1.0
REMEMBERED_POSES = 1200
"""Longer than the slowest sweep, at 100 a second."""
MAX_POSE_GAP_S = 0.25
"""Nothing is interpolated between samples that are further apart: a hand may have turned back."""


def poses_at(times_s: Floats, sample_times_s: Floats, samples: Floats) -> Floats:
    """Straight shifts and steady turns between samples in time order; beyond them, the nearest."""
    before, parts = np.divmod(np.interp(times_s, sample_times_s, np.arange(len(samples))), 1)
    first = samples[before.astype(int)]
    second = samples[np.minimum(before.astype(int) + 1, len(samples) - 1)]
    start, stop = Rotation.from_matrix(first[:, :3, :3]), Rotation.from_matrix(second[:, :3, :3])
    turns = start * Rotation.from_rotvec((start.inv() * stop).as_rotvec() * parts[:, np.newaxis])
    poses: Floats = first + (second - first) * parts[:, np.newaxis, np.newaxis]
    poses[:, :3, :3] = turns.as_matrix()
    return poses


class PoseHistory:
    """One tool's recent poses, unbroken: a loss or a long gap starts it afresh."""

    def __init__(self) -> None:
        self._times_s: deque[float] = deque(maxlen=REMEMBERED_POSES)
        self._poses: deque[Matrix] = deque(maxlen=REMEMBERED_POSES)

    @property
    def newest_s(self) -> float:
        return self._times_s[-1] if self._times_s else -math.inf

    def add(self, time_s: float, pose: Matrix) -> None:
        if time_s > self.newest_s + MAX_POSE_GAP_S:
            self.clear()
        if time_s > self.newest_s:
            self._times_s.append(time_s)
            self._poses.append(pose)

    def clear(self) -> None:
        self._times_s.clear()
        self._poses.clear()

    def at(self, time_s: float) -> Matrix | None:
        """Never extrapolated."""
        if not (self._times_s and self._times_s[0] <= time_s <= self.newest_s):
            return None
        after = bisect_left(self._times_s, time_s)
        if self._times_s[after] == time_s:
            return self._poses[after]
        times_s = np.array([self._times_s[after - 1], self._times_s[after]])
        poses = np.array([self._poses[after - 1], self._poses[after]])
        pose: Matrix = poses_at(np.array([time_s]), times_s, poses)[0]
        return pose
