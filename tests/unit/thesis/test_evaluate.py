import csv
import json
import shutil

import pytest
from typer.testing import CliRunner

from appliance.cli.evaluate import app
from calibration.errors import InputError
from drivers.files.points import read_points, write_points
from simulators.cases import random_case, write_case


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "case"
    write_case(folder, random_case(3, grade="clear"))
    return folder


@pytest.fixture
def case(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, tmp_path / "cases" / "=$\\frac$ [b]")


def evaluate(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def change_truth(case, **changes):
    truth = json.loads((case / "truth.json").read_text())
    (case / "truth.json").write_text(json.dumps(truth | changes))


def test_the_command_compares_methods_from_the_same_start(sweepguide, case, tmp_path):
    (case / "probe.toml").rename(case.parent / "probe.toml")
    change_truth(shutil.copytree(case, case.parent / "absent"), ct_to_transducer=None)
    result = sweepguide(
        "evaluate", case.parent, "--method", "auto", "--method", "prior-icp", "--json"
    )
    assert result.returncode == 0, result.stderr
    auto, thesis, *summaries = lines_of(result)
    assert (
        auto["start_volume_error"] == thesis["start_volume_error"] == pytest.approx(0.27, abs=0.01)
    )
    assert auto["trusted"]
    assert auto["ratio"] == pytest.approx(auto["volume_error"] / auto["start_volume_error"])
    assert [one["mean_ratio"] for one in summaries] == [auto["ratio"], thesis["ratio"]]
    assert "absent: no kidney is in view" in result.stderr
    assert "[2/2]" in result.stderr
    (report,) = tmp_path.glob("evaluation-*")
    rows = list(csv.DictReader((report / "runs.csv").read_text().splitlines()))
    assert [float(row["ratio"]) for row in rows] == [auto["ratio"], thesis["ratio"]]
    assert rows[0]["case"] == f"'{case.name}"
    assert "0.80 ± 0.15" in (report / "table.md").read_text(encoding="utf-8")
    pictures = {path.stem for path in report.glob("*.png")}
    assert pictures == {"volume-error", "centroid-error", "surface-error"}


def test_a_trusted_pose_far_from_the_truth_is_counted(case):
    truth = json.loads((case / "truth.json").read_text())
    change_truth(case, shift_mm=[[0, 0, 0]] * 2 + [[12, 0, 0]])
    run, summary = lines_of(evaluate(case, "--method", "auto", "--start", "clicks", "--json"))
    assert "shift_mm" not in truth
    assert run["centroid_mm"] == pytest.approx(12, abs=2)
    assert summary["wrongly_trusted"] == 1


def test_refused_clicks_count_as_a_failure(case):
    write_points(case / "points.mrk.json", read_points(case / "points.mrk.json")[:5])
    result = evaluate(case, "--method", "prior-icp", "--start", "clicks", "--out", "report")
    assert "at least nine" in result.stderr
    heads, _, cells = (
        [cell.strip() for cell in line.split("|")] for line in result.stdout.splitlines()
    )
    row = dict(zip(heads, cells, strict=True))
    assert (row["Runs"], row["Failed"], row["Ratio"]) == ("1", "1", "-")


def test_more_clicks_give_a_better_start(case, tmp_path):
    result = evaluate(case, "--click-curve", "--trials", 5, "--out", "report", "--json")
    by_clicks = {row["clicks"]: row for row in lines_of(result)}
    assert by_clicks[8]["refused"] == 5
    assert by_clicks[30]["mean_volume_error"] < by_clicks[9]["mean_volume_error"]
    assert (tmp_path / "report" / "clicks.png").exists()


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (shutil.rmtree, [], "No such file"),
        (lambda case: [path.unlink() for path in case.iterdir()], [], "holds no case"),
        (lambda case: (case / "probe.toml").unlink(), [], "no probe.toml"),
        (lambda case: (case / "plan.nii.gz").unlink(), [], "plan.nii.gz"),
        (lambda case: (case / "truth.json").write_text("{"), [], "truth.json.*JSON"),
        (lambda case: change_truth(case, side="up"), [], "truth.json: side"),
        (lambda case: change_truth(case, ct_to_transducer=[[1] * 4] * 4), [], "not a rigid"),
        (lambda case: change_truth(case, ct_to_transducer=None), [], "no kidney is in view"),
        (lambda case: (case / "points.mrk.json").unlink(), ["--start", "clicks"], "no points"),
        (lambda case: None, ["--method", "icp"], "no method 'icp'.*radial-icp"),
        (lambda case: None, ["--click-curve", "--method", "auto"], "runs no method"),
        (lambda case: (case.parent / "file").touch(), ["--out", "cases/file"], "file: File exists"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(case, tmp_path, spoil, options, message):
    spoil(case)
    with pytest.raises(InputError, match=message):
        evaluate(case, *options)
    assert [path.name for path in tmp_path.iterdir()] == ["cases"]
