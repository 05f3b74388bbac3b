"""Least-squares steps that the calibrations share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from calibration.arrays import Floats, Mask, Matrix, Points
from calibration.errors import InputError
from calibration.transforms import compose

OUTLIER_MEDIANS = 3.5
"""Chance seldom puts a point this many times further off than the median one."""
MIN_TURN_DEG = 4.0
"""A standard deviation. With 0.3 mm of noise in 100 poses, an offset is then known to 0.4 mm."""
_ROUNDS = 10

Fit = TypeVar("Fit")


def without_outliers(
    fit: Callable[[Mask], tuple[Fit, Floats]], start: Mask
) -> tuple[Fit, Floats, Mask]:
    """Repeat a fit on the samples that agree with it. `fit` also gives every sample's error."""
    used = start
    for _ in range(_ROUNDS):
        result, errors = fit(used)
        agreeing = errors <= OUTLIER_MEDIANS * np.median(errors) + 1e-9
        if np.array_equal(agreeing, used):
            break
        used = agreeing
    return result, errors, used


def rigid_fit(points_a: Points, points_b: Points) -> Matrix:
    """The `a_to_b` that best joins paired points."""
    centre_a, centre_b = points_a.mean(axis=0), points_b.mean(axis=0)
    turn = nearest_rotation((points_b - centre_b).T @ (points_a - centre_a))
    return compose(turn, centre_b - turn @ centre_a)


def nearest_rotation(linear: Floats) -> Floats:
    left, _, right = np.linalg.svd(linear)
    turn: Floats = left * [1, 1, np.linalg.det(left @ right)] @ right
    return turn


def through_each(a_to_b: Floats, points_a: Points) -> Points:
    """Map points by each of n transforms: (m, 3) or (n, m, 3), to (n, m, 3)."""
    points_b: Points = points_a @ a_to_b[:, :3, :3].mT + a_to_b[:, np.newaxis, :3, 3]
    return points_b


def principal_spreads(points: Floats) -> tuple[Floats, Floats]:
    """Standard deviations along the principal axes, largest first, and the axes as rows."""
    _, sizes, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return sizes / np.sqrt(len(points)), axes


def require_turns(poses: Floats, *, least: int, remedy: str) -> None:
    """Turning about one axis alone leaves the offset along it unknown."""
    if len(poses) < least:
        raise InputError(f"it has only {len(poses)} usable poses; record at least {least}")
    turns = Rotation.from_matrix(poses[:, :3, :3])
    turn_deg = principal_spreads((turns.mean().inv() * turns).as_rotvec(degrees=True))[0][1]
    if turn_deg < MIN_TURN_DEG:
        raise InputError(
            f"there is too little motion, {turn_deg:.1f} degrees about the second axis; {remedy}"
        )


def root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
