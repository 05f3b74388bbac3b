"""Interacting multiple models with probabilistic data association (Bartlett 2011, 4.2.3).

The filter walks round a contour as others walk through time. Its state is a distance in pixels and
that distance's rate per radian. Every slice's contour is filtered at once, on the first axis.
"""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats

SWITCH_PROBABILITY = 0.25
_TRANSITIONS = np.where(np.eye(2), 1 - SWITCH_PROBABILITY, SWITCH_PROBABILITY)
START_VARIANCES = (100.0, 1e3)
"""Of the first distance and rate: wide enough to take any edge in the search range."""


@dataclass(frozen=True)
class Tuning:
    """Q and R of the two models, and the length of the star filter."""

    process_noise: tuple[float, float]
    measurement_noise_px2: tuple[float, float]
    filter_length_px: int


PRESETS = {
    "thesis": Tuning((10, 1e5), (20, 20), 12),
    "control": Tuning((10, 1e5), (20, 20), 6),
    "edge": Tuning((1e5, 1e5), (1, 1), 6),
    "smooth": Tuning((5000, 5000), (20, 20), 6),
    "long": Tuning((10, 1e5), (20, 20), 10),
    "best": Tuning((1e4, 1e6), (10, 1), 8),
}
"""Section 4.2.3's values, then the rows of table B.1."""


def track(
    candidates_px: Floats,
    strengths: Floats,
    start_px: Floats,
    *,
    step_rad: float,
    tuning: Tuning,
    damping: float = 1.0,
) -> Floats:
    """Filter candidate edges, (contours, steps, candidates), to one distance a step.

    A candidate without strength is no edge. A step without edges gets a weak one at the last
    estimate (4.2.5).
    """
    advance = np.array([[1, step_rad], [0, damping]])
    # The thesis gives Q as a number: the variance of a white acceleration, as is usual.
    push = np.array([step_rad**2 / 2, step_rad])
    process_noise = np.multiply.outer(tuning.process_noise, np.outer(push, push))
    measurement_noise = np.array(tuning.measurement_noise_px2)
    means: Floats = np.zeros((len(start_px), 2, 2))
    means[..., 0] = start_px[:, None]
    covariances = np.tile(np.diag(START_VARIANCES), (len(start_px), 2, 1, 1))
    probabilities = np.full((len(start_px), 2), 0.5)
    estimates = [start_px]
    for edges_px, strength in zip(
        candidates_px.swapaxes(0, 1), strengths.swapaxes(0, 1), strict=True
    ):
        empty = strength.max(axis=1, keepdims=True) <= 0
        edges_px = np.where(empty, estimates[-1][:, None], edges_px)
        means, covariances, probabilities = _mix(means, covariances, probabilities)
        means, covariances = means @ advance.T, advance @ covariances @ advance.T + process_noise
        means, covariances, likelihoods = _associate(
            means, covariances, edges_px, np.where(empty, 1.0, strength), measurement_noise
        )
        probabilities = probabilities * likelihoods
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        estimates.append(np.sum(probabilities * means[..., 0], axis=1))
    return np.stack(estimates[1:], axis=1)


def _mix(
    means: Floats, covariances: Floats, probabilities: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each model's start: both models' estimates, weighed by the chance of coming from them."""
    joint = _TRANSITIONS * probabilities[:, None, :]
    predicted = joint.sum(axis=2)
    weights = joint / predicted[..., None]
    mixed = weights @ means
    gaps = means[:, None] - mixed[:, :, None]
    spreads = covariances[:, None] + gaps[..., :, None] * gaps[..., None, :]
    return mixed, np.sum(weights[..., None, None] * spreads, axis=2), predicted


def _associate(
    means: Floats, covariances: Floats, edges_px: Floats, strengths: Floats, noise_px2: Floats
) -> tuple[Floats, Floats, Floats]:
    """Update both models with equations 4.4 and 4.5; also their relative likelihoods."""
    variances = (covariances[..., 0, 0] + noise_px2)[..., None]
    innovations = edges_px[:, None] - means[..., :1]
    # Floored so that a model far from every edge still follows them rather than dividing by zero.
    closeness = np.exp(np.maximum(innovations**2 / (-2 * variances), -500))
    weights = strengths[:, None] ** 2 * closeness / np.sqrt(variances)
    likelihoods = weights.sum(axis=2)
    weights /= likelihoods[..., None]
    innovation = np.sum(weights * innovations, axis=2, keepdims=True)
    doubt = np.sum(weights * (innovations - innovation) ** 2, axis=2, keepdims=True)
    gains = covariances[..., 0] / variances
    change = (doubt - variances)[..., None] * gains[..., :, None] * gains[..., None, :]
    return means + gains * innovation, covariances + change, likelihoods
