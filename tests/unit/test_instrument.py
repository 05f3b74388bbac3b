from dataclasses import replace

import numpy as np
import pytest
import pyvista

from appliance.guidance.instrument.auto import follow
from appliance.guidance.instrument.distance import signed_distance_mm
from appliance.guidance.instrument.finder import Finder
from appliance.guidance.instrument.report import InstrumentReport
from appliance.guidance.instrument.search import Line
from appliance.guidance.instrument.sighting import Sighting
from appliance.guidance.instrument.tracker import InstrumentTracker
from appliance.guidance.instrument.view import sweep_view
from appliance.guidance.instrument_watch import InstrumentSettings, InstrumentWatch
from calibration.transforms import apply, compose, is_rigid, rigid_motion, unit
from drivers.imaging.conversion import convert_sweep
from drivers.imaging.meshes import is_closed
from drivers.imaging.plan import Surface
from drivers.imaging.rod import Rod
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume
from simulators.cardiac import random_cardiac_scene
from simulators.cases import random_case
from simulators.pool import random_pool
from tests.benchmarks.instrument_accuracy import in_fat

ROD = Rod(np.array([10.0, 60, -4]), unit(np.array([3.0, 2, 1])), 5.0)


def assert_near(sighting, rod, tip_mm):
    assert np.linalg.norm(sighting.rod.tip_mm - rod.tip_mm) < tip_mm
    assert sighting.rod.direction @ rod.direction > np.cos(np.radians(2))


@pytest.fixture(scope="module")
def pool():
    pool = random_pool(0, "free")
    return pool.scan.sweep(0), pool.rod


def test_a_rod_is_found_in_scanlines_and_in_their_converted_volume(pool):
    sweep, rod = pool
    for picture in (sweep, convert_sweep(sweep, spacing_mm=0.8)):
        sighting = Finder(rod.diameter_mm).find(picture)
        assert_near(sighting, rod, 1.5)
        assert not sighting.at_edge


def test_a_tracked_sweep_gives_the_rod_in_reference(pool):
    sweep, rod = pool
    pose = rigid_motion(np.array([2.0, -1, 0.5]), np.array([200.0, -80, 40]), centre_mm=np.zeros(3))
    slices = tuple(replace(one, transducer_to_reference=pose) for one in sweep.slices)
    assert_near(
        Finder(rod.diameter_mm).find(Sweep(slices, sweep.motor)), rod.transformed(pose), 1.5
    )


def test_the_grey_scale_needs_no_tuning(pool):
    sweep, rod = pool
    darker = (140 * (np.arange(256) / 255) ** 1.5).astype(np.uint8)
    slices = tuple(replace(one, echoes=darker[one.echoes]) for one in sweep.slices)
    assert_near(Finder(rod.diameter_mm).find(Sweep(slices, sweep.motor)), rod, 1.5)


@pytest.mark.parametrize("seed", [200, 205, 206, 216])
def test_a_leaflet_is_not_a_rod(seed):
    assert Finder(4).find(random_pool(seed, "absent").scan.sweep(0)) is None


@pytest.mark.parametrize("seed", [2, 19, 3113, 50046])
def test_neither_a_rib_nor_gas_is_a_rod(seed):
    assert Finder(6).find(random_case(seed, grade="hard").sweep()) is None


@pytest.mark.parametrize(
    ("seed", "grade", "diameter_mm"),
    [(1054, "hard", 6), (20004, "clear", 4), (40014, "hard", 6), (60010, "hard", 5)],
)
def test_a_strand_of_fat_from_the_edge_of_the_field_is_not_a_rod(seed, grade, diameter_mm):
    assert Finder(diameter_mm).find(random_case(seed, grade=grade).sweep()) is None


@pytest.mark.parametrize("seed", [1002, 1041], ids=["beside bright fat", "faint"])
def test_a_long_shadow_makes_up_for_a_poor_face(seed):
    sweep, rod = in_fat(seed)
    assert_near(Finder(rod.diameter_mm).find(sweep), rod, 2.5)


