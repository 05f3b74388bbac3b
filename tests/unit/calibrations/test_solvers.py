import numpy as np
import pytest

from calibration.errors import InputError
from calibration.hand_eye import calibrate_camera
from calibration.landmarks import fit_landmarks
from calibration.motion import poses_at
from calibration.pivot import calibrate_pivot
from calibration.temporal import find_lag, floor_rows
from calibration.transforms import apply, rigid_motion
from tests.unit.calibrations import bench


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def test_pivot_ignores_a_tip_that_slipped_out(rng):
    tip_mm = rng.uniform(-150, 150, 3)
    poses = bench.swivel(rng, tip_mm)
    poses[:10, :3, 3] += 15
    pivot = calibrate_pivot(poses)
    assert np.linalg.norm(pivot.tip_mm - tip_mm) < 0.4
    assert not pivot.used[:10].any()
    assert 0.2 < pivot.error_mm < 0.5


@pytest.mark.parametrize("turn_deg", [(1, 1, 1), (30, 0, 0)])
def test_turning_about_under_two_axes_is_refused(rng, turn_deg):
    with pytest.raises(InputError, match=r"too little motion.*swivel"):
        calibrate_pivot(bench.swivel(rng, [0, 0, 150], turn_deg=turn_deg))
    with pytest.raises(InputError, match=r"too little motion.*tilting"):
        calibrate_camera(*bench.camera_views(rng, np.eye(4), turn_deg=turn_deg))


def test_camera_ignores_a_misread_pattern(rng):
    mount = bench.random_pose(rng, 200)
    markers, patterns = bench.camera_views(rng, mount)
    patterns[3] = patterns[3] @ np.diag([-1, -1, 1, 1])
    fit = calibrate_camera(markers, patterns)
    ahead_mm = np.array([0, 0, 90.0])
    assert np.linalg.norm(apply(fit.camera_to_marker - mount, ahead_mm)) < 1
    assert not fit.used[3]


def test_camera_with_the_pattern_inverted_is_refused(rng):
    markers, patterns = bench.camera_views(rng, bench.random_pose(rng))
    with pytest.raises(InputError, match="disagree"):
        calibrate_camera(markers, np.linalg.inv(patterns))


def test_landmarks(rng):
    phantom_mm, place = rng.uniform(-50, 50, (6, 3)), bench.random_pose(rng)
    touched_mm = apply(place, phantom_mm)
    assert fit_landmarks(phantom_mm, touched_mm).phantom_to_reference == pytest.approx(place)
    for wrong_mm, cause in (
        (touched_mm[::-1], "order"),
        (touched_mm * [1, 1, -1], "miss the landmarks"),
        (touched_mm[:5], "5 points for 6"),
        (touched_mm / 1000, "millimetres"),
    ):
        with pytest.raises(InputError, match=cause):
            fit_landmarks(phantom_mm, wrong_mm)


def test_lag_despite_ringing_and_a_second_echo(rng):
    lag_s = rng.uniform(-0.45, 0.45)
    video_s, pictures, *track = bench.bobbing(rng, lag_s)
    assert find_lag(video_s, floor_rows(pictures), *track).lag_s == pytest.approx(lag_s, abs=0.003)


def test_lag_refusals():
    rng = np.random.default_rng(0)
    video_s, pictures, tracker_s, positions_mm = bench.bobbing(rng, 0.1)
    rows = floor_rows(pictures)
    for arguments, cause in (
        ((rows, tracker_s + 100, positions_mm), "overlap"),
        ((rows, tracker_s, positions_mm / 20), "too little motion"),
        ((floor_rows([pictures[0]] * len(rows)), tracker_s, positions_mm), "too little motion"),
        ((rng.permutation(rows), tracker_s, positions_mm), "does not follow"),
    ):
        with pytest.raises(InputError, match=cause):
            find_lag(video_s, *arguments)


def test_poses_turn_steadily_between_samples():
    def pose(part):
        return rigid_motion([0, 0, 2 * part], np.array([10 * part, 0, 0]), centre_mm=np.zeros(3))

    found = poses_at(np.array([0, 1.25, 3]), np.array([1.0, 2.0]), np.array([pose(0), pose(1)]))
    assert found == pytest.approx(np.array([pose(0), pose(0.25), pose(1)]))
