"""Reads a starting pose, such as a line that `register --json` printed."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.transforms import is_rigid, nearest_rigid
from drivers.files.access import naming, read_text

Row = tuple[float, float, float, float]
ROUNDING = 0.02
"""A matrix typed to two decimals is still a rotation."""


class _InitialPose(BaseModel):
    ct_to_transducer: tuple[Row, Row, Row, Row]


def read_initial_pose(path: Path) -> Matrix:
    with naming(path):
        matrix = np.array(_InitialPose.model_validate_json(read_text(path)).ct_to_transducer)
        if not is_rigid(matrix, tolerance=ROUNDING):
            raise InputError(
                "ct_to_transducer is not a rotation and a shift; give a row-major 4x4 matrix "
                "in millimetres whose last row is 0 0 0 1"
            )
    return nearest_rigid(matrix)
