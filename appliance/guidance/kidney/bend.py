"""The smooth deformations that a kidney may take, as a Gaussian prior over displacements in Ct.

Where the picture shows nothing, the prior pulls the displacement back to zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from calibration.arrays import Floats, Points

BEND_MM = 2.5
"""The standard deviation of the displacement along each axis."""
REACH_MM = 40.0
"""Places this far apart move much alike. So far above BEND_MM, no triangle can fold."""
SHAPES = 20


@dataclass(frozen=True, eq=False)
class Bends:
    anchors_mm: Points
    mixes: Floats

    @classmethod
    def over(cls, anchors_mm: Points) -> "Bends":
        powers, vectors = np.linalg.eigh(_alike(anchors_mm, anchors_mm))
        powers = np.maximum(powers[-SHAPES:], 1e-6)
        return cls(anchors_mm, BEND_MM * vectors[:, -SHAPES:] / np.sqrt(powers))

    def shapes_mm(self, points_mm: Points) -> Floats:
        """Shape (points, SHAPES): how far one deviation of each shape moves each point."""
        return _alike(points_mm, self.anchors_mm) @ self.mixes

    def moved(self, points_mm: Points, amounts: Floats) -> Points:
        """`amounts` has shape (SHAPES, 3)."""
        return points_mm + self.shapes_mm(points_mm) @ amounts


def _alike(first_mm: Points, second_mm: Points) -> Floats:
    return np.asarray(np.exp(-cdist(first_mm, second_mm, "sqeuclidean") / (2 * REACH_MM**2)))
