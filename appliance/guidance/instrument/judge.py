"""Tells a rod from what looks like one: a leaflet, a vessel's wall, a rib, a strand of fat."""

import numpy as np

from appliance.guidance.instrument.profile import STEP_MM
from appliance.guidance.instrument.search import lies_like_a_rib
from appliance.guidance.instrument.shaft import Shaft
from appliance.guidance.instrument.view import View

ENOUGH = 35.0
"""On simulated pictures, anatomy scores up to about 20 and nearly every rod over 40."""
CERTAIN = 120.0
_LEAST_ROUNDNESS = 0.5
_CLEAR_SHADOW, _CLEAR_SHADOW_MM, _SHADOWING_ROUNDNESS = 3.0, 35.0, 0.3
"""Anatomy casts no narrow shadow this deep and long from the edge, so the face need show less."""
_BORROWED_SHADOW = 0.3
_EDGE_MM = 4.0
_PLAIN_FACE = 5.0
"""A face this clear, from the field's edge on, needs no shadow: there is none in clear water."""
_WATER_SHARE, _LONGEST_STRAND_MM = 0.35, 40.0
"""A strand of fat can be as plain, but is short and has over this share of its grey round it."""
_LEAST_TISSUE_SHADOW = 0.3
"""Where there is tissue to darken, a long strand gives itself away by casting no shadow."""
_FAINTEST_FACE = 1.0
"""Below this a shadow may still show the rod, but not where it ends."""
_SHORTEST_PLAIN_MM = 20.0
_LONGER_THAN_GAS_MM = 24.0
"""A pocket of bowel gas has a bright face and a shadow too, but only for 15 mm or so."""
_SHADOWED_SHARE = 0.45
_BLURRED_MM = 1.0
_DARKEST_ENTRY = -6.0
_STEEPEST_RISE = 0.15


def strength(view: View, shaft: Shaft) -> float:
    """Grows with the clearness of the face, of the shadow from the field's edge on, and length."""
    profile, line = shaft.profile, shaft.line
    if lies_like_a_rib(view, line.middle_mm, line.direction) or _cuts_across_a_shadow(shaft):
        return 0.0
    stop = max(round(shaft.tip_step), shaft.start + 1)
    shown, from_edge = slice(shaft.start, stop), shaft.start * STEP_MM <= _EDGE_MM
    face_grey, ring_greys = profile.face[shown].mean(), profile.ring[shown].mean(axis=0)
    contrasts = face_grey - ring_greys
    face = float(profile.face_evidence[shown].clip(-2, 10).mean())
    shadows = profile.shadow_evidence.clip(-2, 8)
    # A leaflet beyond a rod's tip must not borrow the shadow of the rod.
    shadow = min(float(shadows[:stop].mean()), float(shadows[shown].mean()) + _BORROWED_SHADOW)
    roundness = _LEAST_ROUNDNESS
    entry_shadow = shadow if from_edge else profile.shadow_evidence[: shaft.start].mean()
    shadowing = min(shadow, entry_shadow) >= _CLEAR_SHADOW and line.length_mm >= _CLEAR_SHADOW_MM
    if shadowing and face >= _FAINTEST_FACE:
        # Step by step, speckle always offers a faint face some rival; the means do not.
        face, roundness = max(face, contrasts.min() / profile.face_noise), _SHADOWING_ROUNDNESS
    if contrasts.min() <= max(roundness * contrasts.max(), 0):
        return 0.0
    plain = face >= _PLAIN_FACE and line.length_mm >= _SHORTEST_PLAIN_MM
    in_tissue = ring_greys.mean() > _WATER_SHARE * face_grey
    strand = in_tissue and (line.length_mm < _LONGEST_STRAND_MM or shadow < _LEAST_TISSUE_SHADOW)
    if plain and from_edge and not strand and shadow > -1:
        shadow = max(shadow, 2.0)
    # A clearer face still wins among rivals, which keeps the ring-down from being taken for it.
    face = min(face, 3 + face / 4)
    length = np.sqrt(min(line.length_mm, 80)) * min(line.length_mm / _LONGER_THAN_GAS_MM, 1)
    return float(max(face, 0) * np.clip(shadow, 0, 5) * length)


def casts_a_shadow(view: View, shaft: Shaft) -> bool:
    """Such a line is worth fitting again, even if it has missed the face."""
    line, shadows = shaft.line, shaft.profile.shadow_evidence[shaft.start : shaft.stop]
    is_rib = lies_like_a_rib(view, line.middle_mm, line.direction)
    return bool(shadows.mean() >= _CLEAR_SHADOW and not is_rib)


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
    tip, blurred = round(shaft.tip_step), round(_BLURRED_MM / STEP_MM)
    reach = blurred + round(_EDGE_MM / STEP_MM)
    flanks = shaft.profile.ring[:, :2].mean(axis=1)
    if not reach <= tip < len(flanks) - blurred:
        return True
    face = shaft.profile.face[tip - reach : tip].mean()
    before = flanks[tip - reach : tip - blurred].mean()
    after = flanks[tip + blurred : tip + reach].mean()
    return bool(before > _SHADOWED_SHARE * face and after < _SHADOWED_SHARE * before)
