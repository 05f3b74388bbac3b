import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import apply, rotate, unit
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_sweeps
from drivers.files.volume import read_volume
from drivers.imaging.plan import KIDNEY, registration_error_mm
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.volume import Volume
from simulators.cases import random_case, write_case
from simulators.fields import coordinates, grid_over, signed_distance_mm, values_at
from simulators.placement import in_view
from simulators.rays import Rays
from tests.trials import placed_points

OFFSETS_MM = np.arange(-7, 7.1, 0.25)


@pytest.fixture(scope="module")
def case():
    return random_case(4, grade="clear")


def capsule_of(case):
    """The plan's points on the outer capsule, and their normals, in Transducer."""
    kidney = case.plan.kidney
    outer = KDTree(case.anatomy.outer_points_mm).query(kidney.points_mm)[0] < 2
    return case.true_points()[KIDNEY][outer], rotate(case.ct_to_transducer, kidney.normals[outer])


def rising_edge_mm(sweep, points_mm, normals):
    greys = sample_echoes(sweep, points_mm[:, None] + normals[:, None] * OFFSETS_MM[:, None])
    return OFFSETS_MM[np.gradient(np.nanmean(greys, axis=0)).argmax()]


def test_a_slice_depends_only_on_its_seed_and_number(case):
    again = random_case(4, grade="clear")
    again.slice_at(3)
    assert np.array_equal(again.slice_at(40).echoes, case.slice_at(40).echoes)
    assert np.array_equal(again.labels.voxels, case.labels.voxels)
    assert not np.allclose(random_case(5, grade="clear").ct_to_transducer, case.ct_to_transducer)


def test_the_motor_sweeps_to_and_fro(case):
    frames = case.probe.motor.frames
    first, second = case.sweep(0), case.sweep(1)
    assert first.rising
    assert not second.rising
    assert second.angles_deg == pytest.approx(first.angles_deg)
    assert first.angles_deg == pytest.approx(-first.angles_deg[::-1])
    later = case.slice_at(5 * frames + 1)
    assert (later.volume_index, later.time_s) == (5, (5 * frames + 1) / 30)


@pytest.mark.parametrize("index", [0, 1])
def test_the_edge_shows_where_the_truth_says_on_every_side(index):
    case = random_case(4, grade="clear", probe=BUILT_IN_PROBES["4dc7"])
    sweep, (points_mm, normals) = case.sweep(index), capsule_of(case)
    for axis in np.eye(3):
        ends = [normals @ axis > 0.7, normals @ axis < -0.7]
        ahead_mm, behind_mm = (rising_edge_mm(sweep, points_mm[end], normals[end]) for end in ends)
        assert abs(ahead_mm - behind_mm) / 2 <= 0.5
        assert -2 < (ahead_mm + behind_mm) / 2 < 0.25


@pytest.mark.parametrize("seed", range(4))
def test_the_wide_bands_inner_edge_holds_the_published_share(seed):
    case = random_case(seed, grade="clear", band="wide")
    sweep, (points_mm, normals) = case.sweep(), capsule_of(case)
    cosines = np.abs(np.sum(unit(points_mm + np.array([0, 35, 0])) * normals, axis=1))
    grazing_mm, oblique_mm, facing_mm = (
        rising_edge_mm(sweep, points_mm[part], normals[part])
        for part in np.array_split(np.argsort(cosines), 3)
    )
    assert grazing_mm < facing_mm
    depths_mm = -case.scan.scene.patient.organ.voxels[..., 0]
    inset_mm = -np.mean([grazing_mm, oblique_mm, facing_mm])
    # The beam's blur moves the strongest edge a little further in.
    assert 0.66 < np.sum(depths_mm > inset_mm) / np.sum(depths_mm > 0) < 0.87


def test_kidneys_vary_within_clinical_ranges():
    cases = [random_case(seed) for seed in range(10)]
    sizes_ml = np.array(
        [
            np.bincount(one.labels.voxels.ravel())[1:] * one.labels.spacing_mm.prod() / 1000
            for one in cases
        ]
    )
    assert (sizes_ml > [100, 1.5]).all()
    assert (sizes_ml < [335, 66]).all()
    assert (np.ptp(sizes_ml, axis=0) > [80, 25]).all()
    assert len({one.labels.spacing_mm[2] for one in cases}) >= 4
    assert {one.side for one in cases} == {"left", "right"}


