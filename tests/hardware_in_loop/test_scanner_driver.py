"""The scanner driver against hand-packed bytes on a socket."""

import asyncio
import time
from contextlib import asynccontextmanager

import numpy as np
import pytest

from calibration.probe import BUILT_IN_PROBES, Probe
from drivers.igtl.framing import Fault
from drivers.igtl.intake import WholeSweep
from drivers.imaging.sweep import Slice, Sweep
from drivers.scanner import Scanner, ScannerLost
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.rig import LOOPBACK, ScannerPort, running, until

PROBE = BUILT_IN_PROBES["4dc7"]
ECHOES = np.random.default_rng(0).integers(0, 256, (80, 128, 480), np.uint8)
ANGLES_DEG = (np.arange(80) - 39.5) * PROBE.motor.step_deg


def slices(numbers=range(80), volume=0, samples=480, **options):
    return [
        wire.motor_slice(
            ECHOES[n, :, :samples], ANGLES_DEG[n], volume, stamp_s=3 * volume + k / 30, **options
        )
        for k, n in enumerate(numbers)
    ]


class Heard(list):
    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]

    async def one(self, kind):
        return (await until(lambda: self.of(kind), explain=lambda: self.of(Fault)))[0]

    async def fault(self, words):
        await until(
            lambda: any(words in fault.reason for fault in self.of(Fault)),
            explain=lambda: self.of(Fault),
        )


@asynccontextmanager
async def link(probe=PROBE, **options):
    heard = Heard()
    async with (
        ScannerPort() as port,
        running(Scanner(probe, heard.append, **options).run(LOOPBACK, port.port)),
    ):
        yield port, heard


async def test_a_burst_of_80_slices_all_arrive_in_order():
    async with link() as (port, heard):
        await port.send(*slices())
        sweep = await heard.one(Sweep)
    assert np.array_equal([one.echoes for one in heard.of(Slice)], ECHOES)
    assert np.array_equal(sweep.echoes, ECHOES)
    assert np.allclose(sweep.angles_deg, ANGLES_DEG)
    assert sweep.times_s[-1] <= time.monotonic()
    assert np.ptp(sweep.times_s) == pytest.approx(79 / 30, abs=0.01)
    assert not heard.of(Fault)


@pytest.mark.parametrize("greet", [True, False])
async def test_the_greeting_is_a_version_2_status_unless_turned_off(greet):
    async with link(greet=greet) as (port, heard):
        await port.send(*slices())
        await heard.one(Sweep)
    assert port.received[:8] == (b"\0\2STATUS" if greet else b"")


async def test_a_header_split_across_reads_loses_nothing():
    first, *rest = slices()
    async with link() as (port, heard):
        for piece in (first[:1], first[1:30], first[30:57], first[57:59], first[59:]):
            await port.send(piece)
            await asyncio.sleep(0.02)
        await port.send(*rest)
        assert np.array_equal((await heard.one(Sweep)).echoes, ECHOES)


async def test_a_falling_sweep_with_lost_slices_ends_when_the_volume_changes():
    kept = [n for n in range(79, -1, -1) if n % 7]
    async with link() as (port, heard):
        await port.send(*slices(kept, volume=1), *slices([0], volume=2))
        sweep = await heard.one(Sweep)
    assert not sweep.rising
    assert np.allclose(sweep.angles_deg, ANGLES_DEG[kept[::-1]])
    assert heard.index(sweep) < heard.index(heard.of(Slice)[-1])


async def test_repeated_and_overtaken_slices_fill_the_sweep_but_are_not_news():
    packed = slices()
    async with link() as (port, heard):
        await port.send(*packed[:10], packed[9], packed[11], packed[10], *packed[12:])
        assert np.array_equal((await heard.one(Sweep)).echoes, ECHOES)
    angles_deg = [one.motor_angle_deg for one in heard.of(Slice)]
    assert np.allclose(angles_deg, np.delete(ANGLES_DEG, 10))


async def test_the_scanners_sampling_frequency_overrides_the_profile():
    metadata = {"MotorAngleDeg": 0, "VolumeIndex": 0, "SamplingFrequencyHz": 5e6}
    async with link() as (port, heard):
        await port.send(wire.image(ECHOES[0], metadata=metadata))
        assert (await heard.one(Slice)).geometry.sample_mm == pytest.approx(0.154)


