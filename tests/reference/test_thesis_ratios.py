import json

import pytest

SHORT_OF_TARGET = pytest.mark.xfail(strict=True, reason="auto's mean ratio is 0.082")


@pytest.mark.parametrize(
    ("method", "most"),
    [("prior-phase-icp", 0.60), pytest.param("auto", 0.08, marks=SHORT_OF_TARGET)],
)
def test_volume_error_falls_on_clear_and_typical_kidneys(
    sweepguide, shared_data, tmp_path, method, most
):
    cases = [
        *shared_data.glob("sweeps/kidney-clear-*"),
        *shared_data.glob("sweeps/kidney-typical-*"),
    ]
    result = sweepguide(
        "evaluate", *cases, "--method", method, "--trials", 2, "--out", tmp_path, "--json"
    )
    summary = json.loads(result.stdout.splitlines()[-1])
    assert (summary["runs"], summary["failed"], summary["wrongly_trusted"]) == (16, 0, 0)
    assert summary["mean_ratio"] <= most
