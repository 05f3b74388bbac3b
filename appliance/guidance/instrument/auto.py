"""The default method: find the rod's bright face, then fit a cylinder behind it."""

from dataclasses import dataclass

import numpy as np

from appliance.guidance.instrument.face import aligned, line_axes, surface_offset_mm
from appliance.guidance.instrument.judge import (
    CERTAIN,
    ENOUGH,
    casts_a_shadow,
    runs_out_of_sight,
    strength,
)
from appliance.guidance.instrument.profile import profile_along
from appliance.guidance.instrument.search import Line, propose_lines
from appliance.guidance.instrument.shaft import Shaft
from appliance.guidance.instrument.sighting import Sighting
from appliance.guidance.instrument.view import View
from drivers.imaging.rod import Rod

_CANDIDATES = 30
_RIVALS = 10
"""Past this many candidates, the first that is accepted ends the search."""
_WIDE_CAPTURE_MM = (7.0, 2.7)
"""Toward the probe and any other way: a line on the ring-down must find the face in front of it."""
_NARROW_CAPTURE_MM = (2.0, 2.0)
_SAME_LENGTH_MM = 3.0
_SAME_DIRECTION = np.cos(np.radians(1.5))
_MOST_REFITS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    view: View
    shaft: Shaft
    radius_mm: float
    strength: float

    @property
    def accepted(self) -> bool:
        return self.strength >= ENOUGH

    @property
    def face(self) -> Line:
        """In Reference."""
        return self.shaft.line.transformed(self.view.to_reference)

    def sighting(self) -> Sighting:
        view, shaft = self.view, self.shaft
        depth_mm = surface_offset_mm(view, shaft.line, self.radius_mm) + self.radius_mm
        tip_mm = shaft.face_end_mm + depth_mm * line_axes(view, shaft.line)[1]
        rod = Rod(tip_mm, shaft.direction, 2 * self.radius_mm).transformed(view.to_reference)
        return Sighting(rod, runs_out_of_sight(view, shaft))


def search(view: View, radius_mm: float) -> Fit | None:
    """The line that is most like a rod, accepted or not."""
    best = None
    for tried, line in enumerate(propose_lines(view, radius_mm, _CANDIDATES), 1):
        fit = _fitted(view, line, radius_mm, _WIDE_CAPTURE_MM)
        if fit and (fit.strength > ENOUGH / 4 or casts_a_shadow(view, fit.shaft)):
            fit = _settled(fit)
        if fit and (best is None or fit.strength > best.strength):
            best = fit
        if best and best.strength >= (CERTAIN if tried < _RIVALS else ENOUGH):
            break
    return best


def follow(view: View, face: Line, radius_mm: float) -> Fit | None:
    """Look again near where the face was, in Reference; None unless a rod is there."""
    line = face.transformed(np.linalg.inv(view.to_reference))
    fit = _fitted(view, line, radius_mm, _WIDE_CAPTURE_MM)
    if fit and not _is_alike(fit.shaft.line, line):
        fit = _settled(fit)
    return fit if fit and fit.accepted else None


def _settled(fit: Fit) -> Fit | None:
    """Fit again until nothing changes: a line that leaves the rod partway shows a false tip."""
    for _ in range(_MOST_REFITS):
        again = _fitted(fit.view, fit.shaft.line, fit.radius_mm, _NARROW_CAPTURE_MM)
        if (
            again
            and fit.accepted
            and not again.accepted
            and _is_alike(again.shaft.line, fit.shaft.line)
        ):
            return fit
        if not again or again.strength < ENOUGH / 4 or _is_alike(again.shaft.line, fit.shaft.line):
            return again
        fit = again
    return fit


def _is_alike(one: Line, other: Line) -> bool:
    same_way = abs(one.direction @ other.direction) > _SAME_DIRECTION
    return bool(same_way and abs(one.length_mm - other.length_mm) <= _SAME_LENGTH_MM)


def _fitted(
    view: View, line: Line, radius_mm: float, capture_mm: tuple[float, float]
) -> Fit | None:
    profile = profile_along(view, aligned(view, line, radius_mm, *capture_mm), radius_mm)
    shaft = Shaft.of(profile) if profile else None
    return Fit(view, shaft, radius_mm, strength(view, shaft)) if shaft else None
