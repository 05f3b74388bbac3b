"""The last stage of each approach: from edges round the prior to a motion of it.

Modules that load a heavy library are imported by the fitter that needs them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from appliance.guidance.kidney.model import spread_order
from appliance.guidance.kidney.registration import Fit
from appliance.guidance.kidney.thesis import cpd
from appliance.guidance.kidney.thesis.contours import EdgePoints, Tracker
from appliance.guidance.kidney.thesis.convergence import unconverged
from appliance.guidance.kidney.thesis.edges import EdgeImages
from appliance.guidance.kidney.thesis.guides import Guides
from appliance.guidance.kidney.thesis.icp import fit_icp
from appliance.guidance.kidney.thesis.strength import edge_strengths
from appliance.guidance.kidney.thesis.ukf import fit_ukf
from calibration.arrays import Floats, Points
from calibration.transforms import apply, compose
from drivers.imaging.plan import Surface

MIN_EDGE_POINTS = 30
CPD_SOURCE_POINTS, CPD_TARGET_POINTS = 1000, 3000
CPD_WIDTH_MM = 40.0
CPD_STIFFNESS = 2.0
CPD_START_VARIANCE_MM2 = 16.0


class NoEdgesError(Exception):
    """There is nothing to fit to."""


@dataclass(frozen=True, eq=False)
class Scene:
    """What a fitter works from, in Reference. Its fit moves `prior` within Reference."""

    prior: Surface
    guides: Guides
    images: EdgeImages
    tracker: Tracker
    clicks_mm: Points | None

    def contour_mm(self) -> Points:
        return _enough(self.tracker.contour(self.images, self.guides)).points_mm

    def strengths(self, *, fill_gaps: bool, clicks_mm: Points | None = None) -> Floats:
        strengths = edge_strengths(
            self.images,
            self.guides,
            range_mm=self.tracker.path.range_mm,
            fill_gaps=fill_gaps,
            clicks_mm=clicks_mm,
        )
        if np.count_nonzero(strengths.any(axis=(1, 2))) < 2:
            raise NoEdgesError
        return strengths


def icp(scene: Scene) -> Fit:
    return fit_icp(scene.prior, scene.contour_mm())


def icp_outside_band(scene: Scene) -> Fit:
    """A band's outside lies a little beyond the capsule, and would pull the prior toward it."""
    return fit_icp(scene.prior, scene.contour_mm(), with_offset=True)


def ukf(scene: Scene) -> Fit:
    return fit_ukf(scene.prior, scene.contour_mm())


def cma_on_points(scene: Scene) -> Fit:
    from appliance.guidance.kidney.thesis.cma import fit_to_points

    candidates = scene.tracker.candidates(scene.images, scene.guides)
    return fit_to_points(scene.prior, *_enough(candidates))


def cma_on_slices(scene: Scene, *, fill_gaps: bool = False) -> Fit:
    from appliance.guidance.kidney.thesis.cma import fit_to_slices

    return fit_to_slices(scene.prior, scene.images.pictures, scene.strengths(fill_gaps=fill_gaps))


def level_set_and_cpd(scene: Scene) -> Fit:
    from appliance.guidance.kidney.thesis.levelset import segment

    strengths = scene.strengths(fill_gaps=True, clicks_mm=scene.clicks_mm)
    found_mm = segment(scene.prior, scene.images.pictures, strengths)
    if len(found_mm) < MIN_EDGE_POINTS:
        raise NoEdgesError
    source_mm = scene.prior.points_mm[spread_order(scene.prior.points_mm, CPD_SOURCE_POINTS)]
    drift = cpd.coherent_point_drift(
        source_mm,
        found_mm[spread_order(np.ascontiguousarray(found_mm), CPD_TARGET_POINTS)],
        width_mm=CPD_WIDTH_MM,
        stiffness=CPD_STIFFNESS,
        variance_mm2=CPD_START_VARIANCE_MM2,
    )
    # The pose takes the rigid part of the drift, and the warp only what is left.
    moved_mm = drift(source_mm)
    before_mm, after_mm = source_mm.mean(axis=0), moved_mm.mean(axis=0)
    turn = Rotation.align_vectors(moved_mm - after_mm, source_mm - before_mm)[0].as_matrix()
    rigid = compose(turn, after_mm - turn @ before_mm)
    return Fit(
        rigid,
        warp=lambda points_mm: apply(np.linalg.inv(rigid), drift(points_mm)),
        failure=None if drift.converged else unconverged("CPD", cpd.MAX_ITERATIONS),
    )


def _enough(edges: EdgePoints) -> EdgePoints:
    if len(edges.points_mm) < MIN_EDGE_POINTS:
        raise NoEdgesError
    return edges
