"""Decides whether a pose may be shown, and if not, what the operator should do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from appliance.guidance.kidney.refine import FINE_MM, UNSETTLED_MM, Alignment, refined
from appliance.guidance.kidney.support import Support, evidence, sharpness, tightness
from calibration.arrays import Floats, Points
from calibration.transforms import apply

MAX_BOUND_MM = 5.0
MIN_COVERAGE = 0.25
MIN_STRENGTH = 0.27
MIN_TIGHTNESS = 0.6
MIN_BENT_TIGHTNESS = 0.935
"""A bend can draw another patient's kidney most of the way onto this one, but not all of it."""
MAX_BEND = 6.0
"""The length of the bend's unknowns, in deviations. A 5 mm deformation needs about 4."""
MIN_MARGIN = 0.1
"""By how much of its own evidence a pose must beat every rival."""
FAINT_TIGHTNESS = 0.9
MAX_FAINT_SCATTER_MM = 1.3
"""A faint capsule loosens the right fit too, but its patches still agree on the pose."""
MIN_FAINT_MARGIN = 0.2
FAINT_MARGIN_PER_MM = 0.27
"""A faint fit must beat its rivals in sharpness instead, and by more the more it scatters."""
RIVAL_MM = 5.0
MAX_CLICK_GAP_MM = 5.0
CLICKS_TO_RULE_OUT = 3
SCATTER_TO_BOUND = 2.0
FAINT_SCATTER_TO_BOUND = 3.5
"""Part of a faint fit may lie on a neighbour's edge, which no scatter reveals."""
SOUND_SPEED_ERROR = 0.016
"""Tissue is slower or faster than the scanner assumes, and one picture cannot tell."""
POORLY_SEEN = 0.5


@dataclass(frozen=True, eq=False)
class Verdict:
    alignment: Alignment
    support: Support
    trusted: bool
    reason: str
    error_bound_mm: float | None
    """None when the pose may be wrong altogether."""
    earlier_tightness: float = 0.0
    """The tightness when a breath and a bend were last tried, if that was on an earlier sweep."""


def judge(alignment: Alignment, *, rivals: Sequence[Alignment], clicks_mm: Points) -> Verdict:
    support = Support.of(alignment)
    if len(clicks_mm) >= CLICKS_TO_RULE_OUT:
        rivals = [one for one in rivals if not click_doubt(one.click_gaps_mm(clicks_mm))]
    hindrance = _hindrance(alignment)
    if doubt := _doubt(alignment, support, rivals, clicks_mm, hindrance):
        return Verdict(alignment, support, False, doubt, None)
    bound_mm = float(np.hypot(_bound_mm(alignment, support), _near_rival_mm(alignment, rivals)))
    if bound_mm > MAX_BOUND_MM:
        remedy = hindrance or "move the probe to see more of the capsule"
        reason = f"the pose could be {bound_mm:.0f} mm off; {remedy}"
        return Verdict(alignment, support, False, reason, bound_mm)
    reason = f"the plan fits the {support.coverage:.0%} of the capsule that is in view"
    return Verdict(alignment, support, True, "; ".join(filter(None, [reason, hindrance])), bound_mm)


def margin(
    alignment: Alignment, rivals: Sequence[Alignment], merit: Callable[[Alignment], float]
) -> float:
    merits = [merit(one) for one in rivals if alignment.separation_mm(one.placed) > RIVAL_MM]
    return 1 - max(merits, default=0.0) / max(merit(alignment), 1e-9)


