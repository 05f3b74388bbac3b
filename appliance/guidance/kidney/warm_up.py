"""Compiles or loads the kernels before they are needed."""

import numpy as np
from scipy.spatial import ConvexHull

from appliance.guidance.kidney.auto import acquire
from appliance.guidance.kidney.follower import Follower
from appliance.guidance.kidney.methods import AUTO
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.search import QUICK
from appliance.guidance.kidney.thesis.approaches import fit_approach
from appliance.guidance.kidney.votes import sphere_points
from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sweep import Slice, Sweep

GLANCE = QUICK._replace(range_mm=(4, 4, 4), voting_points=16, rounds=((1, 50, 2, 1.0),))


def warm_up(method: str = AUTO) -> None:
    """Look for an ellipsoid in a small sweep of noise."""
    points_mm = sphere_points(300) * [22, 20, 40]
    triangles = ConvexHull(points_mm).simplices.astype(np.int64)
    inward = np.linalg.det(points_mm[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    model = KidneyModel.of(Plan(Surface(points_mm, triangles), "left"))
    probe = BUILT_IN_PROBES["4dc7"]
    noise = np.random.default_rng(0).integers(255, size=(32, 64, 300), dtype=np.uint8)
    slices = [
        Slice(echoes, probe.geometry(*echoes.shape), n / 30, n / 30, n - 15.5)
        for n, echoes in enumerate(noise)
    ]
    picture = Picture.of(Sweep.of(slices, probe.motor))
    verdict = acquire(picture, model, efforts=[GLANCE])
    if method != AUTO:
        fit_approach(method, picture.sweep, model.plan, verdict.alignment.ct_to_reference)
    Follower(verdict).offer_slice(slices[0])
