"""4x4 transforms. `a_to_b` maps points in A to B."""

import math

import numpy as np
import scipy  # Loads a subpackage on first use, which most commands are then spared.
from numpy.typing import ArrayLike

from calibration.arrays import Floats, Matrix, Points

LPS_TO_RAS: Matrix = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse."""


def apply(a_to_b: Matrix, points_a: Points) -> Points:
    return points_a @ a_to_b[:3, :3].T + a_to_b[:3, 3]


def rotate(a_to_b: Matrix, directions_a: Points) -> Points:
    return directions_a @ a_to_b[:3, :3].T


def unit(vectors: Floats) -> Floats:
    """Scale vectors on the last axis to length 1; a zero vector stays zero."""
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def compose(linear: ArrayLike, translation_mm: ArrayLike) -> Matrix:
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = translation_mm
    return matrix


def translation(shift_mm: ArrayLike) -> Matrix:
    return compose(np.eye(3), shift_mm)


def rigid_motion(rotation_rad: Floats, shift_mm: Floats, *, centre_mm: Points) -> Matrix:
    """Turn by a rotation vector about `centre_mm`, then shift.

    By Rodrigues' formula, as scipy's `Rotation` would take a quarter of an ICP's time.
    """
    angle_rad = math.hypot(*rotation_rad)
    x, y, z = np.divide(rotation_rad, angle_rad or 1, dtype=float)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn = np.eye(3) + math.sin(angle_rad) * cross + (1 - math.cos(angle_rad)) * cross @ cross
    return compose(turn, centre_mm + shift_mm - turn @ centre_mm)


def nearest_rigid(matrix: Matrix) -> Matrix:
    """The same, without its scale and skew."""
    turn = scipy.spatial.transform.Rotation.from_matrix(matrix[:3, :3])
    return compose(turn.as_matrix(), matrix[:3, 3])


def is_rigid(matrix: Floats, *, tolerance: float = 1e-3) -> bool:
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        return False
    turn = matrix[:3, :3]
    return bool(
        np.allclose(turn @ turn.T, np.eye(3), atol=tolerance)
        and np.linalg.det(turn) > 0
        and np.allclose(matrix[3], [0, 0, 0, 1])
    )
