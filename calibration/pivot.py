"""A stylus's tip, from swivelling it about a fixed point."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Mask, Points
from calibration.errors import InputError
from calibration.fitting import require_turns, root_mean_square, without_outliers

MIN_POSES = 20
MORE_MOTION = "swivel the stylus in a circle, leaning 30 degrees"
MAX_ERROR_MM = 2.0


@dataclass(frozen=True, eq=False)
class Pivot:
    tip_mm: Points
    """In the stylus's frame."""
    misses_mm: Points
    """The tip in each pose, from the pivot."""
    used: Mask

    @property
    def error_mm(self) -> float:
        return root_mean_square(np.linalg.norm(self.misses_mm[self.used], axis=1))


def calibrate_pivot(stylus_to_reference: Floats) -> Pivot:
    turns, shifts_mm = stylus_to_reference[:, :3, :3], stylus_to_reference[:, :3, 3]
    equations = np.concatenate([turns, np.broadcast_to(-np.eye(3), turns.shape)], axis=2)

    def fit(used: Mask) -> tuple[Floats, Floats]:
        require_turns(stylus_to_reference[used], least=MIN_POSES, remedy=MORE_MOTION)
        both_mm = np.linalg.lstsq(equations[used].reshape(-1, 6), -shifts_mm[used].ravel())[0]
        return both_mm, np.linalg.norm(equations @ both_mm + shifts_mm, axis=1)

    both_mm, _, used = without_outliers(fit, np.ones(len(turns), bool))
    pivot = Pivot(both_mm[:3], equations @ both_mm + shifts_mm, used)
    if pivot.error_mm > MAX_ERROR_MM:
        raise InputError(
            f"the tip wanders by {pivot.error_mm:.1f} mm; hold it in a divot while you swivel"
        )
    return pivot
