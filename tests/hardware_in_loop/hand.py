"""A hand that moves the probe over a simulated patient. Reference is the probe at rest."""

from dataclasses import dataclass, fields

import numpy as np

from calibration.transforms import apply, rigid_motion, rotate
from simulators.scanning import Scan


def wandering(time_s):
    """Slides 10 mm and rocks 4 degrees each way."""
    swing = np.sin(2 * np.pi * time_s / np.array([4.0, 16 / 3, 8.0]))
    turn_rad = np.radians([0, 3 * swing[1], 4 * swing[2]])
    return rigid_motion(turn_rad, np.array([10 * swing[0], 0, 5 * swing[1]]), centre_mm=np.zeros(3))


def fanning(time_s):
    """Tilts a 2-D probe to and fro, slowing at each end, with some wobble."""
    tilt_deg = -28 * np.cos(2 * np.pi * time_s / (16 / 3))
    turn_rad = np.radians([tilt_deg, 1.5 * np.sin(2 * np.pi * time_s / 4), 0])
    shift_mm = np.array([2 * np.sin(2 * np.pi * time_s / 2), 0, 0])
    return rigid_motion(turn_rad, shift_mm, centre_mm=np.array([0, -27.25, 0]))


PERIOD_SLICES = 480
"""Both motions, and the motor, repeat after 16 s."""


def slice_in_hand(case, hand, number, *, motor=True):
    """The slice as a scanner sends it, without a pose."""
    parts = {field.name: getattr(case.scan, field.name) for field in fields(Scan)}
    return _Carried(**parts, pose=hand(number / 30), turning=motor).slice_at(number)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Carried(Scan):
    pose: np.ndarray
    turning: bool

    def _rays(self, angle_deg, travel_deg):
        rays = super()._rays(angle_deg * self.turning, travel_deg * self.turning)
        return rays._replace(
            origins_mm=apply(self.pose, rays.origins_mm),
            directions=rotate(self.pose, rays.directions),
        )
