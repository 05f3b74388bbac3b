"""Reads from a profile where the shaft runs, which end is the tip, and whether it is a rod."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from appliance.guidance.instrument.profile import STEP_MM, Profile, calmed, noise_of
from appliance.guidance.instrument.search import Line
from calibration.arrays import Floats, Points
from calibration.transforms import unit

_SHORTEST_RUN_MM = 10.0
_SPECKLE_MM = 3.0
"""About how far apart two readings must be to be independent."""
_MEMORY_MM = 30.0
"""A rod's echo changes along it with the angle of the beam."""
_DEEPER_TIP_ODDS = 8.0
"""The log odds that the deeper end is the tip, for a rod that points straight down."""
_LENGTH_ODDS_PER_MM = 0.6
"""A shaft is taken to go on only where something shows it, so a touching tip stays at the wall."""
_SHADOW_WEIGHT = 0.4
"""The beam's width blurs the shadow's edge, so it places the tip less well than the face."""
_FACE_SHARE, _SHADOW_SHARE = 0.6, 0.4
"""Where each counts as ended. Grey levels are compressed, which spreads bright things outward."""
_SPECKLE_SHARE = 0.12
"""The noise that each grey level of tissue adds."""
_LEVEL_SPREAD = 50.0
"""In squared grey levels. Among flanks more alike than this, the face is taken to be constant."""


@dataclass(frozen=True, eq=False)
class Shaft:
    """It comes in at the start of the profile, and shows clearly from `start` to `stop`."""

    profile: Profile
    start: int
    stop: int

    @classmethod
    def of(cls, profile: Profile) -> "Shaft | None":
        evidence = profile.face_evidence.clip(-2, 4.5) + 0.6 * profile.shadow_evidence.clip(-1.5, 3)
        totals = np.r_[0, np.cumsum(evidence - 0.9)]
        stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
        start, steps = int(np.argmin(totals[: stop + 1])), len(evidence)
        if (stop - start) * STEP_MM < _SHORTEST_RUN_MM:
            return None
        shaft = cls(profile, start, stop)
        # In bright tissue a shaft is too faint to join the run, but still leaves a trace.
        odds = _rod_odds(
            profile, np.r_[np.zeros(start), np.ones(stop - start), np.zeros(steps - stop)]
        )
        odds = odds.clip(-0.3, 0.3) - 0.03
        entry_odds = odds[:start].sum() - odds[stop:].sum()
        if entry_odds + _DEEPER_TIP_ODDS * shaft.direction[1] >= 0:
            return shaft
        return cls(profile.reversed(), steps - stop, steps - start)

    @cached_property
    def direction(self) -> Points:
        return unit(self.profile.points_mm[-1] - self.profile.points_mm[0])

    @property
    def line(self) -> Line:
        """The clear stretch, less its blurred ends."""
        stop = min(self.stop, max(round(self.tip_step), self.start + 1))
        middle_mm = self.profile.points_mm[self.start : stop].mean(axis=0)
        return Line(middle_mm, self.direction, max((stop - self.start) * STEP_MM - 3, 8))

    @cached_property
    def tip_step(self) -> float:
        """The median of the places where the shaft could end."""
        past_mm = (np.arange(len(self.profile.face)) - self.stop) * STEP_MM
        odds = _rod_odds(self.profile, np.exp(np.minimum(past_mm, 0) / _MEMORY_MM) * (past_mm < -2))
        totals = np.r_[0, np.cumsum(odds - _LENGTH_ODDS_PER_MM * STEP_MM)]
        totals[: (self.start + self.stop) // 2] = -np.inf
        chances = np.exp(totals - totals.max())
        return float(np.interp(0.5, np.cumsum(chances) / chances.sum(), np.arange(len(totals))))

    @property
    def face_end_mm(self) -> Points:
        end_mm: Points = (
            self.profile.points_mm[0] + (self.tip_step - 0.5) * STEP_MM * self.direction
        )
        return end_mm


def _rod_odds(profile: Profile, known: Floats) -> Floats:
    """Each step's log odds of holding a rod like the one at the steps that `known` weighs.

    The face is compared with what that rod shows among flanks as bright. Where tissue is as bright
    as the rod the face says nothing, and only the shadow can carry a touching tip past the wall.
    """
    known = known / known.sum()
    flanks = calmed(profile.ring[:, :2].mean(axis=1), 1.5)
    contrast, spread = profile.face - flanks, calmed(flanks) - known @ calmed(flanks)
    slope = (known @ (spread * contrast) - _LEVEL_SPREAD) / (known @ spread**2 + _LEVEL_SPREAD)
    expected = np.maximum(known @ contrast + min(slope, 0) * (flanks - known @ flanks), 0)
    noise = noise_of(contrast) + _SPECKLE_SHARE * np.maximum(flanks - np.median(flanks), 0)
    face_odds = expected * (contrast - _FACE_SHARE * expected) / noise**2

    lit, shadow = calmed(profile.lit.mean(axis=1)), profile.shadow
    expected = lit * max(known @ (shadow * lit) / max(known @ lit**2, 1e-9), 0)
    shadow_odds = expected * (shadow - _SHADOW_SHARE * expected) / noise_of(shadow) ** 2
    odds: Floats = (face_odds + _SHADOW_WEIGHT * shadow_odds) * STEP_MM / _SPECKLE_MM
    return odds
