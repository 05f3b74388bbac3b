import numpy as np
import pytest
from scipy.spatial import KDTree

from appliance.guidance.kidney.thesis.cma import fit_to_points, minimise
from appliance.guidance.kidney.thesis.cpd import coherent_point_drift
from appliance.guidance.kidney.thesis.icp import fit_icp
from appliance.guidance.kidney.thesis.levelset import evolve
from appliance.guidance.kidney.thesis.nearest import Matcher
from appliance.guidance.kidney.thesis.ukf import fit_ukf
from calibration.transforms import apply, rigid_motion, translation
from tests.unit.thesis.peers import pycpd_drift
from tests.unit.thesis.shapes import ellipsoid_surface, lumpy

SURFACE = lumpy(ellipsoid_surface()).transformed(translation([40, -90, 700]))
MOTION = rigid_motion([0.08, -0.1, 0.06], np.array([3, -2, 3]), centre_mm=SURFACE.points_mm.mean(0))
DRIFT = {"width_mm": 40.0, "stiffness": 2.0, "variance_mm2": 16.0}


def noisy_points():
    rng = np.random.default_rng(0)
    points_mm = apply(MOTION, rng.choice(SURFACE.points_mm, 1500)) + rng.normal(0, 0.4, (1500, 3))
    points_mm[:150] += rng.normal([8, 0, 0], 5, (150, 3))
    return points_mm


def test_walking_the_mesh_finds_what_a_tree_finds():
    points_mm = noisy_points()[150:]
    nearest = KDTree(SURFACE.points_mm).query(points_mm)[1]
    expected = np.sum((points_mm - SURFACE.points_mm[nearest]) * SURFACE.normals[nearest], axis=1)
    gaps_mm = np.abs(Matcher(SURFACE, points_mm).distances_mm(np.zeros(6)) - expected)
    assert np.mean(gaps_mm < 1e-9) > 0.9
    assert np.quantile(gaps_mm, 0.99) < 0.3


@pytest.mark.parametrize(
    "fitter",
    [
        fit_icp,
        fit_ukf,
        lambda surface, points: fit_to_points(surface, points, np.ones(len(points))),
    ],
    ids=["icp", "ukf", "cma"],
)
def test_a_known_motion_is_recovered_despite_outliers(fitter):
    fit = fitter(SURFACE, noisy_points())
    misses_mm = apply(fit.ct_to_reference, SURFACE.points_mm) - apply(MOTION, SURFACE.points_mm)
    assert fit.failure is None
    assert np.linalg.norm(misses_mm, axis=1).mean() < 0.4


def test_an_offset_on_one_side_is_not_taken_for_a_shift():
    near = SURFACE.normals[:, 1] < 0.4
    points_mm = (SURFACE.points_mm + 2 * SURFACE.normals)[near]
    plain, allowing = (
        np.abs(apply(fit.ct_to_reference, SURFACE.points_mm) - SURFACE.points_mm).max()
        for fit in (fit_icp(SURFACE, points_mm, with_offset=allow) for allow in (False, True))
    )
    assert plain > 1
    assert allowing < 0.1


def test_iterations_that_run_out_say_so():
    points_mm = noisy_points()
    assert "ICP did not converge in 2" in fit_icp(SURFACE, points_mm, max_iterations=2).failure
    assert "UKF did not converge in 1" in fit_ukf(SURFACE, points_mm, max_passes=1).failure
    assert "CMA-ES did not converge" in minimise(lambda motion: -motion[3], max_generations=20)[1]
    source = SURFACE.points_mm[::20]
    assert not coherent_point_drift(source, points_mm, **DRIFT, max_iterations=2).converged


def test_coherent_point_drift_agrees_with_pycpd():
    source = SURFACE.points_mm[::23]
    target = SURFACE.points_mm[::9] + 3 * np.sin(SURFACE.points_mm[::9, [2, 0, 1]] / 30)
    expected = pycpd_drift(source, target, **DRIFT)
    drift = coherent_point_drift(source, target, **DRIFT)
    assert drift.converged
    assert np.linalg.norm(expected - source, axis=1).mean() > 2
    assert drift(source) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("start", [10.0, 14.0])
def test_the_level_set_settles_in_a_valley_from_either_side(start):
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0)
    stopping = 1 / (1 + 10 * np.exp(-(((radius - 12) / 1.5) ** 2)))
    volume = np.count_nonzero(evolve(radius - start, stopping) < 0)
    assert (3 * volume / 4 / np.pi) ** (1 / 3) == pytest.approx(12, abs=0.7)
