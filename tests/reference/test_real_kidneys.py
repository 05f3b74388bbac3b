"""`sweepguide register` on real CT kidneys, imaged by a simulator that is not ours."""

import json

import numpy as np
import pytest
import pyvista

from appliance.guidance.kidney.methods import register_sweep
from appliance.guidance.kidney.model import KidneyModel
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_sweeps
from drivers.imaging.plan import registration_error_mm
from tests.trials import SWEEPS, follow, placed_points, plan_of, recorded_breathing, truth_of

pytestmark = pytest.mark.usefixtures("shared_data")


def sweep_of(folder, probe=SWEEPS / "probe.toml"):
    return read_sweeps(folder / "sweep.igs.mha", read_probe(probe))[0]


def trusted_error_mm(name):
    folder = SWEEPS / f"kidney-{name}"
    plan = plan_of(folder)
    result = register_sweep(sweep_of(folder), KidneyModel.of(plan))
    assert result.trusted, (name, result.reason)
    shown = {
        name: one.transformed(result.ct_to_reference).points_mm
        for name, one in result.structures_ct(plan).items()
    }
    true = placed_points(plan, np.array(truth_of(folder)["ct_to_transducer"]))
    error_mm = registration_error_mm(shown, true)
    print(f"{name}: {error_mm:.2f} mm, bound {result.error_bound_mm:.1f} mm")
    assert error_mm < result.error_bound_mm
    return error_mm


def test_clear_and_typical_kidneys():
    errors_mm = [trusted_error_mm(f"{grade}-{n}") for grade in ("clear", "typical") for n in "1234"]
    assert max(errors_mm) < 2
    assert np.median(errors_mm) <= 0.6


@pytest.mark.parametrize(
    "name", ["hard-1", "hard-2", "hard-3", "hard-4", "flipped-probe", "wide-band", "partial-view"]
)
def test_difficult_kidneys(name):
    assert trusted_error_mm(name) < 2.5


@pytest.mark.parametrize("plan", ["kidney-absent", "kidney-typical-3"])
def test_nothing_is_trusted_without_a_kidney(shared_data, plan):
    liver, model = shared_data / "liver", KidneyModel.of(plan_of(SWEEPS / plan))
    for sweep in (sweep_of(SWEEPS / "kidney-absent"), sweep_of(liver, liver / "probe.toml")):
        result = register_sweep(sweep, model)
        assert not result.trusted
        assert result.error_bound_mm is None


@pytest.mark.parametrize("first", [0, 80], ids=["from a breath-hold", "while breathing"])
def test_breathing(first):
    slices, plan, motor, true_points = recorded_breathing()
    followed = follow(slices[first:], plan, motor, lambda number: true_points(first + number))
    print(followed)
    assert followed.visible >= 0.8
    assert followed.percentile_mm(50) <= 1.5
    assert followed.percentile_mm(95) <= 3.5
    assert followed.percentile_mm(100) <= 5


FOLDER = SWEEPS / "kidney-clear-1"
ARGUMENTS = ["--plan", FOLDER / "plan.nii.gz", "--side", "right", "--probe", SWEEPS / "probe.toml"]


def test_the_command_prints_a_line_a_sweep_and_writes_the_surfaces(sweepguide, tmp_path):
    sweeps = FOLDER / "sweep.igs.mha", SWEEPS / "kidney-absent" / "sweep.igs.mha"
    hints = "--points", FOLDER / "points.mrk.json", "--initial", FOLDER / "truth.json"
    done = sweepguide("register", *sweeps, *ARGUMENTS, *hints, "--surfaces", tmp_path, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    found, absent = map(json.loads, done.stdout.splitlines())
    assert set(found) == {
        *("ct_to_transducer", "ct_to_reference", "trusted", "reason"),
        *("error_bound_mm", "method", "seconds"),
    }
    assert (found["trusted"], absent["trusted"]) == (True, False)
    true = placed_points(plan_of(FOLDER), np.array(truth_of(FOLDER)["ct_to_transducer"]))
    written = {name: pyvista.read(tmp_path / f"{name}.vtp").points for name in true}
    assert registration_error_mm(written, true) < 1


@pytest.mark.parametrize(
    ("option", "content", "words"),
    [
        ("--initial", "", "empty"),
        ("--initial", '{"ct_to_transducer": null}', "ct_to_transducer"),
        ("--initial", json.dumps({"ct_to_transducer": (2 * np.eye(4)).tolist()}), "not a rotation"),
        ("--method", None, "there is no method"),
    ],
)
def test_bad_input_is_one_message(sweepguide, tmp_path, option, content, words):
    path = tmp_path / "start.json"
    path.write_text(content or "")
    done = sweepguide("register", FOLDER / "sweep.igs.mha", *ARGUMENTS, option, path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert str(path) in done.stderr
