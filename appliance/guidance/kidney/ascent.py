"""The one solver behind pose, breath and deformation: small moves, linear in their unknowns."""

import numpy as np

from appliance.guidance.kidney.edges import Edges
from calibration.arrays import Floats

STEPS = 8
FAINTEST = 0.15
SETTLED_MM = 0.02
LONGEST_STEP_MM = 2.0


def ascend(
    edges: Edges, weights: Floats, effects: Floats, known: Floats, *, width_mm: float
) -> Floats:
    """The change in the unknowns that best trades edge evidence against their prior.

    Each unknown is in units of its prior's deviation, and now stands at `known`. `effects` holds
    how far each moves each point along its normal. `weights` make the curves log-likelihoods.
    """
    weights = weights * edges.seen
    change = np.zeros(len(known))

    def judged(change: Floats) -> tuple[float, Floats]:
        values, slopes = edges.at(effects @ change)
        total = known + change
        return float(weights @ values - total @ total / 2), (weights * slopes) @ effects - total

    score, slope = judged(change)
    # Single curves are too noisy to give a curvature; their common one follows from their height.
    height = max(float(score + known @ known / 2) / max(float(weights.sum()), 1e-9), FAINTEST)
    stiffness = effects.T @ (effects * (weights * height / width_mm**2)[:, None])
    mobility = np.linalg.inv(stiffness + np.eye(len(known)))
    gain = 1.0
    for _ in range(STEPS):
        step = gain * mobility @ slope
        step_mm = np.sqrt(np.mean((effects @ step) ** 2))
        if step_mm < SETTLED_MM:
            break
        step *= min(1, LONGEST_STEP_MM / step_mm)
        new_score, new_slope = judged(change + step)
        if new_score > score:
            gain *= 1.5 if new_slope @ step > 0 else 1.0
            change, score, slope = change + step, new_score, new_slope
        else:
            gain /= 3
    return change
