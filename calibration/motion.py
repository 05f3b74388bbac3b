"""Poses between a tracker's samples."""

import numpy as np
from scipy.spatial.transform import Rotation

from calibration.arrays import Floats

MAX_LAG_S = 1.0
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
