"""A seeded sample of the long accuracy run, on procedural kidneys."""

from dataclasses import replace

import numpy as np
import pytest

from appliance.guidance.guide import InstrumentSettings
from appliance.guidance.instrument.distance import signed_distance_mm
from appliance.guidance.kidney.auto import acquire
from appliance.guidance.kidney.methods import register_sweep
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.picture import Picture
from appliance.guidance.kidney.refine import Alignment, refined
from appliance.guidance.kidney.search import QUICK, THOROUGH
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import is_rigid, rigid_motion, translation
from drivers.imaging.plan import TUMOUR, Surface
from drivers.imaging.sweep import Sweep
from simulators.cases import random_case
from tests.trials import Bench, draw, error_mm, follow, shown_error_mm, verdict_on

SEED = 300_000


@pytest.fixture(scope="module")
def case():
    return draw("clear", SEED)


@pytest.fixture(scope="module")
def model(case):
    return KidneyModel.of(case.plan)


def with_slices(sweep, change):
    return Sweep.of(map(change, sweep.slices), sweep.motor)


@pytest.mark.parametrize(
    "kind", ["typical", "hard", "wide band", "partial view", "flipped probe", "breathing"]
)
def test_the_kidney_is_found_within_its_bound(kind):
    case = draw(kind, SEED + 2)
    verdict = verdict_on(case.sweep(), KidneyModel.of(case.plan))
    assert verdict.trusted, verdict.reason
    assert error_mm(case, verdict.alignment) < min(verdict.error_bound_mm, 2.5)


def test_a_deformation_halves_the_tumours_error():
    case = draw("deformed 5 mm", SEED + 2)
    verdict = verdict_on(case.sweep(), KidneyModel.of(case.plan))
    bent = verdict.alignment
    rigid = refined(Alignment.at(bent.picture, bent.model, bent.ct_to_reference))
    assert verdict.trusted
    assert error_mm(case, bent, [TUMOUR]) < error_mm(case, rigid, [TUMOUR]) / 2


@pytest.mark.parametrize(("kind", "seed"), [("hard", 102_076), ("deformed 5 mm", 507_014)])
def test_another_fit_that_is_as_good_widens_the_bound_or_withholds_trust(kind, seed):
    case = draw(kind, seed)
    verdict = verdict_on(case.sweep(), KidneyModel.of(case.plan))
    assert not verdict.trusted or error_mm(case, verdict.alignment) < verdict.error_bound_mm


@pytest.mark.parametrize("efforts", [(QUICK, THOROUGH), (THOROUGH,)])
def test_a_bent_kidney_is_not_trusted_rolled_about_its_length(efforts):
    case = draw("deformed 5 mm", 607_028)
    verdict = acquire(Picture.of(case.sweep()), KidneyModel.of(case.plan), efforts=efforts)
    assert not verdict.trusted or error_mm(case, verdict.alignment) < verdict.error_bound_mm


def test_no_kidney_is_not_trusted(model):
    assert not verdict_on(draw("no kidney", SEED).sweep(), model).trusted


@pytest.mark.parametrize("step", [2, 4, 8])
def test_another_patient_is_refused_though_a_bend_could_fit_them(model, step):
    assert not verdict_on(draw("clear", SEED + step).sweep(), model).trusted


@pytest.mark.parametrize("grey", [0, 255])
def test_a_blank_sweep_is_not_trusted(case, model, grey):
    blank = with_slices(
        case.sweep(), lambda one: replace(one, echoes=np.full_like(one.echoes, grey))
    )
    assert not register_sweep(blank, model).trusted


def test_a_narrow_linear_array_gets_an_answer(case, model):
    geometry = case.sweep().geometry._replace(convex=False, line_pitch=0.3)
    narrow = with_slices(case.sweep(), lambda one: replace(one, geometry=geometry))
    assert not register_sweep(narrow, model).trusted


def test_a_calibrations_scale_stays_out_of_the_pose(case, model):
    mount = np.diag([1.02, 0.99, 1, 1])
    sweep = with_slices(case.sweep(), lambda one: replace(one, transducer_to_reference=mount))
    assert is_rigid(register_sweep(sweep, model).ct_to_reference)


