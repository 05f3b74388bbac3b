"""Works out which way the probe looked in a volume, whose file does not say."""

import numpy as np

from appliance.guidance.instrument.auto import Fit
from appliance.guidance.instrument.face import mean_seen
from appliance.guidance.instrument.ridges import CLEAR_MM
from calibration.arrays import Points
from calibration.transforms import rotate
from drivers.imaging.rod import axes_about

INTO_THE_PATIENT = np.array([0.0, 1.0, 0.0])
"""In Transducer, and so in the volumes that we convert."""
_AXES = np.vstack([np.eye(3), -np.eye(3)])
_TRAIL_MM = np.arange(1.0, 40.0)
_CLEAREST_STEPS = 5
_CLEAR_LEAD = 1.7


def likeliest_beam(fit: Fit) -> Points:
    """The present beam, unless ring-down and shadow clearly trail along another axis of RAS."""
    line, to_view = fit.shaft.line, fit.view.to_reference.T
    points_mm = line.at(np.linspace(-0.5, 0.5, 80) * line.length_mm)

    def trail(beam: Points) -> float:
        sideways, down, _ = axes_about(line.direction, beam)
        lanes_mm = np.multiply.outer([[0], [-1], [1]], (fit.radius_mm + CLEAR_MM) * sideways)
        behind_mm = np.multiply.outer(fit.radius_mm + CLEAR_MM + _TRAIL_MM, down)
        lane, left, right = mean_seen(
            fit.view.grey(points_mm[:, None, None] + lanes_mm + behind_mm), 0
        )
        unlike = np.maximum(lane - np.maximum(left, right), np.minimum(left, right) - lane)
        return float(np.sort(np.nan_to_num(unlike))[-_CLEAREST_STEPS:].mean())

    present = fit.view.fan.beam(line.middle_mm)
    # Of two axes that give much the same side of the rod, prefer the one more across it.
    trails = [
        trail(beam) * np.linalg.norm(beam - line.direction * (beam @ line.direction)) ** 0.25
        for beam in rotate(to_view, _AXES)
    ]
    if max(trails) > _CLEAR_LEAD * max(trail(present), 1.0):
        likeliest: Points = _AXES[np.argmax(trails)]
        return likeliest
    return rotate(fit.view.to_reference, INTO_THE_PATIENT)
