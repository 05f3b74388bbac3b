"""Sweeps from an independent simulator, and a real liver."""

import json

import numpy as np
import pytest

from appliance.cli import instrument
from tests.unit.test_instrument_commands import run


@pytest.mark.parametrize(("contact", "limit_mm"), [("free", 1.0), ("touching", 2.0)])
def test_rods_are_found(shared_data, contact, limit_mm):
    sweeps, angles_deg = shared_data / "sweeps", []
    for folder in sweeps.glob(f"rod-{contact}-*"):
        truth = json.loads((folder / "truth.json").read_text())
        options = ["--probe", sweeps / "probe.toml", "--diameter-mm", truth["diameter_mm"]]
        (line,) = run(instrument, folder / "sweep.igs.mha", *options)
        assert np.linalg.norm(np.subtract(line["tip_mm"], truth["tip_mm"])) < limit_mm
        assert line["at_edge"] is False
        angles_deg.append(
            np.degrees(np.linalg.norm(np.subtract(line["direction"], truth["direction"])))
        )
    assert np.median(angles_deg) < 0.55


def test_nothing_is_found_where_there_is_no_rod(shared_data):
    sweeps, liver = shared_data / "sweeps", shared_data / "liver"
    files = [*sweeps.glob("kidney-*/sweep.igs.mha"), sweeps / "rod-absent" / "sweep.igs.mha"]
    lines = run(instrument, *files, "--probe", sweeps / "probe.toml", "--diameter-mm", 4)
    for diameter_mm in (3, 5, 8):
        options = ["--probe", liver / "probe.toml", "--diameter-mm", diameter_mm]
        lines += run(instrument, liver / "sweep.igs.mha", *options)
    assert len(lines) > 20
    assert not any(line["found"] or line["tip_mm"] for line in lines)
