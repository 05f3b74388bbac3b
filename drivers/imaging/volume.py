"""Voxels on a regular grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibration.arrays import Floats, Matrix


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: NDArray[Any]
    """Indexed [k, j, i], as SimpleITK and pyigtl index them."""
    ijk_to_ras: Matrix
    """Ct for a plan, Reference for ultrasound; both count as RAS."""

    @property
    def spacing_mm(self) -> Floats:
        """Along i, j and k."""
        spacing_mm: Floats = np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)
        return spacing_mm
