"""The shape of an instrument: a straight rod with a flat end."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import apply, compose, rotate, unit
from drivers.imaging.plan import Surface

_SIDES = 24


def axes_about(direction: Points, beam: Points) -> Floats:
    """Rows: sideways, across the rod away from the probe, and along it; right-handed."""
    x, y, z = direction
    cross_direction = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    sideways = cross_direction @ beam
    if np.linalg.norm(sideways) < 1e-3:
        sideways = cross_direction[:, np.abs(direction).argmin()]
    sideways = unit(sideways)
    return np.array([sideways, -cross_direction @ sideways, direction])


@dataclass(frozen=True, eq=False)
class Rod:
    tip_mm: Points
    """The centre of the end face."""
    direction: Points
    """Of length 1, along the shaft toward the tip."""
    diameter_mm: float

    @property
    def tip_to_frame(self) -> Matrix:
        """+z points along the shaft toward the tip. A rod's roll cannot be seen."""
        return compose(axes_about(self.direction, np.array([0.0, 1.0, 0.0])).T, self.tip_mm)

    def face_tip_mm(self, beam: Points) -> Points:
        """The rim of the end face nearest the probe: the tip as Linguraru 2007 defines it."""
        rim_mm: Points = self.tip_mm - axes_about(self.direction, beam)[1] * self.diameter_mm / 2
        return rim_mm

    def transformed(self, a_to_b: Matrix) -> "Rod":
        return Rod(apply(a_to_b, self.tip_mm), rotate(a_to_b, self.direction), self.diameter_mm)

    def surface(self, length_mm: float) -> Surface:
        turn_rad = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
        rim_mm = self.diameter_mm / 2 * np.c_[np.cos(turn_rad), np.sin(turn_rad), 0 * turn_rad]
        back_mm = np.array([0, 0, -length_mm])
        points_mm = np.vstack([rim_mm, rim_mm + back_mm, np.zeros(3), back_mm])
        this, after = np.arange(_SIDES), (np.arange(_SIDES) + 1) % _SIDES
        front = np.full(_SIDES, 2 * _SIDES)
        triangles = [
            np.c_[front, this, after],
            np.c_[front + 1, after + _SIDES, this + _SIDES],
            np.c_[this, this + _SIDES, after],
            np.c_[after, this + _SIDES, after + _SIDES],
        ]
        return Surface(points_mm, np.vstack(triangles)).transformed(self.tip_to_frame)
