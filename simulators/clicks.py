"""An operator's clicks on the kidney's edge."""

import numpy as np

from calibration.arrays import Points
from calibration.geometry import untilt
from simulators.scanning import SLICES_PER_S, Scan

_CANDIDATES = 400


def edge_clicks(
    rng: np.random.Generator, scan: Scan, edge_mm: Points, count: int, error_mm: float
) -> Points:
    """Pick from the resting edge what the first sweep shows, off by `error_mm` on each axis."""
    geometry, motor = scan.geometry, scan.motor
    points_mm = rng.choice(edge_mm, max(_CANDIDATES, 10 * count))
    shown_mm = points_mm
    for _ in range(4):
        angles_deg = np.degrees(untilt(geometry, shown_mm[:, 1], shown_mm[:, 2])[1])
        times_s = (angles_deg / motor.step_deg + (motor.frames - 1) / 2) / SLICES_PER_S
        shown_mm = points_mm + np.array([scan.scene.shift_mm(time_s) for time_s in times_s])

    visible = scan.shows(shown_mm)
    origins_mm = scan.line_origins_mm(shown_mm)
    shown_mm = origins_mm + (shown_mm - origins_mm) / scan.sound_speed_ratio
    chosen_mm: Points = shown_mm[np.argsort(~visible, kind="stable")[:count]]
    return chosen_mm + rng.normal(0, error_mm, chosen_mm.shape)
