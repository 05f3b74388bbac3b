"""The eleven approaches of Bartlett 2011, 4.4: each an edge filter, a tracker and a fitter."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from appliance.guidance.kidney.registration import Fit, Warp
from appliance.guidance.kidney.thesis.contours import PRIOR_GUIDED, RADIAL, Path, Seek, Tracker
from appliance.guidance.kidney.thesis.edges import B_MODE, CANNY, PHASE, EdgeFilter, EdgeImages
from appliance.guidance.kidney.thesis.fitters import (
    NoEdgesError,
    Scene,
    cma_on_points,
    cma_on_slices,
    icp,
    icp_outside_band,
    level_set_and_cpd,
    ukf,
)
from appliance.guidance.kidney.thesis.guides import guides_of
from appliance.guidance.kidney.thesis.pictures import Pictures
from calibration.arrays import Matrix, Points
from calibration.transforms import apply
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Sweep


class Approach(NamedTuple):
    edge_filter: EdgeFilter
    tracker: Tracker
    fitter: Callable[[Scene], Fit]
    passes: int = 2

    def fit(
        self, sweep: Sweep, plan: Plan, ct_to_reference: Matrix, clicks_mm: Points | None = None
    ) -> Fit:
        images, warp = EdgeImages(Pictures(sweep), self.edge_filter), None
        for _ in range(self.passes):
            prior = plan.kidney.transformed(ct_to_reference)
            guides = guides_of(prior, images.pictures.planes_to_reference)
            if len(guides.planes) < 2:
                return Fit(ct_to_reference, failure="the starting pose lies outside the sweep")
            images.prepare(guides.planes)
            try:
                step = self.fitter(Scene(prior, guides, images, self.tracker, clicks_mm))
            except NoEdgesError:
                return Fit(ct_to_reference, failure="too few edges lie near the starting pose")
            warp = step.warp and partial(_warp_in_ct, step.warp, ct_to_reference)
            ct_to_reference = step.ct_to_reference @ ct_to_reference
            if step.failure:
                return Fit(ct_to_reference, warp, step.failure)
        return Fit(ct_to_reference, warp)


_RADIAL_STAR = Tracker(RADIAL, Seek.DARK_TO_LIGHT)
_RADIAL_BRIGHTEST = Tracker(RADIAL, Seek.BRIGHTEST)
_PRIOR_BRIGHTEST = Tracker(PRIOR_GUIDED, Seek.BRIGHTEST)
_NEAR_PRIOR = Tracker(Path(radial=False, range_mm=10.0), Seek.BRIGHTEST)

APPROACHES = {
    "radial-icp": Approach(B_MODE, _RADIAL_STAR, icp),
    "radial-ukf": Approach(B_MODE, _RADIAL_STAR, ukf),
    "radial-canny-icp": Approach(CANNY, _RADIAL_BRIGHTEST, icp),
    "radial-phase-icp": Approach(PHASE, _RADIAL_BRIGHTEST, icp),
    "prior-icp": Approach(B_MODE, Tracker(PRIOR_GUIDED, Seek.DARK_TO_LIGHT), icp),
    "prior-canny-icp": Approach(CANNY, _PRIOR_BRIGHTEST, icp),
    "prior-phase-icp": Approach(PHASE, Tracker(PRIOR_GUIDED, Seek.LIGHT_TO_DARK), icp_outside_band),
    "cma-points": Approach(B_MODE, _RADIAL_STAR, cma_on_points, passes=1),
    "cma-canny": Approach(CANNY, _NEAR_PRIOR, cma_on_slices, passes=1),
    "cma-phase": Approach(PHASE, _NEAR_PRIOR, partial(cma_on_slices, fill_gaps=True), passes=1),
    "levelset-cpd": Approach(CANNY, _PRIOR_BRIGHTEST, level_set_and_cpd, passes=1),
}


def fit_approach(
    name: str,
    sweep: Sweep,
    plan: Plan,
    start_ct_to_reference: Matrix,
    clicks_reference_mm: Points | None = None,
) -> Fit:
    """Improve a rough pose. Clicks serve only the level set, as edges that are certain."""
    return APPROACHES[name].fit(sweep, plan, start_ct_to_reference, clicks_reference_mm)


def _warp_in_ct(warp: Warp, ct_to_reference: Matrix, points_ct_mm: Points) -> Points:
    return apply(np.linalg.inv(ct_to_reference), warp(apply(ct_to_reference, points_ct_mm)))
