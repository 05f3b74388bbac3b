import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from appliance.cli.calibrate import app
from calibration.errors import InputError
from calibration.geometry import plane_position_mm
from calibration.records import PivotRecord
from calibration.transforms import apply, translation
from drivers.files.calibration import read_calibration, read_record
from drivers.files.points import write_points
from drivers.files.probe import read_probe
from drivers.files.sweeps import write_sweeps
from tests.unit.calibrations import bench


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def calibrate(tmp_path):
    def run(*arguments):
        words = [*map(str, arguments), "--json", "--folder", str(tmp_path / "saved")]
        result = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
        assert Path(result["plot"]).read_bytes().startswith(b"\x89PNG")
        assert read_record(Path(result["file"])).kind == arguments[0]
        return result

    return run


@pytest.mark.parametrize(
    ("contrast_db", "depth_scale", "passed"), [(-9, 1, True), (9, 1, True), (-20, 0.88, False)]
)
def test_sphere(tmp_path, rng, calibrate, contrast_db, depth_scale, passed):
    sweep = tmp_path / "sphere.igs.mha"
    write_sweeps(sweep, bench.sphere_slices(rng, contrast_db=contrast_db, depth_scale=depth_scale))
    result = calibrate("sphere", sweep, "--probe", "4dc7")
    assert result["passed"] == passed
    assert result["measured_mm"][1] == pytest.approx(20 / depth_scale, abs=0.5)


def test_speckle_is_no_sphere(tmp_path, rng, calibrate):
    write_sweeps(tmp_path / "empty.igs.mha", bench.sphere_slices(rng, contrast_db=0))
    with pytest.raises(InputError, match=r"empty\.igs\.mha: no whole sphere"):
        calibrate("sphere", tmp_path / "empty.igs.mha", "--probe", "4dc7")


def test_stylus_then_phantom_then_wires(tmp_path, rng, calibrate):
    """Each step feeds the next; the XML's own place for the phantom is out of date."""
    tip_mm, place = np.array([5.0, -10, 150]), bench.random_pose(rng)
    stylus = calibrate(
        "pivot", bench.save(tmp_path / "p.mha", StylusToTracker=bench.swivel(rng, tip_mm))
    )
    marks_mm = np.array([[-30, 0, 0], [100, 0, 0], [100, 45, 20], [-30, 45, 15.0]])
    write_points(tmp_path / "marks.csv", marks_mm)
    stays_mm = np.repeat(apply(place, marks_mm), 2, axis=0)
    path_mm = np.linspace(stays_mm[:-1], stays_mm[1:], 15, axis=1).reshape(-1, 3)
    poses = [translation(at) @ bench.jolt(rng, 5, 0.1) @ translation(-tip_mm) for at in path_mm]
    touches = bench.save(tmp_path / "t.mha", StylusToReference=poses)
    phantom = calibrate(
        "landmarks", touches, "--phantom", tmp_path / "marks.csv", "--pivot", stylus["file"]
    )
    ends_mm = bench.wire_ends_mm("fCal-2")
    shots, truth = bench.wire_shots(rng, ends_mm, bench.random_pose(rng), count=40)
    (tmp_path / "n.xml").write_text("\ufeff" + bench.phantom_xml(ends_mm))
    files = [
        bench.save(
            tmp_path / f"{first}.mha",
            pictures=[one.picture[::-1, ::-1] for one in shots[first::2]],
            orientation="UN",
            ProbeToReference=[place @ np.linalg.inv(s.phantom_to_probe) for s in shots[first::2]],
        )
        for first in (0, 1)
    ]
    wires = calibrate(
        "nwire", *files, "--phantom", tmp_path / "n.xml", "--landmarks", phantom["file"]
    )
    assert np.linalg.norm(apply(wires["image_to_probe"] - truth, np.array([230, 200, 0]))) < 0.6
    assert wires["validation_error_mm"] < 0.6
    with pytest.raises(InputError, match="Phantom to Reference"):
        calibrate("nwire", *files, "--phantom", tmp_path / "n.xml")


def test_wires_in_scanlines_give_the_transducers_mount(tmp_path, rng, calibrate):
    (tmp_path / "probe.toml").write_text(
        '[array]\nkind = "linear"\nline_pitch_mm = 0.15\n[sampling]\nfrequency_hz = 5133333.3'
    )
    ends_mm = bench.wire_ends_mm("fCal-2")
    shots, truth = bench.wire_shots(rng, ends_mm, bench.random_pose(rng), count=20)
    (tmp_path / "n.xml").write_text(bench.phantom_xml(ends_mm))
    poses = [np.linalg.inv(one.phantom_to_probe) for one in shots]
    lines = [one.picture.T for one in shots]
    file = bench.save(tmp_path / "s.mha", pictures=lines, orientation="FM", ProbeToTracker=poses)
    result = calibrate(
        "nwire", file, file, "--phantom", tmp_path / "n.xml", "--probe", tmp_path / "probe.toml"
    )
    geometry = read_probe(tmp_path / "probe.toml").geometry(*lines[0].shape)
    point_mm = np.array([*plane_position_mm(geometry, 300.0, 200.0), 0])
    assert apply(np.array(result["transducer_to_probe"]), point_mm) == pytest.approx(
        apply(truth, np.array([300, 200, 0])), abs=0.4
    )


def test_camera(tmp_path, rng, calibrate):
    mount = bench.random_pose(rng)
    markers, patterns = bench.camera_views(rng, mount)
    views = bench.save(
        tmp_path / "c.mha", CameraMarkerToReference=markers, PatternToCamera=patterns
    )
    assert np.array(calibrate("camera", views)["camera_to_marker"]) == pytest.approx(mount, abs=1)
    with pytest.raises(InputError, match="there are CameraMarkerToReference, PatternToCamera"):
        calibrate("camera", views, "--tool", "Scope")


def test_a_refusal_is_one_line_and_saves_nothing(tmp_path, rng, sweepguide):
    poses = bench.swivel(rng, [0, 0, 150], turn_deg=(1, 1, 1))
    bench.save(tmp_path / "still.mha", StylusToTracker=poses)
    done = sweepguide("calibrate", "pivot", "still.mha", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "still.mha: there is too little motion" in done.stderr
    assert not (tmp_path / "calibrations").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"kind": "pivot", "version": 2, "tip_mm": [0,0,0], "error_mm": 0, "poses": 9}',
            "version",
        ),
        ('{"kind": "temporal", "lag_ms": 1, "uncertainty_ms": 1, "error_mm": 1}', "give a pivot"),
        ("tip = 3", "JSON"),
    ],
)
def test_the_wrong_file_is_refused(tmp_path, text, cause):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "c.json", PivotRecord)
