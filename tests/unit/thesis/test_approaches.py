from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from appliance.guidance.kidney.evaluation.metrics import volume_error
from appliance.guidance.kidney.methods import register_sweep
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.thesis import fitters
from appliance.guidance.kidney.thesis.approaches import APPROACHES, fit_approach
from appliance.guidance.kidney.thesis.icp import fit_icp
from calibration.transforms import rigid_motion, translation
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sweep import Sweep
from simulators.cases import random_case
from tests.unit.thesis.shapes import RADII_MM, ellipsoid_surface, ellipsoid_sweep

ORIGIN = np.zeros(3)
TO_REFERENCE = rigid_motion([1, -2, 0.5], np.array([100, 50, -300]), centre_mm=ORIGIN)
POSE = rigid_motion([0.1, 0.2, -0.1], np.array([5, 70, 3]), centre_mm=ORIGIN)
START = (
    TO_REFERENCE
    @ POSE
    @ rigid_motion([0.03, 0.05, -0.04], np.array([2, -1.5, 1.5]), centre_mm=ORIGIN)
)
PLAN = Plan(ellipsoid_surface(), "left")


@pytest.fixture(scope="module")
def sweep():
    return ellipsoid_sweep(POSE, to_reference=TO_REFERENCE, rising=False)


def shown(fit):
    points_mm = fit.warp(PLAN.kidney.points_mm) if fit.warp else PLAN.kidney.points_mm
    return Surface(points_mm, PLAN.kidney.triangles).transformed(fit.ct_to_reference)


@pytest.mark.parametrize("name", APPROACHES)
def test_every_approach_finds_a_plain_ellipsoid_under_a_tracked_probe(sweep, name):
    true = PLAN.kidney.transformed(TO_REFERENCE @ POSE)
    fit = fit_approach(name, sweep, PLAN, START)
    assert fit.failure is None
    ratio = volume_error(shown(fit), true) / volume_error(PLAN.kidney.transformed(START), true)
    assert ratio < (0.5 if name == "levelset-cpd" else 0.35)  # Curvature shrinks a level set.


def test_the_level_set_widens_a_plan_that_is_too_narrow():
    wider = ellipsoid_sweep(POSE, RADII_MM + np.array([0, 2.5, 0]))
    fit = fit_approach("levelset-cpd", wider, PLAN, POSE)
    growth_mm = np.ptp(fit.warp(PLAN.kidney.points_mm)[:, 1]) - 2 * RADII_MM[1]
    assert 2.5 < growth_mm <= 5
    assert fit.ct_to_reference[:3, 3] == pytest.approx(POSE[:3, 3], abs=0.5)


@pytest.mark.parametrize("name", APPROACHES)
def test_with_nothing_to_fit_an_approach_says_so(sweep, name):
    black = [replace(one, echoes=np.zeros_like(one.echoes)) for one in sweep.slices]
    assert "too few edges" in fit_approach(name, Sweep.of(black, sweep.motor), PLAN, START).failure
    for shift_mm, cause in (([0, 0, 400], "outside the sweep"), ([400, 0, 0], "too few edges")):
        astray = TO_REFERENCE @ translation(shift_mm) @ POSE
        assert cause in fit_approach(name, sweep, PLAN, astray).failure


def test_a_fit_that_did_not_converge_is_not_trusted(monkeypatch):
    case = random_case(3, grade="clear")
    register = partial(
        register_sweep,
        case.sweep(),
        KidneyModel.of(case.plan),
        method="prior-phase-icp",
        start=case.ct_to_transducer,
    )
    assert register().trusted
    monkeypatch.setattr(fitters, "fit_icp", partial(fit_icp, max_iterations=1))
    result = register()
    assert not result.trusted
    assert "did not converge" in result.reason
