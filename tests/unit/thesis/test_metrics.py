import numpy as np
import pytest

from appliance.guidance.kidney.evaluation.metrics import errors_between, volume_error
from appliance.guidance.kidney.evaluation.starts import seeded_start, start_errors
from calibration.transforms import rigid_motion, translation, unit
from tests.unit.thesis.shapes import ellipsoid_surface, lumpy


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 1, 0), (1, 2, 3)])
@pytest.mark.parametrize("gap_mm", [0, 0.4, 6, 30, 70, 1e6])
def test_volume_error_of_two_balls_is_that_of_their_lens(gap_mm, direction):
    ball = ellipsoid_surface(np.full(3, 30.0))
    lens = np.pi * (120 + gap_mm) * max(60 - gap_mm, 0) ** 2 / 12
    expected = 1 - lens / (2 * 4 / 3 * np.pi * 30**3 - lens)
    moved = ball.transformed(translation(gap_mm * unit(np.array(direction))))
    assert volume_error(ball, moved) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("angle_deg", [10, 175])
def test_errors_of_a_known_motion(angle_deg):
    kidney = ellipsoid_surface()
    true = {"Kidney": kidney, "Tumour": ellipsoid_surface(0.1).transformed(translation([70, 0, 0]))}
    motion = rigid_motion([0, 0, np.radians(angle_deg)], np.array([0, 0, 3]), centre_mm=np.zeros(3))
    errors = errors_between({name: one.transformed(motion) for name, one in true.items()}, true)
    chord = 2 * np.sin(np.radians(angle_deg / 2))
    assert errors.centroid_mm == pytest.approx(3, abs=0.01)
    assert errors.axis_deg == pytest.approx(angle_deg, abs=0.01)
    assert errors.surface_mm == pytest.approx(
        np.hypot(chord * np.hypot(*kidney.points_mm.T[:2]), 3).mean()
    )
    assert errors.error_mm == errors.tumour_mm == pytest.approx(np.hypot(70 * chord, 3), abs=0.01)


def test_seeded_starts_are_as_wrong_as_the_thesis():
    kidney, rng = lumpy(ellipsoid_surface(resolution=24)), np.random.default_rng(0)
    pose = rigid_motion([1, 2, 3], np.array([5, 60, 7]), centre_mm=np.zeros(3))
    errors = [
        volume_error(
            kidney.transformed(seeded_start(kidney, pose, rng, wanted=wanted)),
            kidney.transformed(pose),
        )
        for wanted in start_errors(12, rng)
    ]
    assert np.mean(errors) == pytest.approx(0.27, abs=0.005)
    assert np.std(errors) == pytest.approx(0.08, abs=0.008)