@pytest.mark.parametrize("seed", [40001, 40033])
def test_a_refit_on_the_same_line_does_not_lose_the_rod(seed):
    pool = random_pool(seed, "free")
    assert_near(Finder(pool.rod.diameter_mm).find(pool.scan.sweep(0)), pool.rod, 1.5)


def test_a_leaflet_beyond_the_tip_is_not_the_shaft():
    pool = random_pool(30009, "free")
    sighting = Finder(pool.rod.diameter_mm).find(pool.scan.sweep(0))
    assert sighting is None or np.linalg.norm(sighting.rod.tip_mm - pool.rod.tip_mm) < 5


def test_a_rod_that_runs_under_a_rib_is_out_of_sight():
    sweep, rod = in_fat(1008)
    face = Line(rod.face_tip_mm(unit(rod.tip_mm)) - 25 * rod.direction, rod.direction, 30.0)
    assert follow(sweep_view(sweep), face, rod.diameter_mm / 2).sighting().at_edge


def test_a_rod_that_has_jumped_is_searched_for_off_the_guides_thread(pool, monkeypatch):
    sweep, rod = pool
    now_s, jump = sweep.newest.time_s, compose(np.eye(3), [0, 0, 25.0])
    slices = tuple(replace(one, transducer_to_reference=jump) for one in sweep.slices)
    jumped = Sweep(slices, sweep.motor)
    watch = InstrumentWatch(InstrumentSettings(diameter_mm=rod.diameter_mm), sweep.motor)
    watch.apply(watch.next_search(sweep, now_s)())
    with monkeypatch.context() as patch:
        patch.delattr("appliance.guidance.instrument.auto.search")
        watch.offer_sweep(sweep, now_s)
        assert watch.report(now_s).found
        watch.offer_sweep(jumped, now_s)
        assert not watch.report(now_s).found
    watch.apply(watch.next_search(jumped, now_s)())
    assert_near(watch.report(now_s).sighting, rod.transformed(jump), 1.5)


@pytest.mark.parametrize(
    "axes",
    [[[1, 0, 0], [0, 0, -1], [0, 1, 0]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]], np.diag([-1, -1, 1])],
)
def test_a_volume_may_look_along_any_axis(axes):
    scene, turn = random_cardiac_scene(3, material="epoxy"), compose(axes, [5, 6, 7])
    volume, rod = scene.volume_at(), scene.rod_at(0.0)
    turned = Volume(volume.voxels, turn @ volume.ijk_to_ras)
    assert_near(Finder(rod.diameter_mm).find(turned), rod.transformed(turn), 1.0)


def test_a_rod_that_leaves_the_field_is_at_the_edge():
    scene = random_cardiac_scene(1)
    volume, rod = scene.volume_at(), scene.rod_at(0.0)
    cut = Volume(volume.voxels[: int(2 * rod.tip_mm[1]) - 10], volume.ijk_to_ras)
    sighting = Finder(rod.diameter_mm).find(cut)
    assert sighting.at_edge
    assert sighting.rod.direction @ rod.direction > 0.99


def test_a_rod_is_followed_through_a_heartbeat_and_dropped_when_it_goes(monkeypatch):
    scene = random_cardiac_scene(1, touching=True)
    tracker = InstrumentTracker(scene.resting_rod.diameter_mm)
    tracker.offer_volume(scene.volume_at(0.0), 0.0)
    with monkeypatch.context() as patch:
        patch.delattr("appliance.guidance.instrument.auto.search")
        for time_s in np.arange(0.1, 0.7, 0.1):
            tracker.offer_volume(scene.volume_at(time_s), time_s)
            assert_near(tracker.report(time_s).sighting, scene.rod_at(time_s), 1.5)
    gone = replace(scene, resting_rod=replace(ROD, tip_mm=ROD.tip_mm - 500 * ROD.direction))
    tracker.offer_volume(gone.volume_at(0.7), 0.7)
    assert not tracker.report(0.7).found


