"""Starting poses that are as wrong as the thesis's were (Bartlett 2011, 5.1)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from appliance.guidance.kidney.evaluation.metrics import volume_error
from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import rigid_motion, unit
from drivers.imaging.plan import Surface
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.sweep import Sweep

START_ERROR_MEAN, START_ERROR_DEVIATION = 0.27, 0.08
START_ERROR_LIMITS = (0.07, 0.47)
TURN_PER_SHIFT_RAD_MM = np.radians(2.0)
"""Ten degrees go with five millimetres, so that turn and shift make like parts of the error."""
MAX_SHIFT_MM = 30.0
CLICK_ERROR_MM = 2.0
"""On each axis."""


def start_errors(count: int, rng: np.random.Generator) -> Floats:
    """Shuffled quantiles of 27 +/- 8%, so that even a short run has that mean and spread."""
    deviates = ndtri((rng.permutation(count) + 0.5) / count)
    errors: Floats = START_ERROR_MEAN + START_ERROR_DEVIATION * deviates
    return errors.clip(*START_ERROR_LIMITS)


def seeded_start(
    kidney: Surface,
    true_ct_to_reference: Matrix,
    rng: np.random.Generator,
    *,
    wanted: float = START_ERROR_MEAN,
) -> Matrix:
    """Turn and shift the true pose in random directions, until its volume error is `wanted`."""
    axis, direction = unit(rng.normal(size=(2, 3)))

    def moved(shift_mm: float) -> Matrix:
        turn_rad = shift_mm * TURN_PER_SHIFT_RAD_MM * axis
        return rigid_motion(turn_rad, shift_mm * direction, centre_mm=kidney.points_mm.mean(axis=0))

    def excess(shift_mm: float) -> float:
        return float(volume_error(kidney.transformed(moved(shift_mm)), kidney) - wanted)

    return true_ct_to_reference @ moved(brentq(excess, 0, MAX_SHIFT_MM, xtol=0.05))


def seeded_clicks(sweep: Sweep, kidney: Surface, count: int, rng: np.random.Generator) -> Points:
    """Click at random on what the sweep shows of a kidney in Reference, a little off."""
    areas_mm2 = kidney.point_areas_mm2 * np.isfinite(sample_echoes(sweep, kidney.points_mm))
    if np.count_nonzero(areas_mm2) < count:
        return np.empty((0, 3))
    chosen = rng.choice(len(areas_mm2), count, replace=False, p=areas_mm2 / areas_mm2.sum())
    return kidney.points_mm[chosen] + rng.normal(0, CLICK_ERROR_MM, (count, 3))
