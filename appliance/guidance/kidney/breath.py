"""How the kidney may have moved while one sweep was taken."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.kidney.model import HEADWARD_CT, KidneyModel
from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import rotate, unit

BREATH_MM = 7.5
"""The standard deviation of the kidney's place along its path, in quiet breathing."""
BREATH_TIME_S = 0.82
SIDEWAYS_SHARE = 0.22
SHORTEST_INTERVAL_S = 1 / 40
"""Slices that arrive in a burst were not taken in one, so each is given at least this long."""


@dataclass(frozen=True, eq=False)
class Motion:
    """A Gaussian prior on the kidney's shift at each slice, in Reference."""

    mean_mm: Points
    modes_mm: Floats
    """Shape (slices, 3, modes); each mode is one standard deviation."""

    @classmethod
    def none(cls, slices: int) -> "Motion":
        return cls(np.zeros((slices, 3)), np.zeros((slices, 3, 0)))

    @classmethod
    def breathing(cls, times_s: Floats, anchor: int, spread: Floats) -> "Motion":
        """A smooth breath that is zero at slice `anchor`; `spread` is from `breath_spread_mm`."""
        times_s = paced(times_s)
        alike = np.exp(-(((times_s[:, None] - times_s) / BREATH_TIME_S) ** 2) / 2)
        powers, shapes = np.linalg.eigh(alike - alike[anchor] - alike[:, [anchor]] + 1)
        kept = powers > 0.002 * len(times_s)
        shapes = shapes[:, kept] * np.sqrt(powers[kept])
        modes_mm = np.einsum("sm,ad->samd", shapes, spread).reshape(len(times_s), 3, -1)
        return cls(np.zeros((len(times_s), 3)), modes_mm)

    def shifts_mm(self, amounts: Floats) -> Points:
        return self.mean_mm + self.modes_mm @ amounts


def paced(times_s: Floats) -> Floats:
    """A sweep's slice times, from its first, with bursts spread out."""
    intervals_s = np.maximum(np.abs(np.diff(times_s)), SHORTEST_INTERVAL_S)
    elapsed_s = np.append(0, np.cumsum(intervals_s))
    return elapsed_s if times_s[-1] >= times_s[0] else elapsed_s[-1] - elapsed_s


def breath_spread_mm(model: KidneyModel, ct_to_reference: Matrix) -> Floats:
    """Three columns in Reference, each a deviation of the kidney's place; the first is its path.

    A kidney slides along the psoas, between the body's long axis and its own.
    """
    path = unit(2 * HEADWARD_CT + model.kidney_to_ct[:3, 0])
    across = unit(np.cross(path, model.kidney_to_ct[:3, 1]))
    axes = np.stack([path, SIDEWAYS_SHARE * across, SIDEWAYS_SHARE * np.cross(path, across)])
    return BREATH_MM * rotate(ct_to_reference, axes).T