def test_the_tip_is_measured_as_the_motor_passes_it():
    case = random_case(5, grade="clear", instrument_mm=5)
    tracker, tumour = InstrumentTracker(5, case.probe.motor), case.plan.tumour
    tumour = tumour.transformed(case.ct_to_transducer)
    first_ages_s, distances_mm = {}, []
    for index in range(5):
        slices = case.scan.slices(index)
        for one in slices:
            tracker.offer_slice(one)
            report = tracker.report(one.time_s)
            if (distance_mm := report.distance_mm(tumour)) is not None:
                true = case.instrument.at(report.seen_s)
                assert_near(report.sighting, true, 2.5)
                assert distance_mm == pytest.approx(
                    signed_distance_mm(true.tip_mm, tumour), abs=2.5
                )
                first_ages_s.setdefault(index, report.age_s)
                distances_mm.append(distance_mm)
        tracker.offer_sweep(Sweep.of(slices, case.probe.motor))
    assert first_ages_s.keys() >= {1, 2, 3, 4}
    assert np.median(list(first_ages_s.values())) < 0.5
    assert distances_mm[0] - min(distances_mm) > 10


def test_the_distance_is_unknown_unless_the_tip_is_fresh_and_in_sight():
    tumour = replace(ROD, tip_mm=ROD.tip_mm + 23 * ROD.direction).surface(20)
    report = InstrumentReport(Sighting(ROD, at_edge=False), seen_s=10.0)
    fresh = report.at(10.9).summary(tumour, margin_mm=5)
    assert (fresh["distance_mm"], fresh["age_s"]) == pytest.approx((3, 0.9))
    assert fresh["warning"]
    assert not report.at(10.9).summary(tumour, margin_mm=2)["warning"]
    assert report.at(10.9).distance_mm(None) is None
    assert report.at(11.1).found
    assert report.at(11.1).distance_mm(tumour) is None
    assert replace(report, sighting=Sighting(ROD, True)).at(10.0).distance_mm(tumour) is None
    assert report.at(17.0).surface is None


def test_the_model_is_a_closed_rod_behind_the_tip():
    surface = ROD.surface(100)
    assert is_closed(surface)
    assert surface.volume_ml == pytest.approx(np.pi * 2.5**2 / 10, rel=0.02)
    assert is_rigid(ROD.tip_to_frame)
    assert apply(ROD.tip_to_frame, np.array([0, 0, 1.0])) == pytest.approx(
        ROD.tip_mm + ROD.direction
    )
    assert ((surface.points_mm - ROD.tip_mm) @ ROD.direction).max() == pytest.approx(0)


def test_signed_distances_agree_with_vtk():
    mesh = pyvista.ParametricTorus(12, 5, u_res=24, v_res=16).clean(tolerance=1e-6).triangulate()
    mesh = mesh.compute_normals(auto_orient_normals=True)
    surface = Surface(np.array(mesh.points, float), mesh.regular_faces)
    points_mm = np.random.default_rng(0).uniform([-20, -20, -7], [20, 20, 7], (100, 3))
    expected = pyvista.PolyData(points_mm).compute_implicit_distance(mesh)["implicit_distance"]
    assert (expected < 0).sum() > 10
    assert [signed_distance_mm(one, surface) for one in points_mm] == pytest.approx(
        expected, abs=1e-3
    )


def test_of_two_instruments_one_is_reported_and_kept():
    scenes = [random_cardiac_scene(seed) for seed in (0, 3)]
    rods = [scene.rod_at(0.0) for scene in scenes]
    volumes = [scene.volume_at() for scene in scenes]
    both = Volume(np.maximum(*(one.voxels for one in volumes)), volumes[0].ijk_to_ras)
    for rod, alone in zip(rods, volumes, strict=True):
        finder = Finder(rod.diameter_mm)
        finder.find(alone)
        assert np.linalg.norm(finder.find(both).rod.tip_mm - rod.tip_mm) < 1.5
    tip_mm = Finder(4).find(both).rod.tip_mm
    assert min(np.linalg.norm(tip_mm - rod.tip_mm) for rod in rods) < 1.5
