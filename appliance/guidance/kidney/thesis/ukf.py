"""Registration by an unscented Kalman filter (Bartlett 2011, 4.3.2, after Moghari)."""

from collections.abc import Callable

import numpy as np

from appliance.guidance.kidney.registration import Fit
from appliance.guidance.kidney.thesis.convergence import settled, unconverged
from appliance.guidance.kidney.thesis.icp import EDGE_SCATTER_MM
from appliance.guidance.kidney.thesis.nearest import Matcher
from calibration.arrays import Floats, Points
from drivers.imaging.plan import Surface

MAX_PASSES = 60
BATCH_POINTS = 100
PASS_DEVIATIONS = np.array([0.03, 0.03, 0.03, 1.0, 1.0, 1.0])
"""Radians and millimetres: the uncertainty that each pass through the points starts with."""
TOLERANCE_MM = 0.1


def unscented_update(
    mean: Floats,
    covariance: Floats,
    measure: Callable[[Floats], Floats],
    observed: Floats,
    noise: Floats,
) -> tuple[Floats, Floats]:
    """One measurement update, from 2n symmetric sigma points. `noise` holds variances."""
    spread = np.linalg.cholesky(len(mean) * covariance).T
    offsets = np.concatenate([spread, -spread])
    predictions = np.stack([measure(mean + offset) for offset in offsets])
    expected = predictions.mean(axis=0)
    deviations = (predictions - expected) / len(offsets)
    innovation = deviations.T @ (predictions - expected) + np.diag(noise)
    cross = deviations.T @ offsets
    gain = np.linalg.solve(innovation, cross).T
    return mean + gain @ (observed - expected), covariance - gain @ cross


def fit_ukf(surface: Surface, points_mm: Points, *, max_passes: int = MAX_PASSES) -> Fit:
    """Take the points batch by batch, each measuring that its distance to the surface is zero."""
    matcher = Matcher(surface, points_mm)
    count = -(-len(points_mm) // BATCH_POINTS)
    # Interleaved, so that every batch surrounds the kidney.
    batches = [matcher.subset(slice(first, None, count)) for first in range(count)]
    motion: Floats = np.zeros(6)
    for _ in range(max_passes):
        before, covariance = motion, np.diag(PASS_DEVIATIONS**2)
        for batch in batches:
            distances_mm = batch.distances_mm(motion)
            # Outliers are measured with more noise: the same Cauchy weights as ICP's.
            noise_mm2 = EDGE_SCATTER_MM**2 + distances_mm**2
            motion, covariance = unscented_update(
                motion, covariance, batch.distances_mm, np.zeros_like(distances_mm), noise_mm2
            )
        if settled(motion - before, tolerance_mm=TOLERANCE_MM):
            return Fit(matcher.surface_to_points(motion))
    return Fit(matcher.surface_to_points(motion), failure=unconverged("the UKF", max_passes))
