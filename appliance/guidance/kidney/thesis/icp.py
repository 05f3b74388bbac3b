"""Robust point-to-plane iterative closest point (Bartlett 2011, 4.3.1)."""

import numpy as np

from appliance.guidance.kidney.registration import Fit
from appliance.guidance.kidney.thesis.convergence import settled, unconverged
from appliance.guidance.kidney.thesis.nearest import Matcher
from calibration.arrays import Floats, Points
from drivers.imaging.plan import Surface

MAX_ITERATIONS = 100
EDGE_SCATTER_MM = 2.0
LOOSE = np.array([1.0, 1.0, 1.0, 50.0, 50.0, 50.0])
"""Radians and millimetres: wide enough to hold only what the points leave free."""


def fit_icp(
    surface: Surface,
    points_mm: Points,
    *,
    scatter_mm: float = EDGE_SCATTER_MM,
    freedom: Floats = LOOSE,
    with_offset: bool = False,
    max_iterations: int = MAX_ITERATIONS,
) -> Fit:
    """Move a surface onto points near it, by a motion whose prior deviations are `freedom`.

    Points count by Cauchy's weight of their distance over `scatter_mm`. `with_offset` lets them
    all lie one unknown distance outside the surface.
    """
    matcher = Matcher(surface, points_mm)
    stiffness = np.diag((scatter_mm / freedom) ** 2)
    motion, step, stride, offset_mm = np.zeros(6), np.zeros(6), 1.0, 0.0
    for _ in range(max_iterations):
        distances_mm, slopes = matcher.linearise(motion)
        weights = 1 / (1 + ((distances_mm - offset_mm) / scatter_mm) ** 2)
        if with_offset:
            offset_mm = float(np.average(distances_mm, weights=weights))
            slopes = slopes - np.average(slopes, axis=0, weights=weights)
        weighted = slopes.T * weights
        downhill = -(weighted @ distances_mm + stiffness @ motion)
        if downhill @ step < 0:
            stride /= 2  # Overshot, as when a match flips to and fro between two vertices.
        step = stride * np.linalg.solve(weighted @ slopes + stiffness, downhill)
        motion += step
        if settled(step):
            return Fit(matcher.surface_to_points(motion))
    return Fit(matcher.surface_to_points(motion), failure=unconverged("ICP", max_iterations))
