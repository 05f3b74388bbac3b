import numpy as np
import pytest

from appliance.service.config import read_config
from appliance.service.tracking import Tracking
from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Probe
from calibration.records import NWireRecord, Setup, SphereRecord, TemporalRecord, rows_of
from drivers.files.calibration import write_calibration
from drivers.imaging.frames import slice_from_frame
from drivers.scanner import ScannerLost

PROBE = BUILT_IN_PROBES["4dc7"]
SETUP = Setup(probe=PROBE, geometry=PROBE.geometry(128, 480))
GRABBER = Probe(scan_converted={"pixel_mm": (0.1, 0.1)})
NDI = '[tracker]\nserial_port = "ndi"\nprobe = 1\n'
MOUNTED = f"{NDI}transducer_to_probe = {np.eye(4).tolist()}\n"
LAG = TemporalRecord(lag_ms=5, uncertainty_ms=1, error_mm=1)


def wires(pixel_mm=0.1, **fields):
    return NWireRecord(
        image_to_probe=rows_of(np.diag([pixel_mm] * 3 + [1])),
        validation_error_mm=1,
        calibration_error_mm=1,
        residual_lag_ms=0,
        pixel_mm=(pixel_mm, pixel_mm),
        size_pixels=(300, 200),
        pictures=(50, 50),
        **fields,
    )


def sphere(*, passed=True):
    sizes = {"diameter_mm": 20, "measured_mm": (20, 20, 20), "centre_mm": (0, 50, 0)}
    return SphereRecord(**sizes, error_mm=0, passed=passed, setup=SETUP)


@pytest.fixture
def load(tmp_path):
    def tracking(probe, lines, *records):
        names = [write_calibration(tmp_path, record).name for record in records]
        text = f'\ufeffcalibrations = {names}\n[scanner]\nprobe = "4dc7"\n{lines}'
        (tmp_path / "c.toml").write_text(text, newline="\r\n")
        events = []
        return Tracking(read_config(tmp_path / "c.toml"), probe, events.append), events

    return tracking


def show(tracking, probe, shape):
    tracking.take(
        slice_from_frame(np.zeros(shape, np.uint8), probe, time_s=0, timestamp_s=0), shape
    )


def test_a_change_of_depth_stops_the_pictures_until_it_is_undone(load):
    tracking, events = load(PROBE.model_copy(update={"name": "renamed"}), "", sphere())
    for samples in (480, 400, 400, 480):
        show(tracking, PROBE, (128, samples))
        assert ("400 samples" in (tracking.fault or "")) == (samples == 400)
    assert [isinstance(event, ScannerLost) for event in events] == [False, True, False]


def test_pictures_of_another_size_are_refused(load):
    tracking, events = load(GRABBER, NDI, wires())
    show(tracking, GRABBER, (200, 300))
    assert not events
    show(tracking, GRABBER, (200, 320))
    assert "320 by 200 pixels" in events[0].reason


@pytest.mark.parametrize(
    ("probe", "lines", "records", "cause"),
    [
        (GRABBER, NDI, [wires(0.12)], r"nwire-.*0\.120 mm, but the profile has"),
        (
            GRABBER,
            NDI,
            [wires(setup=SETUP, transducer_to_probe=rows_of(np.eye(4)))],
            "another probe",
        ),
        (PROBE, NDI, [wires()], "again with --probe"),
        (PROBE, NDI, [], "must be calibrated"),
        (PROBE, "", [sphere(passed=False)], "check of scale failed"),
        (PROBE, "", [LAG], r"add a \[tracker\]"),
        (PROBE, MOUNTED, [LAG, LAG], "second temporal"),
        (PROBE, MOUNTED + "lag_ms = 3", [LAG], "also set"),
        (GRABBER, MOUNTED, [wires()], "also set"),
        (PROBE, MOUNTED + "camera = 2", [], "go together"),
        (PROBE, MOUNTED + "reference = 1", [], "two tools are the same"),
        (PROBE, MOUNTED + 'reference = "gone.rom"', [], r"gone\.rom: No such file"),
        (PROBE, MOUNTED + "port = 1", [], "either serial_port"),
        (PROBE, NDI + f"transducer_to_probe = {(2 * np.eye(4)).tolist()}", [], "not a rotation"),
        (PROBE, '[tracker]\nport = 1\nprobe = "AToB"\nreference = "BToC"', [], "one frame"),
    ],
)
def test_refusals_at_the_start(load, probe, lines, records, cause):
    with pytest.raises(InputError, match=cause):
        load(probe, lines, *records)