async def test_scan_converted_slices_are_scaled_by_their_pixels():
    porta = Probe(motor=PROBE.motor, scan_converted={"pixel_mm": (0.1, 0.5)})
    async with link(porta) as (port, heard):
        await port.send(*slices())
        geometry = (await heard.one(Sweep)).geometry
    assert geometry.depth_mm == pytest.approx(128 * 0.5, abs=1)
    assert geometry.lines * geometry.line_pitch == pytest.approx(480 * 0.1, abs=1)


BAD_INPUT = {
    "wrong CRC": lambda: [wire.corrupted(slices([0])[0])],
    "unknown type WIDGET": lambda: [wire.message("WIDGET", "x", b"12345")],
    "malformed IMAGE": lambda: [wire.message("IMAGE", "Image", b"12345")],
    "no MotorAngleDeg": lambda: [wire.image(ECHOES[0])],
    "MotorAngleDeg is 'nan'": lambda: [wire.motor_slice(ECHOES[0], "nan")],
    "implausible": lambda: [wire.motor_slice(ECHOES[0], 7317)],
    "constant": lambda: [wire.motor_slice(echoes, 2.5) for echoes in ECHOES],
    "too few slices": lambda: slices(range(5)),
    "depth": lambda: slices(range(40)) + slices(range(40, 80), samples=400),
    "79 frames": lambda: [wire.image(ECHOES[:79])],
}


@pytest.mark.parametrize("reason", BAD_INPUT)
async def test_bad_input_is_named_and_the_next_sweep_is_whole(reason):
    async with link() as (port, heard):
        await port.send(*BAD_INPUT[reason](), *slices(volume=2))
        await heard.fault(reason)
        assert np.array_equal((await heard.one(Sweep)).echoes, ECHOES)
    assert port.connections == 1
    assert not heard.of(WholeSweep)


@pytest.mark.parametrize(
    ("reason", "data"),
    [
        ("oversized", wire.header("IMAGE", size=1 << 40)),
        ("not OpenIGTLink", b"HTTP/1.1 400 Bad Request\r\n" * 4),
    ],
    ids=["oversized", "another protocol"],
)
async def test_a_stream_that_cannot_be_followed_is_reconnected(reason, data):
    async with link() as (port, heard):
        await port.send(data)
        await heard.fault(reason)
        await until(lambda: port.connections == 2)
        await port.send(*slices())
        await heard.one(Sweep)


async def test_keep_alives_and_stuck_slices_do_not_hide_silence():
    async with link() as (port, heard):
        await port.send(*slices(range(3)))
        start_s = time.monotonic()
        while not heard.of(ScannerLost):
            assert time.monotonic() < start_s + 10
            await port.send(wire.message("STATUS", "", bytes(31)), *slices([2]))
            await asyncio.sleep(0.05)
    assert "silent" in heard.of(ScannerLost)[0].reason
    assert len(heard.of(Slice)) == 3


async def test_a_whole_sweep_gets_centred_rising_angles_and_a_longer_wait():
    async with link() as (port, heard):
        await port.send(wire.image(ECHOES))
        sweep = (await heard.one(WholeSweep)).sweep
        await asyncio.sleep(1.2)
        assert not heard.of(ScannerLost)
    assert np.array_equal(sweep.echoes, ECHOES)
    assert np.allclose(sweep.angles_deg, ANGLES_DEG)
    assert not heard.of(Slice)


async def test_a_whole_sweep_needs_a_profile_file():
    async with link(built_in_probe=True) as (port, heard):
        await port.send(wire.image(ECHOES))
        await heard.fault("profile file")
    assert not heard.of(WholeSweep)


async def test_several_image_devices_are_listed_and_none_is_guessed():
    async with link() as (port, heard):
        for one in slices(name="Lines"):
            await port.send(wire.image(ECHOES[0], "Video"), one)
        await heard.fault("'Lines', 'Video'")
    assert not heard.of(Slice)


async def test_the_named_device_is_taken_and_a_wrong_name_lists_those_seen():
    async with link(device="Lines") as (port, heard):
        await port.send(wire.image(ECHOES[0], "Video"))
        await heard.fault("'Video'")
        for packed in slices(name="Lines"):
            await port.send(packed, wire.image(ECHOES[0], "Video"))
        assert np.array_equal((await heard.one(Sweep)).echoes, ECHOES)
    assert len(heard.of(Fault)) == 1
