import numpy as np
import pytest

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Image
from drivers.files.sweeps import read_slices
from drivers.imaging.frames import slice_from_frame
from tests.unit.files import scans

PROBE = BUILT_IN_PROBES["4dc7"]
ECHOES = np.random.default_rng(0).integers(0, 256, (16, 40), np.uint8)


def decoded(frame, frequency_hz=None, **image):
    probe = PROBE.model_copy(update={"image": Image(**image)})
    return slice_from_frame(frame, probe, time_s=0, timestamp_s=0, frequency_hz=frequency_hz)


@pytest.mark.parametrize(
    ("code", "frame"),
    [
        ("FM", ECHOES),
        ("NM", ECHOES[:, ::-1]),
        ("FU", ECHOES[::-1]),
        ("NUD", ECHOES[::-1, ::-1]),
        ("MFA", ECHOES.T),
        ("mn", ECHOES.T[::-1]),
        ("UF", ECHOES.T[:, ::-1]),
        ("UN", ECHOES.T[::-1, ::-1]),
    ],
)
def test_every_orientation_gives_the_same_scanlines(tmp_path, code, frame):
    assert np.array_equal(decoded(frame, orientation=code).echoes, ECHOES)
    path = scans.save(tmp_path / "a.mha", [frame], [0], UltrasoundImageOrientation=code)
    assert np.array_equal(read_slices(path, PROBE)[0].echoes, ECHOES)


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u2", 255), ("u2", 1023), ("u2", 4095), (">u2", 65535), ("i2", 32767), ("f4", 1)],
)
def test_deep_b_mode_gives_the_same_greys(dtype, white):
    frame = (ECHOES / 255 * white).astype(dtype)
    assert np.abs(decoded(frame).echoes.astype(int) - ECHOES).max() <= 1


def test_a_dark_frame_in_a_deep_file_stays_dark(tmp_path):
    frames = [ECHOES.astype(np.uint16) * 257, ECHOES.astype(np.uint16)]
    bright, dark = read_slices(scans.save(tmp_path / "a.mha", frames, [0, 1]), PROBE)
    assert (bright.echoes.max(), dark.echoes.max()) == (ECHOES.max(), 1)


@pytest.mark.parametrize("layout", ["RF_REAL", "RF_IQ_LINE", "RF_I_LINE_Q_LINE"])
@pytest.mark.parametrize("turned", [False, True])
def test_rf_gives_each_echo_its_depth_and_level(layout, turned):
    range_mm = np.arange(4000) * 1540e3 / (2 * 40e6)
    depths_mm, levels_db = np.array([[20.0], [45.3], [61.7]]), np.array([[-6], [-26], [-46]])
    envelope = 2**15 * 10 ** (levels_db / 20) * np.exp(-(((range_mm - depths_mm) / 0.8) ** 2))
    signal = envelope * np.exp(2j * np.pi * 4e6 / 40e6 * np.arange(4000))
    pairs = np.stack([signal.real, signal.imag], axis=-1)
    rf = {
        "RF_REAL": signal.real + 300,
        "RF_IQ_LINE": pairs.reshape(3, -1),
        "RF_I_LINE_Q_LINE": pairs.transpose(0, 2, 1).reshape(6, -1),
    }[layout]
    frame = np.rint(rf[::-1, ::-1].T if turned else rf).astype(np.int16)
    one = decoded(frame, 40e6, type=layout, orientation="UN" if turned else "FM")
    assert one.echoes.max(axis=1) == pytest.approx(255 * (1 + levels_db[:, 0] / 70), abs=1.5)
    weights = np.maximum(one.echoes - (one.echoes.max(axis=1, keepdims=True) - 40.0), 0)
    middles = weights @ np.arange(one.geometry.samples) / weights.sum(axis=1)
    found_mm = one.geometry.first_sample_mm + middles * one.geometry.sample_mm
    assert found_mm == pytest.approx(depths_mm[:, 0], abs=0.01)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (ECHOES[:1], {}, "no slice"),
        (np.full((4, 4), np.nan), {}, "not numbers"),
        (np.zeros((8, 4000), np.uint8), {}, "mm deep"),
        (np.zeros((616, 820), np.uint8), {}, "already scan-converted"),
        (ECHOES[:15], {"type": "RF_I_LINE_Q_LINE"}, "pairs of rows"),
        (ECHOES, {"frequency_hz": 0.0}, "sampling frequency"),
        (ECHOES, {"frequency_hz": np.nan}, "sampling frequency"),
        (ECHOES, {"frequency_hz": 1e300}, "sampling frequency"),
    ],
)
def test_unusable_frames_are_refused(frame, options, cause):
    with pytest.raises(InputError, match=cause):
        decoded(frame, **options)
