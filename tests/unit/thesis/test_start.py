import numpy as np
import pytest

from appliance.guidance.kidney.model import spread_order
from appliance.guidance.kidney.thesis.ellipsoid import fit_ellipsoid
from appliance.guidance.kidney.thesis.start import start_from_clicks
from calibration.errors import InputError
from calibration.transforms import apply, compose, rigid_motion, unit
from drivers.imaging.plan import Plan, registration_error_mm
from tests.trials import placed_points
from tests.unit.thesis.shapes import ellipsoid_surface, ellipsoid_sweep, lumpy

TRANSDUCER_TO_REFERENCE = rigid_motion(
    [1, -2, 0.5], np.array([100, 50, -300]), centre_mm=np.zeros(3)
)
KIDNEY = lumpy(ellipsoid_surface(np.array([28.0, 20.0, 50.0])))


@pytest.fixture(scope="module")
def sweep():
    return ellipsoid_sweep(np.eye(4), to_reference=TRANSDUCER_TO_REFERENCE)


def true_pose(side):
    inward = 1 if side == "left" else -1
    flank = compose([[0, 0, 1], [inward, 0, 0], [0, inward, 0]], [0, 75, 0])
    askew = rigid_motion([0.2, -0.15, 0.1], np.zeros(3), centre_mm=flank[:3, 3])
    return TRANSDUCER_TO_REFERENCE @ askew @ flank


def clicks_on(side, count):
    chosen_mm = KIDNEY.points_mm[spread_order(KIDNEY.points_mm, count)]
    return apply(true_pose(side), chosen_mm)


@pytest.mark.parametrize("count", [9, 10, 40])
@pytest.mark.parametrize("seed", range(4))
def test_exact_points_give_the_exact_ellipsoid(seed, count):
    rng, radii_mm = np.random.default_rng(seed), np.array([55.0, 28.0, 21.0])
    pose = rigid_motion(rng.normal(size=3), rng.normal(0, 300, 3), centre_mm=np.zeros(3))
    found = fit_ellipsoid(apply(pose, unit(rng.normal(size=(count, 3))) * radii_mm))
    assert found.radii_mm == pytest.approx(radii_mm)
    assert found.centre_mm == pytest.approx(pose[:3, 3])
    assert np.abs(found.axes @ pose[:3, :3]) == pytest.approx(np.eye(3), abs=1e-6)


def test_points_on_a_saddle_still_give_an_ellipsoid():
    x, y = np.random.default_rng(0).uniform(-20, 20, (2, 30))
    assert np.all(fit_ellipsoid(np.column_stack([x, y, x * y / 20])).radii_mm > 0)


@pytest.mark.parametrize("side", ["left", "right"])
def test_exact_clicks_find_the_pose_under_a_tracked_probe(sweep, side):
    plan = Plan(KIDNEY, side)
    start = start_from_clicks(sweep, plan, clicks_on(side, 40))
    assert (
        registration_error_mm(*(placed_points(plan, one) for one in (start, true_pose(side)))) < 1.5
    )


def in_one_slice(clicks_mm):
    return apply(
        TRANSDUCER_TO_REFERENCE,
        apply(np.linalg.inv(TRANSDUCER_TO_REFERENCE), clicks_mm) * [1, 1, 0.01],
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda clicks: clicks[:8], "8 clicks.*at least nine"),
        (lambda clicks: clicks[:0], "0 clicks"),
        (lambda clicks: np.tile(clicks, (100, 1)), "at most 1000"),
        (lambda clicks: np.vstack([clicks, clicks[2] + 0.01]), "3 and 13 are repeated"),
        (in_one_slice, "coplanar"),
        (lambda clicks: np.vstack([clicks, clicks[0] + 200]), "click 13 lies outside the sweep"),
        (lambda clicks: clicks * [-1, -1, 1], "outside the sweep .12 of 12"),
        (lambda clicks: np.vstack([clicks, [np.nan] * 3]), "outside the sweep"),
    ],
)
def test_bad_clicks_are_refused_with_the_cause(sweep, spoil, cause):
    with pytest.raises(InputError, match=cause):
        start_from_clicks(sweep, Plan(KIDNEY, "left"), spoil(clicks_on("left", 12)))