def test_breathing_moves_the_kidney_footward_but_not_the_wall():
    case = random_case(4, breathing_mm=17, breath_hold_s=2)
    times_s = np.arange(0, 60, 0.05)
    shifts_mm = np.array([case.shift_mm(time_s) for time_s in times_s])
    lengths_mm = np.linalg.norm(shifts_mm, axis=1)
    assert not lengths_mm[times_s <= 2].any()
    peaks = 1 + np.flatnonzero(np.diff(np.sign(np.diff(lengths_mm))) < 0)
    assert 13 < lengths_mm[peaks].min() < lengths_mm[peaks].max() - 1 < 18
    assert np.ptp(np.diff(times_s[peaks])) > 0.3
    assert unit(shifts_mm[peaks[0]]) @ case.ct_to_transducer[:3, 2] < -0.7

    time_s, shift_mm = times_s[peaks[0]], shifts_mm[peaks[0]]
    assert case.true_points(time_s)[KIDNEY] == pytest.approx(case.true_points()[KIDNEY] + shift_mm)
    origins_mm = np.column_stack([np.arange(-30.0, 30), np.zeros((60, 2))])
    rays = Rays(origins_mm, np.tile([0.0, 1, 0], (60, 1)), 0.5, 240)
    scene = case.scan.scene
    rest, moved = scene.echoes(rays, 0.0), scene.echoes(rays, time_s)
    followed = scene.echoes(rays._replace(origins_mm=origins_mm + shift_mm), time_s)
    assert np.array_equal(moved.specular[:, :20], rest.specular[:, :20])
    assert followed.diffuse[:, 90:] == pytest.approx(rest.diffuse[:, 90:], abs=1e-3)
    assert np.abs(moved.diffuse - rest.diffuse)[:, 90:].mean() > 0.1


def test_the_picture_and_the_truth_deform_together(case):
    bent = random_case(4, grade="clear", deformation_mm=5)
    rigid = placed_points(bent.plan, bent.ct_to_transducer)
    moves_mm = bent.true_points()[KIDNEY] - rigid[KIDNEY]
    assert 4 < np.linalg.norm(moves_mm, axis=1).max() < 5.6
    assert registration_error_mm(rigid, case.true_points()) == 0
    sweep, (points_mm, normals) = bent.sweep(), capsule_of(bent)
    outward_mm = np.sum(
        bent.deformation.displacement_mm(apply(np.linalg.inv(bent.ct_to_transducer), points_mm))
        @ bent.ct_to_transducer[:3, :3].T
        * normals,
        axis=1,
    )
    for part in (outward_mm > 1, outward_mm < -1):
        assert -1.75 <= rising_edge_mm(sweep, points_mm[part], normals[part]) <= 0.25


def test_views_and_the_flipped_probe(case):
    def share_seen(one):
        points_mm = apply(one.ct_to_transducer, one.anatomy.inner_points_mm)
        return in_view(one.scan.geometry, one.probe.motor, points_mm).mean()

    assert share_seen(case) > 0.95
    assert 0.58 < share_seen(random_case(4, view="partial")) < 0.73
    assert case.ct_to_transducer[0, 2] > 0.4
    assert random_case(4, flipped=True).ct_to_transducer[0, 2] < -0.4

    absent = random_case(4, grade="clear", view="absent")
    assert absent.ct_to_transducer is None
    points_mm, normals = capsule_of(case)
    steps = [
        np.nanmean(
            sample_echoes(sweep, points_mm + normals)
            - sample_echoes(sweep, points_mm - 3 * normals)
        )
        for sweep in (case.sweep(), absent.sweep())
    ]
    assert steps[0] > 10 * abs(steps[1])


def test_clicks_lie_on_the_edge_with_the_error_asked_for(case):
    distances = Volume(case.anatomy.distance_mm, case.ct_to_transducer @ case.anatomy.ijk_to_ct)
    assert np.abs(values_at(distances, case.clicks(12, error_mm=0))).max() < 1.2
    assert values_at(distances, case.clicks(200)).std() == pytest.approx(2, abs=0.4)


def test_faster_sound_shows_the_kidney_nearer(case):
    points_mm, normals = capsule_of(case)
    top = normals[:, 1] < -0.8
    edges_mm = [
        rising_edge_mm(
            replace(case.scan, sound_speed_ratio=ratio).sweep(0), points_mm[top], normals[top]
        )
        for ratio in (1.0, 1.04)
    ]
    assert edges_mm[1] - edges_mm[0] == pytest.approx(0.04 * points_mm[top, 1].mean(), abs=0.75)


def test_a_written_case_reads_back(tmp_path):
    case = random_case(2, breathing_mm=10)
    write_case(tmp_path, case)
    probe = read_probe(str(tmp_path / "probe.toml"))
    assert probe == case.probe
    (sweep,) = read_sweeps(tmp_path / "sweep.igs.mha", probe)
    assert np.array_equal(sweep.echoes, case.sweep().echoes)
    assert np.array_equal(read_volume(tmp_path / "plan.nii.gz").voxels, case.labels.voxels)
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert truth.keys() == {"grade", "side", "ct_to_transducer", "shift_mm"}
    assert truth["shift_mm"][45] == pytest.approx(case.shift_mm(1.5))


def test_signed_distances_are_finer_than_the_voxels():
    x, y, z = coordinates(*grid_over(np.full(3, -30.0), np.full(3, 30.0), 1.5))
    true_mm = np.sqrt(x * x + y * y + z * z) - 20
    errors_mm = signed_distance_mm(np.tanh(true_mm / 6), 1.5) - true_mm
    assert np.abs(errors_mm[np.abs(true_mm) < 8]).mean() < 0.1


def test_unusable_options_are_refused(case):
    empty = Volume(np.zeros((4, 4, 4), np.uint8), np.eye(4))
    with pytest.raises(InputError, match="no kidney"):
        random_case(0, labels=empty)
    with pytest.raises(InputError, match="label map too"):
        random_case(0, ct=empty)
    with pytest.raises(InputError, match="motorised"):
        random_case(0, probe=case.probe.model_copy(update={"motor": None}))
