"""The default registration: search, refine the best few, judge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from appliance.guidance.kidney.breath import Motion
from appliance.guidance.kidney.clicks import click_misfit
from appliance.guidance.kidney.field import EdgeField
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.refine import FINE_MM, UNSETTLED_MM, Alignment, refined
from appliance.guidance.kidney.search import QUICK, THOROUGH, Effort, candidate_poses
from appliance.guidance.kidney.support import tightness
from appliance.guidance.kidney.trust import RIVAL_MM, Verdict, judge
from calibration.arrays import Matrix, Points
from calibration.transforms import rigid_motion, rotate

NO_CLICKS: Points = np.zeros((0, 3))
CONTENDING_SHARE = 0.68
"""A candidate is refined if the search scored it this well against the best."""
LOOSE_WIDTHS_MM = (3.0, 2.4, 1.6, FINE_MM)
BREATH_COST = (2.0, 0.015, 0.25)
BEND_COST = (3.0, 0.025, 0.6)
"""What each must add to the log-posterior to be believed, outright, as a share of it, and as
a share of the misfit that remains. Their unknowns also fit noise, and the difference between two
smoothings of one kidney."""
ALIKE_MM = 2.5
ROLLS_DEG = (-14.0, 14.0)
SLIPPED_SHARE = 0.02
MOST_LOOSE_RIVALS = 3
PLAIN_TIGHTNESS = 0.94
"""A fit this tight needs no second search for a better one."""
FOLLOWING_WIDTHS_MM = (2.0, FINE_MM)
SLACKENING = 0.02
KEPT_STRENGTH = 0.8
"""A pose followed to the next sweep must keep this much of its strength, or be sought afresh."""


def acquire(
    picture: Picture,
    model: KidneyModel,
    *,
    clicks_mm: Points = NO_CLICKS,
    hints: Sequence[Matrix] = (),
    efforts: Sequence[Effort] = (QUICK, THOROUGH),
) -> Verdict:
    """Find the kidney from nothing."""
    field = EdgeField.of(picture)
    rigid: list[Alignment] = []
    loose: list[Alignment] = []
    for effort in efforts:
        candidates = candidate_poses(field, model, effort, clicks_mm=clicks_mm, hints=hints)
        best_score = candidates[0][1]
        rigid += [
            refined(Alignment.at(picture, model, pose))
            for pose, score in candidates
            if best_score - score <= (1 - CONTENDING_SHARE) * abs(best_score)
        ]
        best, *rivals = _ranked(rigid, loose, clicks_mm)
        verdict = judge(best, rivals=rivals, clicks_mm=clicks_mm)
        loose = [one for one in (best, *rivals) if one.moving or one.bent]
        if verdict.trusted and verdict.support.tightness >= PLAIN_TIGHTNESS:
            break
    return verdict


def _ranked(rigid: list[Alignment], earlier: list[Alignment], clicks_mm: Points) -> list[Alignment]:
    """Best first, with a breath or a bend if the best needs one.

    `earlier` are the freer fits from the search before, which this one may fail to reach again.
    """

    def merit(alignment: Alignment) -> float:
        return alignment.score - float(click_misfit(alignment.click_gaps_mm(clicks_mm)))

    alignments = sorted(rigid, key=merit, reverse=True)
    best, passed_over = loosened(alignments[0], or_else=alignments[1:2])
    # Rivals get the same freedom, or the margin over them would mean nothing.
    if best.moving or best.bent:
        rivals = [one for one in alignments if best.separation_mm(one.placed) > RIVAL_MM]
        alignments = [best, *(_as_free_as(best, one) for one in rivals[:MOST_LOOSE_RIVALS])]
        alignments += [one for one in earlier if (one.moving, one.bent) == (best.moving, best.bent)]
    if best.bent:
        alignments += _rolled(max(alignments, key=merit))
    # A freer fit that did not earn its cost is still a rival, if it is better and lies elsewhere.
    doubts = [
        one
        for one in passed_over + earlier
        if one.score > best.score and best.separation_mm(one.placed) > RIVAL_MM
    ]
    return sorted(alignments, key=merit, reverse=True) + doubts


def _rolled(bent: Alignment) -> list[Alignment]:
    """A bent kidney can roll about its length and still lie on the capsule, so try it rolled."""
    length = rotate(bent.ct_to_reference, bent.model.kidney_to_ct[:3, 0])
    rolls = (
        rigid_motion(np.radians(roll_deg) * length, np.zeros(3), centre_mm=bent.centre_mm)
        for roll_deg in ROLLS_DEG
    )
    starts = (
        replace(bent, ct_to_reference=roll @ bent.ct_to_reference, bend=0 * bent.bend)
        for roll in rolls
    )
    return [refined(start, LOOSE_WIDTHS_MM) for start in starts]


def loosened(
    rigid: Alignment, *, or_else: Sequence[Alignment] = ()
) -> tuple[Alignment, list[Alignment]]:
    """Add a breath, a bend or both, if that explains the picture better than chance would.

    Also returns the freer fits of `rigid` that were tried.
    """

    def worth(one: Alignment, *, breathes: bool = False) -> float:
        costs = (breathes or one.moving) * np.array(BREATH_COST) + one.bent * np.array(BEND_COST)
        return float(one.score - costs @ [1, rigid.score, _misfit(one)])

    def freed(start: Alignment) -> list[Alignment]:
        # Neither can gain more than the misfit that there is.
        kinds = (breathing, start.moving, BREATH_COST), (bending, start.bent, BEND_COST)
        return [
            free(start)
            for free, already, cost in kinds
            if not already and _misfit(rigid) > np.dot(cost, [1, rigid.score, 0])
        ]

    tried = freed(rigid)
    others = or_else if tightness(rigid) < PLAIN_TIGHTNESS else ()
    options = [rigid, *tried, *(one for other in others for one in freed(other))]
    unbent = max((one for one in options if one is rigid or not one.bent), key=worth)
    # A bend can mimic a breath, so where a breath fits, a bend must beat it by its whole cost.
    best = max([unbent, *options], key=lambda one: worth(one, breathes=unbent.moving))
    keenest = max(options, key=lambda one: one.score)
    if best.moving and keenest.bent and best.separation_mm(keenest.placed) > ALIKE_MM:
        # Either could be right, and it matters which: allow both, and let the bound say so.
        best = bending(best)
    elif best is not rigid and best.moving != best.bent:
        best = max(best, bending(best) if best.moving else breathing(best), key=worth)
    return best, tried


def _misfit(alignment: Alignment) -> float:
    """The score that the patches would gain by moving on their own."""
    return alignment.score * (1 / max(tightness(alignment), 0.5) - 1)


def _as_free_as(best: Alignment, rival: Alignment) -> Alignment:
    rival = rival.with_bend() if best.bent else rival
    return breathing(rival) if best.moving else bending(rival)


def breathing(still: Alignment) -> Alignment:
    return _refitted(still.with_breath())


def bending(rigid: Alignment) -> Alignment:
    return _refitted(rigid.with_bend())


def _refitted(start: Alignment) -> Alignment:
    """Blurred curves reach further, but can draw a faint capsule onto a neighbour's edge."""
    wide = refined(start, LOOSE_WIDTHS_MM)
    narrow_is_safer = wide.score < (1 - SLIPPED_SHARE) * start.score
    return refined(start, LOOSE_WIDTHS_MM[-2:]) if narrow_is_safer else wide


def follow(picture: Picture, last: Verdict, motion: Motion | None = None) -> Verdict | None:
    """Carry a trusted pose to the next sweep; None if it does not hold there as well.

    `motion` is what is known of the kidney's shift at each slice; without it, a breath or a bend is
    tried if the capsule has blurred.
    """
    start = last.alignment.on(picture)
    alignment = refined(start.with_motion(motion) if motion else start, FOLLOWING_WIDTHS_MM)
    if alignment.separation_mm(start.placed) > UNSETTLED_MM:
        alignment = refined(alignment)
    verdict = judge(alignment, rivals=(), clicks_mm=NO_CLICKS)
    earlier = last.earlier_tightness or last.support.tightness
    if verdict.support.tightness < earlier - SLACKENING:
        verdict = judge(loosened(alignment)[0], rivals=(), clicks_mm=NO_CLICKS)
    else:
        verdict = replace(verdict, earlier_tightness=earlier)
    holds = verdict.trusted and verdict.support.strength >= KEPT_STRENGTH * last.support.strength
    return verdict if holds else None
