"""The whole service, with real guidance, between a scanner's socket and a console's."""

import asyncio
import itertools
import threading
import time
from contextlib import asynccontextmanager
from functools import cache

import numpy as np
import pytest

from appliance.guidance.guide import Guide
from appliance.service.config import Config
from appliance.service.service import Service
from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.plan import registration_error_mm
from simulators.cases import random_case
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.rig import ScannerPort, console_on, running, until

PROBE = BUILT_IN_PROBES["4dc7"]
FRAMES = PROBE.motor.frames


@pytest.fixture(scope="module")
def case():
    return random_case(3, grade="clear", probe=PROBE)


class Bench:
    """A still patient, scanned at twice the usual rate; `spoil` may change what is sent."""

    def __init__(self, case, port, console):
        self.case, self.port, self.console = case, port, console
        self.spoil = None
        self.sent_s = None
        self._numbers = itertools.count()
        self._slice_at = cache(case.slice_at)

    async def scan(self):
        due_s = time.monotonic()
        for number in self._numbers:
            one = await asyncio.to_thread(self._slice_at, number % (4 * FRAMES))
            fields = one.echoes, one.motor_angle_deg, number // FRAMES
            await self.port.send((self.spoil or wire.motor_slice)(*fields))
            self.sent_s = time.monotonic()
            due_s = max(due_s + 1 / 60, self.sent_s)
            await asyncio.sleep(due_s - self.sent_s)

    async def scan_whole_sweeps(self):
        for index in itertools.count(0, 2):
            sweep = await asyncio.to_thread(self.case.sweep, index)
            await self.port.send(wire.image(sweep.echoes))
            await asyncio.sleep(1)

    def assert_never_wrong(self):
        true_mm = self.case.true_points(0)
        errors_mm = [
            registration_error_mm(
                {m.device_name: m.surface.points_mm}, {m.device_name: true_mm[m.device_name]}
            )
            for m in self.console.received("POLYDATA")
            if m.surface
        ]
        assert max(errors_mm) < 5
        assert np.median(errors_mm) < 2


@asynccontextmanager
async def bench_for(case, probe="profile.toml"):
    async with ScannerPort() as port:
        config = Config(scanner={"probe": probe, "port": port.port}, console={"port": 0})
        service = Service(config, PROBE, case.plan)
        async with running(service.run()):
            await service.ready.wait()
            async with console_on(service.console_port) as console:
                await console.reaches("waiting")
                yield Bench(case, port, console)


async def test_silence_and_closing_hide_the_surfaces_and_tracking_returns(case):
    async with bench_for(case) as bench:
        console = bench.console
        async with running(bench.scan()):
            await console.reaches("tracking")
        await console.reaches("lost")
        # Silence is a second without a picture, and there is then a second to act on it.
        assert time.monotonic() - bench.sent_s < 2
        await console.is_told("silent")

        async with running(bench.scan()):
            await console.reaches("tracking")
        bench.port.hang_up()
        closed_s = time.monotonic()
        await console.reaches("lost")
        assert time.monotonic() - closed_s < 1

        async with running(bench.scan()):
            await console.reaches("tracking")
    bench.assert_never_wrong()
    assert console.ultrasound.voxels.any()


async def test_bad_input_is_reported_and_never_yields_a_wrong_surface(case):
    spoilers = {
        "wrong CRC": lambda *fields: wire.corrupted(wire.motor_slice(*fields)),
        "unknown type": lambda *fields: wire.message("WIDGET") + wire.motor_slice(*fields),
        "no MotorAngleDeg": lambda echoes, *_: wire.image(echoes),
        "constant": lambda echoes, _, volume: wire.motor_slice(echoes, 5.0, volume),
        "depth": lambda echoes, angle_deg, volume: wire.motor_slice(
            echoes[:, : -1 - int(abs(angle_deg))], angle_deg, volume
        ),
        "too few slices": lambda echoes, angle_deg, _: wire.motor_slice(
            echoes, angle_deg, int(angle_deg / 3)
        ),
        "oversized": lambda *_: wire.header("IMAGE", size=1 << 40),
    }
    async with bench_for(case) as bench, running(bench.scan()):
        await bench.console.reaches("tracking")
        for reason, bench.spoil in spoilers.items():
            await bench.console.is_told(reason)
        await bench.console.reaches("lost")
        bench.spoil = None
        await bench.console.reaches("tracking")
    bench.assert_never_wrong()


async def test_a_console_holds_and_resumes_and_a_stalled_guide_hides_the_surfaces(
    case, monkeypatch
):
    async with bench_for(case) as bench, running(bench.scan()):
        console = bench.console

        async def succeeds(name):
            count = len(console.received("RTS_COMMAND"))
            console.write(wire.command(count + 1, name))
            (reply,) = await until(lambda: console.received("RTS_COMMAND")[count:])
            return {"SUCCESS": True, "FAIL": False}[reply.metadata["Status"]]

        # On a busy machine the pose may expire before the command comes, which is then refused.
        for _ in range(10):
            await console.reaches("tracking")
            if await succeeds("hold"):
                break
        await console.reaches("held")
        console.write(wire.points(case.clicks(3)))
        assert await succeeds("resume")
        await console.reaches("tracking")
        assert not await succeeds("fly")

        release = threading.Event()
        monkeypatch.setattr(Guide, "offer_slice", lambda *_: release.wait())
        try:
            await console.reaches("lost")
        finally:
            release.set()


async def test_a_whole_sweep_scanner_is_tracked(case):
    async with bench_for(case) as bench:
        async with running(bench.scan_whole_sweeps()):
            await bench.console.reaches("tracking")
        await bench.console.reaches("lost")
    bench.assert_never_wrong()