def test_a_start_the_wrong_way_round_is_overruled(case, model):
    half_turn = rigid_motion(
        np.pi * model.kidney_to_ct[:3, 1], np.zeros(3), centre_mm=model.centre_mm
    )
    result = register_sweep(case.sweep(), model, start=case.ct_to_transducer @ half_turn)
    assert result.trusted
    assert model.separation_mm(result.ct_to_reference, case.ct_to_transducer) < 2


def test_clicks_elsewhere_withhold_trust(case, model):
    assert register_sweep(case.sweep(), model, clicks=case.clicks(3)).trusted
    assert not register_sweep(
        case.sweep(), model, clicks=case.clicks(12) + np.array([0, 15, 15])
    ).trusted


def test_the_reason_names_the_pole_in_shadow(case, model):
    upper_mm = case.ct_to_transducer @ model.kidney_to_ct @ [20, 0, 0, 1]
    geometry = case.sweep().geometry
    angle_rad = np.arctan2(upper_mm[0], upper_mm[1] + geometry.array_radius_mm)
    lit = np.arange(geometry.lines) < geometry.centre_line + angle_rad / geometry.line_pitch
    shaded = with_slices(case.sweep(), lambda one: replace(one, echoes=one.echoes * lit[:, None]))
    assert "the upper pole is in shadow" in register_sweep(shaded, model).reason


def test_poses_are_in_reference_and_lost_slices_are_borne(case, model):
    stand = translation([300, -50, 80]) @ rigid_motion(
        np.ones(3), np.zeros(3), centre_mm=np.zeros(3)
    )
    sweep = with_slices(case.sweep(), lambda one: replace(one, transducer_to_reference=stand))
    kept = [one for n, one in enumerate(sweep.slices) if n % 4 and not 30 < n < 38]
    result = register_sweep(Sweep.of(kept, sweep.motor), model)
    assert result.trusted
    assert model.separation_mm(result.ct_to_reference, stand @ case.ct_to_transducer) < 2


def test_a_breathing_patient_is_locked_and_followed():
    case = draw("breathing", SEED + 2)
    slices = map(case.slice_at, range(4 * case.probe.motor.frames))
    followed = follow(slices, case.plan, case.probe.motor, lambda n: case.true_points(n / 30))
    assert followed.visible > 0.8
    assert followed.percentile_mm(50) < 1.5
    assert followed.percentile_mm(100) < 5


@pytest.mark.parametrize("first_sweep", [3, 4])
def test_a_breath_in_step_with_the_motor_is_not_taken_for_rest_or_a_bend(first_sweep):
    case = random_case(102, breathing_mm=15, probe=BUILT_IN_PROBES["4dc7"])
    first = 80 * first_sweep
    slices = map(case.slice_at, range(first, first + 240))
    followed = follow(
        slices, case.plan, case.probe.motor, lambda n: case.true_points((first + n) / 30)
    )
    assert followed.visible > 0.6
    assert followed.percentile_mm(100) < 5


def test_an_instrument_does_not_pull_the_kidney_and_its_distance_is_right():
    case = random_case(SEED, grade="clear", probe=BUILT_IN_PROBES["4dc7"], instrument_mm=5.0)
    bench = Bench(case.plan, case.probe.motor, instrument=InstrumentSettings(diameter_mm=5.0))
    tumour = Surface(case.true_points()[TUMOUR], case.plan.tumour.triangles)
    kidney_mm, distance_mm = [], []
    for one in map(case.slice_at, range(5 * case.probe.motor.frames)):
        report = bench.offer(one)
        kidney_mm.append(shown_error_mm(report, case.true_points()))
        seen = report.summary()["instrument"]
        if seen["distance_mm"] is not None:
            assert report.state == "tracking"
            assert seen["age_s"] <= 1
            tip_mm = case.instrument.at(one.time_s - seen["age_s"]).tip_mm
            distance_mm.append(seen["distance_mm"] - signed_distance_mm(tip_mm, tumour))
    assert np.nanmedian(kidney_mm) < 1
    assert len(distance_mm) > 20
    assert np.median(np.abs(distance_mm)) < 2
    bench.guide.command("hold", bench.now_s)
    assert bench.report().summary()["instrument"]["distance_mm"] is None
