"""Tells a rod from what looks like one: a leaflet, a vessel's wall, a rib, a strand of fat."""

import numpy as np

from appliance.guidance.instrument.profile import STEP_MM
from appliance.guidance.instrument.shaft import Shaft
from appliance.guidance.instrument.view import View

ENOUGH = 35.0
"""On simulated pictures, anatomy scores up to about 20 and nearly every rod over 40."""
CERTAIN = 120.0
_LEAST_ROUNDNESS = 0.5
_EDGE_MM = 4.0
_WALL_MM, _WALL_SLOPE = 35.0, 0.3
"""A rib is a rod with a shadow too, but it lies flat in the body wall."""
_PLAIN_FACE = 5.0
"""A face this clear, from the field's edge on, needs no shadow: there is none in clear water."""
_SHORTEST_PLAIN_MM = 20.0
_SHADOWED_SHARE = 0.45
_DARKEST_ENTRY = -3.0
_STEEPEST_RISE = 0.15


def strength(view: View, shaft: Shaft) -> float:
    """Grows with the clearness of the face, of the shadow from the field's edge on, and length."""
    profile, line = shaft.profile, shaft.line
    stop = max(round(shaft.tip_step), shaft.start + 1)
    shown = slice(shaft.start, stop)
    contrasts = profile.face[shown].mean() - profile.ring[shown].mean(axis=0)
    shallow = line.middle_mm[1] - view.face_y_mm < _WALL_MM
    if contrasts.min() <= _LEAST_ROUNDNESS * contrasts.max() or (
        shallow and abs(line.direction[1]) < _WALL_SLOPE
    ):
        return 0.0
    if _cuts_across_a_shadow(shaft):
        return 0.0
    face = float(profile.face_evidence[shown].clip(-2, 10).mean())
    shadow = float(profile.shadow_evidence[:stop].clip(-2, 8).mean())
    plain = face >= _PLAIN_FACE and line.length_mm >= _SHORTEST_PLAIN_MM
    if plain and shaft.start * STEP_MM <= _EDGE_MM and shadow > -1:
        shadow = max(shadow, 2.0)
    # A clearer face still wins among rivals, which keeps the ring-down from being taken for it.
    face = min(face, 3 + face / 4)
    return float(max(face, 0) * np.clip(shadow, 0, 5) * np.sqrt(min(line.length_mm, 60)))


def _cuts_across_a_shadow(shaft: Shaft) -> bool:
    """A wrong line in the plane of a true rod has its shadow too, but comes in underneath it."""
    if shaft.start * STEP_MM <= 2 * _EDGE_MM:
        return False
    entry = float(shaft.profile.face_evidence[: shaft.start].mean())
    return entry < _DARKEST_ENTRY or shaft.direction[1] < -_STEEPEST_RISE


def runs_out_of_sight(view: View, shaft: Shaft) -> bool:
    around_mm = _EDGE_MM * np.vstack([shaft.direction, np.eye(3) / 2, -np.eye(3) / 2])
    if np.isnan(view.grey(shaft.face_end_mm + around_mm)).any():
        return True
    tip, reach = round(shaft.tip_step), round(_EDGE_MM / STEP_MM)
    flanks = shaft.profile.ring[:, :2].mean(axis=1)
    if not reach <= tip < len(flanks):
        return True
    face = shaft.profile.face[tip - reach : tip].mean()
    before, after = flanks[tip - reach : tip].mean(), flanks[tip : tip + reach].mean()
    return bool(before > _SHADOWED_SHARE * face and after < _SHADOWED_SHARE * before)
