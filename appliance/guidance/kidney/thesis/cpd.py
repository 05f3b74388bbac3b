"""Non-rigid coherent point drift (Myronenko and Song; Bartlett 2011, 4.3.4)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from calibration.arrays import Floats, Points

MAX_ITERATIONS = 150
KERNEL_TOLERANCE = 1e-7
"""The Gaussian kernel is factored to this accuracy; a smooth one needs few of its columns."""
BLOCK_POINTS = 128
"""Targets taken at once, so that their probabilities stay in the cache."""
LEAST_EXPONENT = np.float32(-30)
"""Keeps single-precision probabilities clear of the slow subnormal numbers."""


@dataclass(frozen=True, eq=False)
class Drift:
    """A smooth displacement of all space: Gaussians on some of the source's points."""

    centres_mm: Points
    weights_mm: Points
    width_mm: float
    converged: bool

    def __call__(self, points_mm: Points) -> Points:
        return points_mm + _gaussian(points_mm, self.centres_mm, self.width_mm) @ self.weights_mm


def coherent_point_drift(
    source_mm: Points,
    target_mm: Points,
    *,
    width_mm: float,
    stiffness: float,
    variance_mm2: float,
    tolerance_mm2: float = 1e-3,
    max_iterations: int = MAX_ITERATIONS,
) -> Drift:
    """Deform the source onto the target, starting from a mixture of the given variance.

    `width_mm` and `stiffness` are the paper's beta and lambda; no target is an outlier.
    """
    centre_mm = target_mm.mean(axis=0)
    source, target = source_mm - centre_mm, target_mm - centre_mm
    factor, pivots = _kernel_factor(source, width_mm)
    moved, modes, converged = source, np.zeros((len(pivots), 3)), False
    for _ in range(max_iterations):
        shares, pulls = _expectation(moved, target, variance_mm2)
        system = (factor.T * shares) @ factor + stiffness * variance_mm2 * np.eye(len(pivots))
        modes = np.linalg.solve(system, factor.T @ (pulls - shares[:, None] * source))
        moved = source + factor @ modes
        squares = np.sum(target**2) - 2 * np.sum(moved * pulls) + shares @ np.sum(moved**2, axis=1)
        before, variance_mm2 = variance_mm2, max(squares / target.size, tolerance_mm2 / 10)
        if converged := bool(abs(variance_mm2 - before) <= tolerance_mm2):
            break
    weights_mm = solve_triangular(factor[pivots].T, modes)
    return Drift(source_mm[pivots], weights_mm, width_mm, converged)


def _gaussian(first_mm: Points, second_mm: Points, width_mm: float) -> Floats:
    return np.exp(cdist(first_mm, second_mm, "sqeuclidean") / (-2 * width_mm**2))


def _kernel_factor(points_mm: Points, width_mm: float) -> tuple[Floats, list[int]]:
    """Pivoted Cholesky, which never forms the whole kernel: it is `factor @ factor.T`."""
    columns = np.zeros((len(points_mm), len(points_mm)))
    remainder = np.ones(len(points_mm))
    pivots: list[int] = []
    while remainder.max() > KERNEL_TOLERANCE and len(pivots) < len(points_mm):
        rank, pivot = len(pivots), int(remainder.argmax())
        column = _gaussian(points_mm[[pivot]], points_mm, width_mm)[0]
        columns[rank] = (column - columns[:rank, pivot] @ columns[:rank]) / remainder[pivot] ** 0.5
        remainder -= columns[rank] ** 2
        pivots.append(pivot)
    return columns[: len(pivots)].T, pivots


def _expectation(moved: Points, target: Points, variance_mm2: float) -> tuple[Floats, Points]:
    """Each source point's share of the targets, and the sum of their positions by that share."""
    targets = np.column_stack([target, np.ones(len(target))]).astype(np.float32)
    sources = np.vstack([moved.T, -0.5 * np.sum(moved**2, axis=1)]) / variance_mm2
    sources = sources.astype(np.float32)
    sums = np.zeros((4, len(moved)))
    for first in range(0, len(targets), BLOCK_POINTS):
        block = targets[first : first + BLOCK_POINTS]
        odds = block @ sources
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(np.maximum(odds, LEAST_EXPONENT, out=odds), out=odds)
        sums += (block.T / odds.sum(axis=1)) @ odds
    return sums[3], sums[:3].T
