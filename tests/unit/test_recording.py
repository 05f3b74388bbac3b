import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from appliance.guidance.report import Guidance, State
from appliance.service.calls import Call, Step
from appliance.service.case import OpenCase
from appliance.service.logs import PrivateFormatter
from appliance.service.recording.reader import Recording
from appliance.service.recording.recorder import Recorder
from appliance.service.recording.writer import RecordingWriter
from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sweep import Slice, Sweep

PROBE = BUILT_IN_PROBES["4dc7"]
RANDOM = np.random.default_rng(0)
PLAN = Plan(Surface(RANDOM.normal(size=(4, 3)), RANDOM.integers(4, size=(4, 3))), "left")
SLICES = [
    Slice(RANDOM.integers(256, size=(4, 9), dtype=np.uint8), PROBE.geometry(4, 9), n, n, n)
    for n in range(20)
]


def record(path, call="offer_sweep", plan=PLAN):
    recorder = Recorder(RecordingWriter(path, 0), OpenCase.new(plan, "auto"), PROBE, None)
    sweep = Sweep.of(SLICES, PROBE.motor)
    for picture in (*SLICES, sweep):
        recorder.note_picture(picture)
    recorder.note_step(Step(Call(call, sweep), 1.0, None, Guidance(State.LOST, "")))
    recorder.writer.close()
    return recorder.writer


def test_a_sweep_comes_back_made_of_the_very_slices_that_were_offered(tmp_path):
    record(path := tmp_path / "a.mcap")
    *slices, sweep, step = Recording(path).entries()
    assert (sweep.slices, step.call.subject) == (tuple(slices), sweep)
    assert np.array_equal(sweep.echoes, [one.echoes for one in SLICES])


@pytest.mark.parametrize("unwritten", [b"", bytes(5000)], ids=["kill", "power cut"])
def test_a_recording_cut_anywhere_gives_all_that_came_before(tmp_path, unwritten):
    record(path := tmp_path / "a.mcap")
    data = path.read_bytes()
    ends = np.array([data.index(one.echoes.tobytes()) for one in SLICES[1:]])
    for size in RANDOM.integers(ends[0], len(data), 100):
        path.write_bytes(data[:size] + unwritten)
        recording = Recording(path)
        assert len(list(recording.entries())) >= (ends <= size).sum()
        assert recording.cut_short
    path.write_bytes(data[:200] + unwritten)
    with pytest.raises(InputError, match="ends before its plan"):
        Recording(path)


def test_only_anatomical_names_are_recorded(tmp_path):
    names = ["Renal_artery 2", "Doe_Jane_vein", "12-03-54 cyst", "vein 1234567"]
    record(
        path := tmp_path / "a.mcap", plan=replace(PLAN, others=dict.fromkeys(names, PLAN.kidney))
    )
    kept = list(Recording(path).case.plan.others)
    assert kept == ["Renal_artery 2", "Structure 2", "Structure 3", "Structure 4"]


def test_a_damaged_recording_is_one_message_and_never_a_wrong_picture(tmp_path):
    record(path := tmp_path / "a.mcap")
    data, refusals = path.read_bytes(), []
    for at in RANDOM.integers(len(data), size=300):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << RANDOM.integers(8)]) + data[at + 1 :])
        try:
            entries = list(Recording(path).entries())
        except InputError as error:
            refusals.append(str(error))
        else:
            pairs = zip(entries, SLICES, strict=False)
            assert all(np.array_equal(read.echoes, sent.echoes) for read, sent in pairs)
    assert len(refusals) > 200
    assert all(text.startswith(str(path)) and "\n" not in text for text in refusals)


def test_another_version_another_file_and_an_unknown_call_are_refused(tmp_path, monkeypatch):
    record(tmp_path / "call.mcap", "__init__")
    with monkeypatch.context() as patch:
        patch.setattr("appliance.service.recording.encoding.FORMAT_VERSION", 2)
        record(tmp_path / "newer.mcap")
    (tmp_path / "text.mcap").write_text("not a recording at all")
    for name, words in {"call": "damaged", "newer": "version 2", "text": "not a sweep"}.items():
        with pytest.raises(InputError, match=words):
            list(Recording(tmp_path / f"{name}.mcap").entries())


def test_a_recording_never_replaces_a_file(tmp_path):
    (path := tmp_path / "a.mcap").write_text("earlier")
    assert "cannot be written" in record(path).fault
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    "name", ["pydicom", "py.warnings", "drivers.files.sweeps", "uvicorn.error"]
)
def test_the_log_withholds_what_could_name_a_patient(name):
    error = ValueError("Doe^Jane")
    entry = logging.LogRecord(name, 40, "x.py", 1, "bad %s", ("Doe",), (ValueError, error, None))
    lines = PrivateFormatter(journal=True).format(entry).splitlines()
    assert lines == [f"<3>{name} reported something at x.py:1", "<3>ValueError"]


def test_the_log_goes_on_while_a_reader_has_muted_stderr():
    program = """import logging, os
from appliance.service.logs import start_logging
start_logging()
os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
logging.getLogger("appliance.test").error("heard")"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"heard" in ran.stderr
