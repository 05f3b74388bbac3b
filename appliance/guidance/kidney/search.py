"""Finds the poses worth refining, with no starting point."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from appliance.guidance.kidney.clicks import CLICK_ERROR_MM, click_gaps_mm, click_misfit
from appliance.guidance.kidney.climb import climbed
from appliance.guidance.kidney.field import EdgeField
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.template import Template
from appliance.guidance.kidney.votes import best_placings
from calibration.arrays import Floats, Matrix, Points
from calibration.transforms import apply

DISTINCT_MM = 6.0
CANDIDATES = 8
CLICK_WEIGHT = 0.006
"""What a unit of the clicks' log-likelihood is worth in score."""


class Effort(NamedTuple):
    ridge: float
    region: float
    range_mm: tuple[float, float, float]
    """How far from its usual place the kidney's centre is sought."""
    voting_points: int
    per_turn: int
    rounds: tuple[tuple[int, int, int, float], ...]
    """Each climbs from (so many poses, with so many points, in so many steps, from this mm)."""


QUICK = Effort(0.5, 0.7, (72, 48, 60), 208, 3, ((320, 300, 12, 3.0), (48, 1000, 12, 1.5)))
THOROUGH = Effort(2.2, 0.35, (108, 52, 72), 320, 6, ((1200, 400, 12, 3.5), (100, 1200, 12, 1.5)))
"""For a kidney at the edge of the view, or no darker than its fat, whose band is all there is."""


def candidate_poses(
    field: EdgeField,
    model: KidneyModel,
    effort: Effort,
    *,
    clicks_mm: Points,
    hints: Sequence[Matrix] = (),
) -> list[tuple[Matrix, float]]:
    """Distinct Ct-to-Reference matrices with their scores, best first. Hints are tried too."""
    reference_to_transducer = np.linalg.inv(field.transducer_to_reference)
    ct_to_kidney = np.linalg.inv(model.kidney_to_ct)
    clicks_mm = apply(reference_to_transducer, clicks_mm)

    template_of = partial(Template.of, model, ridge=effort.ridge, region=effort.region)

    def less_clicks(placings: Floats, scores: Floats, error_mm: float) -> Floats:
        gaps_mm = click_gaps_mm(model, clicks_mm, placings @ ct_to_kidney)
        return scores - CLICK_WEIGHT * click_misfit(gaps_mm, error_mm=error_mm)

    placings, scores = best_placings(
        field,
        template_of(effort.voting_points),
        clicks_mm,
        range_mm=np.array(effort.range_mm),
        per_turn=effort.per_turn,
    )
    scores = less_clicks(placings, scores, 2 * CLICK_ERROR_MM)
    for hint in hints:
        placings = np.concatenate([placings, [reference_to_transducer @ hint @ model.kidney_to_ct]])
        scores = np.append(scores, np.inf)
    for count, points, steps, first_step_mm in effort.rounds:
        placings, scores = climbed(
            field,
            template_of(points),
            placings[_distinct_best(placings, scores, count)],
            steps_mm=np.geomspace(first_step_mm, first_step_mm / 6, steps),
        )
        scores = less_clicks(placings, scores, CLICK_ERROR_MM)
    return [
        (field.transducer_to_reference @ placings[n] @ ct_to_kidney, float(scores[n]))
        for n in _distinct_best(placings, scores, CANDIDATES)
    ]


def _distinct_best(placings: Floats, scores: Floats, count: int) -> list[int]:
    # Distances between these rows are root-mean-square displacements of a kidney-sized body.
    rows_mm = (placings[:, :3] * [30, 17, 17, 1]).reshape(len(placings), -1)
    free, chosen = np.ones(len(scores), bool), list[int]()
    for index in np.argsort(-scores):
        if free[index] and len(chosen) < count:
            chosen.append(int(index))
            gaps_mm = rows_mm - rows_mm[index]
            free &= np.einsum("ij,ij->i", gaps_mm, gaps_mm) > DISTINCT_MM**2
    return chosen