def _near_rival_mm(alignment: Alignment, rivals: Sequence[Alignment]) -> float:
    """How far off the pose is if another, too near to be a rival but about as good, is right."""
    as_good = (one for one in rivals if one.score > (1 - MIN_MARGIN) * alignment.score)
    plain = tightness(alignment) >= FAINT_TIGHTNESS and not (alignment.bent or alignment.moving)
    gaps_mm = [0.0]
    for one in as_good:
        gap_mm = alignment.separation_mm(one.placed)
        if plain and UNSETTLED_MM < gap_mm <= RIVAL_MM:
            # It may only have stopped short of this very pose. A faint fit drifts either way.
            gap_mm = min(gap_mm, alignment.separation_mm(refined(one, [FINE_MM] * 2).placed))
        gaps_mm.append(gap_mm)
    return max(gap_mm for gap_mm in gaps_mm if gap_mm <= RIVAL_MM)


def click_doubt(gaps_mm: Floats) -> str | None:
    if not len(gaps_mm) or np.median(gaps_mm) <= MAX_CLICK_GAP_MM:
        return None
    return (
        f"the clicks lie {np.median(gaps_mm):.0f} mm from the best fit; "
        "click on the kidney's outer edge, or clear them"
    )


def _doubt(
    alignment: Alignment,
    support: Support,
    rivals: Sequence[Alignment],
    clicks_mm: Points,
    hindrance: str | None,
) -> str | None:
    """Why the pose may be wrong altogether."""
    if doubt := click_doubt(alignment.click_gaps_mm(clicks_mm)):
        return doubt
    if support.strength < MIN_STRENGTH:
        return "no kidney that fits the plan is in view; centre the probe on it, along its length"
    if support.coverage < MIN_COVERAGE:
        return f"too little of the kidney is seen; {hindrance or 'move the probe'}"
    faint = support.tightness < FAINT_TIGHTNESS
    loose = support.tightness < (MIN_BENT_TIGHTNESS if alignment.bent else MIN_TIGHTNESS)
    strained = np.linalg.norm(alignment.bend) > MAX_BEND
    if loose or strained or (faint and support.scatter_mm > MAX_FAINT_SCATTER_MM):
        return (
            "nothing in view matches the plan's outline; centre the probe on the kidney, "
            "and check the patient, the side and the probe's profile"
        )
    if faint:
        least = max(MIN_FAINT_MARGIN, FAINT_MARGIN_PER_MM * support.scatter_mm)
        contested = margin(alignment, rivals, sharpness) < least
    else:
        contested = margin(alignment, rivals, evidence) < MIN_MARGIN
    if contested:
        remedy = hindrance or "move the probe, or click on the kidney's edge near each pole"
        return f"more than one pose fits the picture; {remedy}"
    return None


def _bound_mm(alignment: Alignment, support: Support) -> float:
    probe_mm = alignment.picture.sweep.transducer_to_reference[:3, 3]
    range_mm = max(
        np.linalg.norm(apply(alignment.ct_to_reference, points) - probe_mm, axis=1).mean()
        for points in alignment.model.targets_mm
    )
    factor = FAINT_SCATTER_TO_BOUND if support.tightness < FAINT_TIGHTNESS else SCATTER_TO_BOUND
    return float(np.hypot(factor * support.scatter_mm, SOUND_SPEED_ERROR * range_mm))


def _hindrance(alignment: Alignment) -> str | None:
    """The third of the kidney that is worst seen, if badly, and what to do about it."""
    model, edges = alignment.model, alignment.edges
    along_mm = (model.points_mm - model.centre_mm) @ model.kidney_to_ct[:3, 0]
    thirds = np.digitize(along_mm, np.quantile(along_mm, [1 / 3, 2 / 3]))
    seen, in_view = (np.bincount(thirds, one, 3) for one in (edges.seen, edges.in_view))
    sizes = np.bincount(thirds, minlength=3)
    worst = int(np.argmin(seen / sizes))
    if seen[worst] >= POORLY_SEEN * sizes[worst]:
        return None
    part = ("the lower pole", "the middle of the kidney", "the upper pole")[worst]
    if sizes[worst] - in_view[worst] > in_view[worst] - seen[worst]:
        return f"{part} is out of view: slide or tilt the probe toward it"
    return f"{part} is in shadow: move the probe off the rib or gas"
