"""Real recordings, against the answers that Plus published for them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from calibration.fitting import nearest_rotation


def wire_arguments(plus):
    recordings = (
        plus / f"fCal_Test_{one}_3NWires.igs.mha" for one in ("Calibration", "Validation")
    )
    phantom = plus / "PlusDeviceSet_fCal_Sim_SpatialCalibration_1.2.xml"
    return "nwire", *recordings, "--phantom", phantom


def temporal_arguments(plus):
    video, tracker = (
        plus / f"WaterTankBottomTranslation{one}Buffer.igs.mha" for one in ("Video", "Tracker")
    )
    return "temporal", "--video", video, "--tracker", tracker


@pytest.fixture
def calibrate(sweepguide, tmp_path):
    return lambda *words: json.loads(sweepguide("calibrate", *words, "--json", cwd=tmp_path).stdout)


def test_wires(shared_data, calibrate):
    result = calibrate(*wire_arguments(shared_data / "plus"))
    published = ElementTree.parse(shared_data / "plus/FreehandCalibration3NWires.results.xml")
    theirs = np.array(published.find(".//Transform").get("Matrix").split(), float).reshape(4, 4)
    ours = np.array(result["image_to_probe"])
    corners = np.array([[0, 0, 0, 1], [820, 0, 0, 1], [0, 616, 0, 1], [820, 616, 0, 1]])
    assert np.linalg.norm(corners @ (ours - theirs).T, axis=1).max() < 1
    turn = nearest_rotation(ours[:3, :3]).T @ nearest_rotation(theirs[:3, :3])
    assert np.degrees(Rotation.from_matrix(turn).magnitude()) < 0.5
    assert 1.2 < result["validation_error_mm"] <= 1.247
    lag = "--lag-ms", result["residual_lag_ms"]
    assert calibrate(*wire_arguments(shared_data / "plus"), *lag)["validation_error_mm"] < 0.8


def test_lag(shared_data, calibrate):
    result = calibrate(*temporal_arguments(shared_data / "plus"))
    assert result["lag_ms"] == pytest.approx(-64.83, abs=5)
