"""Places a phantom in Reference, from its landmarks touched in order with a stylus."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Matrix, Points
from calibration.errors import InputError
from calibration.fitting import principal_spreads, rigid_fit, root_mean_square
from calibration.transforms import apply

MIN_SPREAD_MM = 2.0
MAX_ERROR_MM = 2.5
DWELL_S = 1.0
DWELL_RADIUS_MM = 1.5
SAME_PLACE_MM = 4.0


@dataclass(frozen=True, eq=False)
class LandmarkFit:
    phantom_to_reference: Matrix
    errors_mm: Floats

    @property
    def error_mm(self) -> float:
        return root_mean_square(self.errors_mm)


def fit_landmarks(phantom_mm: Points, touched_mm: Points) -> LandmarkFit:
    if len(touched_mm) != len(phantom_mm) or len(touched_mm) < 3:
        raise InputError(
            f"it has {len(touched_mm)} points for {len(phantom_mm)} landmarks; "
            "touch each of at least three once, in the phantom's order"
        )
    if min(principal_spreads(one)[0][1] for one in (phantom_mm, touched_mm)) < MIN_SPREAD_MM:
        raise InputError(
            "the points lie on one line, which leaves a turn unknown; "
            "spread them over the phantom, and give millimetres"
        )
    phantom_to_reference = rigid_fit(phantom_mm, touched_mm)
    errors_mm = np.linalg.norm(apply(phantom_to_reference, phantom_mm) - touched_mm, axis=1)
    fit = LandmarkFit(phantom_to_reference, errors_mm)
    if fit.error_mm > MAX_ERROR_MM:
        raise InputError(
            f"the points miss the landmarks by {fit.error_mm:.1f} mm, number "
            f"{np.argmax(errors_mm) + 1} most; check their order and the stylus's calibration"
        )
    return fit


def dwell_points(times_s: Floats, tips_mm: Points) -> Points:
    """The distinct places at which a moving tip came to rest, in order."""
    places_mm: list[Points] = []
    stops = np.searchsorted(times_s, times_s + DWELL_S)
    start = 0
    while start < len(times_s) and stops[start] < len(times_s):
        stay_mm = tips_mm[start : stops[start] + 1]
        middle_mm = np.median(stay_mm, axis=0)
        resting = np.linalg.norm(stay_mm - middle_mm, axis=1).max() < DWELL_RADIUS_MM
        if resting and all(np.linalg.norm(middle_mm - old) > SAME_PLACE_MM for old in places_mm):
            places_mm.append(middle_mm)
        start = stops[start] if resting else start + 1
    return np.reshape(places_mm, (-1, 3))
