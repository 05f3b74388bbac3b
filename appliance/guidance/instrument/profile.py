"""What a line shows along its whole way through the field: the face, its flanks and its shadow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from appliance.guidance.instrument.face import line_axes, mean_seen
from appliance.guidance.instrument.search import Line
from appliance.guidance.instrument.view import View
from calibration.arrays import Floats, Points

STEP_MM = 0.5
_SHORTEST_MM = 15.0
_RING_DEG = np.array([-90, 90, 0, -45, 45, -120, 120])
"""From straight toward the probe. Ring-down hides what lies behind."""
_RING_MM = np.array([2.2, 3.2, 4.2])
_SHADOW_MM = np.arange(10.0, 46, 2.0)
_LEAST_NOISE = 1.5


def calmed(values: Floats, length_mm: float = 4.0) -> Floats:
    return ndimage.uniform_filter1d(values, round(length_mm / STEP_MM), axis=0)


def noise_of(values: Floats) -> float:
    """The deviation of a calmed reading, from differences that a steady rod does not disturb."""
    calm, lag = calmed(values), round(5 / STEP_MM)
    return max(1.05 * float(np.median(np.abs(calm[lag:] - calm[:-lag]))), _LEAST_NOISE)


@dataclass(frozen=True, eq=False)
class Profile:
    """Grey levels, one for each step along the line."""

    points_mm: Points
    face: Floats
    ring: Floats
    """Shape (steps, directions): round the face, with its two flanks first."""
    behind: Floats
    """Where the shadow would fall."""
    lit: Floats
    """Shape (steps, 2): on both sides of that."""

    @cached_property
    def shadow(self) -> Floats:
        darkening: Floats = self.lit.mean(axis=1) - self.behind
        return darkening

    @cached_property
    def face_noise(self) -> float:
        return noise_of(self.face - self.ring.mean(axis=1))

    @cached_property
    def face_evidence(self) -> Floats:
        """How far the face outshines all but one direction, in deviations of the noise."""
        rival = np.sort(calmed(self.ring), axis=1)[:, -2]
        return (calmed(self.face) - rival) / self.face_noise

    @cached_property
    def shadow_evidence(self) -> Floats:
        """Against the darker side, as the edge of a wide shadow is no rod's."""
        darker: Floats = calmed(self.lit).min(axis=1)
        return (darker - calmed(self.behind)) / noise_of(self.shadow)

    def reversed(self) -> "Profile":
        parts = (self.points_mm, self.face, self.ring, self.behind, self.lit)
        return Profile(*(part[::-1] for part in parts))


def profile_along(view: View, line: Line, radius_mm: float) -> Profile | None:
    """None if the line all but misses the field."""
    reach_mm = float(np.linalg.norm(view.high_mm - view.low_mm))
    points_mm = line.at(np.arange(-reach_mm, reach_mm, STEP_MM))
    seen = np.flatnonzero(np.isfinite(view.grey(points_mm)))
    if len(seen) * STEP_MM < _SHORTEST_MM:
        return None
    points_mm = points_mm[seen[0] : seen[-1] + 1]
    sideways, down, _ = line_axes(view, line)

    def read(places_mm: Points, depths_mm: list[float]) -> Floats:
        """Places are indexed [group, member, axis]; each is read at several depths."""
        offsets_mm = places_mm[:, :, None] + np.multiply.outer(depths_mm, down)
        return mean_seen(view.grey(points_mm[:, None, None, None] + offsets_mm), axis=(2, 3))

    width_mm = np.multiply.outer([[-0.45, 0, 0.45]], radius_mm * sideways)
    face = np.nan_to_num(read(width_mm, [-0.5, 0.0, 0.5])[:, 0])
    turns_rad = np.radians(_RING_DEG)[:, None]
    spokes = np.sin(turns_rad) * sideways - np.cos(turns_rad) * down
    ring = read(spokes[:, None] * (radius_mm + _RING_MM)[:, None], [-0.6, 0.6])
    for stand_in in (mean_seen(ring, axis=1), face):
        ring = np.where(np.isnan(ring), stand_in[:, None], ring)

    trail_mm = view.fan.beam(points_mm)[:, None, None] * (radius_mm + _SHADOW_MM)[:, None]
    lanes_mm = np.multiply.outer([[0], [-1], [1]], (radius_mm + 3.5) * sideways)
    lanes = view.grey(points_mm[:, None, None] + trail_mm + lanes_mm)
    lanes = np.where(np.isnan(lanes).any(axis=1, keepdims=True), np.nan, lanes)
    lanes = np.nan_to_num(mean_seen(lanes, axis=2))
    return Profile(points_mm, face, ring, lanes[:, 0], lanes[:, 1:])
