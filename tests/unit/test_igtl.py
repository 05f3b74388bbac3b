import numpy as np
import pytest

from calibration.probe import BUILT_IN_PROBES
from drivers.igtl.clock import SliceClock, SweepClock
from drivers.igtl.framing import BrokenStream, Fault, Framer
from drivers.igtl.intake import Intake
from drivers.imaging.sweep import Slice
from tests.hardware_in_loop import wire

ECHOES = np.arange(48, dtype=np.uint8).reshape(4, 12)
TAKEN_S = np.arange(300) / 30
TODAY_S = 1.8e9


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


def ages_s(stamps_s, arrivals_s, names=None):
    """How old each slice that is taken is held to be on arrival, and the faults."""
    intake, framer = Intake(BUILT_IN_PROBES["4dc7"], device=None, built_in_probe=True), Framer(999)
    ages, faults = [], set()
    for n, (stamp_s, arrival_s) in enumerate(zip(stamps_s, arrivals_s, strict=True)):
        name = names[n] if names else "Image"
        (packet,) = framer.feed(
            wire.motor_slice(ECHOES, n % 80 - 40, n // 80, stamp_s=stamp_s, name=name)
        )
        events = intake.take(packet, arrival_s)
        ages += [arrival_s - one.time_s for one in events if isinstance(one, Slice)]
        faults |= {one.reason for one in events if isinstance(one, Fault)}
    return np.array(ages), faults


@pytest.mark.parametrize("delay_s", [0.2, 1.2, 5])
def test_a_stream_that_falls_behind_and_stays_there_is_dated_by_its_stamps(delay_s):
    late_s = delay_s * (TAKEN_S >= 3)
    ages, faults = ages_s(TODAY_S + TAKEN_S, TAKEN_S + late_s)
    assert np.allclose(ages, late_s, atol=0.01)
    assert any("come late" in fault for fault in faults) == (delay_s > 0.5)


def test_a_link_too_slow_for_the_stream_is_noticed():
    late_s = 0.2 * np.maximum(TAKEN_S - 3, 0)
    assert np.allclose(ages_s(TODAY_S + TAKEN_S, TAKEN_S + late_s)[0], late_s, atol=0.02)


@pytest.mark.parametrize(
    ("stamps_s", "arrivals_s"),
    [
        pytest.param(TAKEN_S, TAKEN_S + 2 * (TAKEN_S >= 3), id="a file's stamps, paused"),
        pytest.param(TODAY_S + TAKEN_S / 1000, TAKEN_S, id="stamped all at once"),
        pytest.param(TODAY_S + TAKEN_S * 0.9, TAKEN_S, id="a slow clock"),
        pytest.param(TODAY_S + TAKEN_S - 3600 * (TAKEN_S >= 3), TAKEN_S, id="set back"),
        pytest.param(TODAY_S + TAKEN_S + 3600 * (TAKEN_S == 3), TAKEN_S, id="one damaged stamp"),
    ],
)
def test_an_odd_clock_is_not_taken_for_a_delay(stamps_s, arrivals_s):
    ages, faults = ages_s(stamps_s, arrivals_s)
    assert (ages[-100:].max() < 0.05, faults) == (True, set())


def test_a_damaged_name_costs_only_its_own_slice():
    ages, faults = ages_s(TAKEN_S, TAKEN_S, ["Image"] * 100 + ["Imagd"] + ["Image"] * 199)
    assert (len(ages), faults) == (299, set())


def test_a_damaged_size_is_noticed_at_the_next_header():
    framer = Framer(1 << 27)
    assert not list(framer.feed(wire.header("IMAGE", "Image", size=1 << 26, version=2) + bytes(99)))
    with pytest.raises(BrokenStream, match="shorter"):
        [list(framer.feed(bytes([byte]))) for byte in wire.motor_slice(ECHOES, 0)]
