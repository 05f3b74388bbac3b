"""The default registration: search, refine the best few, judge."""

from collections.abc import Sequence

import numpy as np

from appliance.guidance.kidney.breath import Motion, breath_spread_mm
from appliance.guidance.kidney.clicks import click_gaps_mm, click_misfit
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.refine import FINE_MM, Alignment, refined
from appliance.guidance.kidney.search import candidate_poses
from appliance.guidance.kidney.trust import Verdict, judge
from calibration.arrays import Matrix, Points

NO_CLICKS: Points = np.zeros((0, 3))
CONTENDING_SHARE = 0.68
"""A candidate is refined if the search scored it this well against the best."""
BREATHING_WIDTHS_MM = (3.0, 2.4, 1.6, FINE_MM)
BREATHING_COST = 8.0
"""What a breath must add to the log-posterior to be believed: its unknowns also fit noise."""
STILL_STRENGTH = 0.95
KEPT_STRENGTH = 0.8
"""A pose followed to the next sweep must keep this much of its strength, or be sought afresh."""


def acquire(
    picture: Picture,
    model: KidneyModel,
    *,
    clicks_mm: Points = NO_CLICKS,
    hints: Sequence[Matrix] = (),
) -> Verdict:
    """Find the kidney from nothing."""
    alignments = contenders(picture, model, clicks_mm, hints)
    return judge(alignments[0], rivals=alignments[1:], clicks_mm=clicks_mm)


def contenders(
    picture: Picture, model: KidneyModel, clicks_mm: Points, hints: Sequence[Matrix]
) -> list[Alignment]:
    """The search's candidates, refined, best first."""

    def merit(alignment: Alignment) -> float:
        gaps_mm = click_gaps_mm(model, clicks_mm, alignment.ct_to_reference)
        return alignment.score - float(click_misfit(gaps_mm))

    candidates = candidate_poses(picture, model, clicks_mm=clicks_mm, hints=hints)
    best_score = candidates[0][1]
    alignments = [
        refined(Alignment.at(picture, model, pose))
        for pose, score in candidates
        if best_score - score <= (1 - CONTENDING_SHARE) * abs(best_score)
    ]
    alignments.sort(key=merit, reverse=True)
    moving = [breathing(alignment) for alignment in alignments[:2]]
    if max(map(merit, moving)) > merit(alignments[0]) + BREATHING_COST:
        return sorted(moving + [breathing(one) for one in alignments[2:]], key=merit, reverse=True)
    return alignments


def breathing(still: Alignment) -> Alignment:
    """Refit with a breath; the pose then holds for when the sweep crossed the kidney's middle."""
    picture, model, pose = still.picture, still.model, still.ct_to_reference
    motion = Motion.breathing(
        picture.sweep.times_s, still.middle_slice, breath_spread_mm(model, pose)
    )
    return refined(Alignment.at(picture, model, pose, motion), BREATHING_WIDTHS_MM)


def follow(picture: Picture, last: Verdict, motion: Motion | None = None) -> Verdict | None:
    """Carry a trusted pose to the next sweep; None if it does not hold there as well.

    `motion` is what is known of the kidney's shift at each slice; without it, a breath is fitted
    if the capsule has blurred.
    """
    before = last.alignment
    alignment = refined(Alignment.at(picture, before.model, before.ct_to_reference, motion))
    verdict = judge(alignment, rivals=(), clicks_mm=NO_CLICKS)
    as_sharp = verdict.support.strength >= STILL_STRENGTH * last.support.strength
    if motion is None and (before.moving or not as_sharp):
        moving = breathing(alignment)
        if moving.score > alignment.score + BREATHING_COST:
            verdict = judge(moving, rivals=(), clicks_mm=NO_CLICKS)
    holds = verdict.trusted and verdict.support.strength >= KEPT_STRENGTH * last.support.strength
    return verdict if holds else None
