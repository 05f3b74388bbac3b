from contextlib import suppress

import numpy as np
import pytest

from calibration.probe import BUILT_IN_PROBES
from drivers.igtl.clock import SliceClock, SweepClock
from drivers.igtl.codec import decode
from drivers.igtl.framing import BrokenStream, Fault, Framer, Packet
from drivers.igtl.intake import Intake
from tests.hardware_in_loop import wire

ECHOES = np.arange(48, dtype=np.uint8).reshape(4, 12)
MESSAGES = [wire.motor_slice(ECHOES, 1.5), wire.points([[1, 2, 3]]), wire.command(1, "hold")]


def test_any_split_of_a_stream_gives_the_same_packets():
    stream = b"".join(MESSAGES)
    expected = list(Framer(1000).feed(stream))
    assert [packet.kind for packet in expected] == ["IMAGE", "POINT", "COMMAND"]
    for cut in range(len(stream)):
        framer = Framer(1000)
        assert [*framer.feed(stream[:cut]), *framer.feed(stream[cut:])] == expected


def test_a_changed_body_never_passes_for_the_original():
    random = np.random.default_rng(0)
    for _ in range(500):
        data = bytearray(MESSAGES[0])
        data[random.integers(42, len(data))] ^= random.integers(1, 256)
        with suppress(BrokenStream):
            assert all(isinstance(one, Fault) for one in Framer(1000).feed(data))


@pytest.mark.parametrize("packed", MESSAGES, ids=["IMAGE", "POINT", "COMMAND"])
def test_nonsense_under_a_good_crc_is_a_fault_and_never_an_error(packed):
    random = np.random.default_rng(1)
    (sound,) = Framer(1000).feed(packed)
    faults = 0
    for _ in range(1500):
        body = np.frombuffer(sound.body, np.uint8).copy()
        body[random.integers(len(body), size=2)] = random.choice([0, 1, 2, 10, 127, 255], 2)
        end = random.integers(len(body)) if random.random() < 0.2 else None
        packet = Packet(sound.version, sound.kind, "name", 0.0, body.tobytes()[:end])
        intake = Intake(BUILT_IN_PROBES["4dc7"], device=None, built_in_probe=False)
        outcomes = intake.take(packet, 0.0) if sound.kind == "IMAGE" else [decode(packet)]
        faults += any(isinstance(one, Fault) for one in outcomes)
    assert 0 < faults < 1500


def test_slices_held_up_on_the_way_keep_their_spacing():
    taken_s = 100 + np.arange(30) / 30
    arrivals_s = np.where((taken_s > 100.3) & (taken_s < 100.8), 100.8, taken_s)
    times_s = list(map(SliceClock().time_s, taken_s + 5000, arrivals_s))
    assert np.all(times_s <= arrivals_s)
    assert np.allclose(times_s, taken_s, atol=0.051)


@pytest.mark.parametrize(
    "stamps_s",
    [np.zeros(90), np.arange(90) / 60, np.arange(90) / 3, np.arange(90) % 45 / 30],
    ids=["constant", "slow", "fast", "jumps back"],
)
def test_a_wrong_scanner_clock_leaves_the_times_of_arrival(stamps_s):
    arrivals_s = 100 + np.arange(90) / 30
    assert np.allclose(list(map(SliceClock().time_s, stamps_s, arrivals_s)), arrivals_s)


def test_one_pause_does_not_lengthen_the_sweep_period():
    clock = SweepClock()
    assert [clock.period_s(90, time_s) for time_s in (0, 1, 2, 9, 10)] == [3, 1, 1, 1, 1]
