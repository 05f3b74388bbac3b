"""Where a camera sits on its tracked marker, from views of a fixed pattern (Bartlett 7.1.5)."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from calibration.arrays import Floats, Mask, Matrix, Points
from calibration.errors import InputError
from calibration.fitting import (
    nearest_rotation,
    require_turns,
    root_mean_square,
    through_each,
    without_outliers,
)
from calibration.transforms import apply, compose, rigid_motion

MIN_VIEWS = 6
MORE_MOTION = "view the pattern from all round, tilting the camera 20 degrees both ways"
MAX_ERROR_MM = 5.0
_CORNERS_MM = np.array(list(itertools.product((-25.0, 25.0), repeat=3)))
"""Errors are measured over a cube about the pattern, of the size of a surgical field."""


@dataclass(frozen=True, eq=False)
class HandEye:
    camera_to_marker: Matrix
    errors_mm: Floats
    used: Mask

    @property
    def error_mm(self) -> float:
        return root_mean_square(self.errors_mm[self.used])


def calibrate_camera(marker_to_reference: Floats, pattern_to_camera: Floats) -> HandEye:
    """Find the mount with which every view puts the pattern in the same place."""

    def fit(used: Mask) -> tuple[Matrix, Floats]:
        markers, patterns = marker_to_reference[used], pattern_to_camera[used]
        require_turns(markers, least=MIN_VIEWS, remedy=MORE_MOTION)
        mount = _refined(_closed_form(markers, patterns), markers, patterns)
        corners_mm = through_each(marker_to_reference @ mount @ pattern_to_camera, _CORNERS_MM)
        return mount, np.linalg.norm(corners_mm - corners_mm[used].mean(axis=0), axis=2).mean(1)

    result = HandEye(*without_outliers(fit, np.ones(len(marker_to_reference), bool)))
    if result.error_mm > MAX_ERROR_MM:
        raise InputError(
            f"the views disagree by {result.error_mm:.1f} mm; keep the pattern still, pause for "
            "each view, and check that its pose is in millimetres"
        )
    return result


def _closed_form(markers: Floats, patterns: Floats) -> Matrix:
    """Rotations multiply linearly: the mount's is the one that the views' mean keeps longest."""
    turns = markers[:, :3, :3]
    mean = np.einsum("nij,nlk->ikjl", turns, patterns[:, :3, :3]).reshape(9, 9)
    linear = np.linalg.svd(mean)[2][0].reshape(3, 3)
    turn = nearest_rotation(linear * np.sign(np.linalg.det(linear)))
    origins_mm = (markers @ compose(turn, np.zeros(3)) @ patterns)[:, :3, 3]
    centred = (turns - turns.mean(axis=0)).reshape(-1, 3)
    return compose(turn, np.linalg.lstsq(centred, -origins_mm.ravel())[0])


def _refined(start: Matrix, markers: Floats, patterns: Floats) -> Matrix:
    centre_mm = apply(start, patterns[:, :3, 3].mean(axis=0))

    def mount(values: Floats) -> Matrix:
        return rigid_motion(values[:3], values[3:], centre_mm=centre_mm) @ start

    def misses_mm(values: Floats) -> Points:
        corners_mm = through_each(markers @ mount(values) @ patterns, _CORNERS_MM)
        return np.ravel(corners_mm - corners_mm.mean(axis=0))

    return mount(least_squares(misses_mm, np.zeros(6), method="lm").x)
