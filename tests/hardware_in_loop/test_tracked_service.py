"""The whole service with a moving probe: a scanner's socket, a tracker's pty and a console."""

import asyncio
import time
from contextlib import asynccontextmanager

import numpy as np
import pyigtl
import pytest

from appliance.service.config import read_config
from appliance.service.service import Service
from calibration.probe import BUILT_IN_PROBES
from calibration.records import CameraRecord, TemporalRecord, rows_of
from calibration.transforms import apply
from drivers.files.calibration import write_calibration
from drivers.igtl.codec import encode
from drivers.imaging.plan import registration_error_mm
from simulators.cases import random_case
from simulators.tracker import swaying_table
from simulators.tracker_device import NdiDevice
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.hand import PERIOD_SLICES, fanning, slice_in_hand, wandering
from tests.hardware_in_loop.rig import ScannerPort, console_on, running, until
from tests.hardware_in_loop.test_tracker_driver import plugged_in
from tests.unit.calibrations.bench import random_pose

PROBE = BUILT_IN_PROBES["4dc7"]
LAG_S = -0.3
MOUNT, CAMERA_TO_MARKER, MARKER_TO_REFERENCE = (
    random_pose(np.random.default_rng(seed)) for seed in range(3)
)


@pytest.fixture(scope="module")
def case():
    return random_case(3, grade="clear", probe=PROBE)


class Theatre:
    """The hand moves by the clock, the table sways, and the pictures come 0.3 s late."""

    def __init__(self, case, hand, *, motor):
        self.case, self.hand, self.motor = case, hand, motor
        self.hidden = set()
        self._slices = [slice_in_hand(case, hand, n, motor=motor) for n in range(PERIOD_SLICES)]

    def poses(self, time_s):
        (table,) = swaying_table(30, 1)(time_s)
        probe = table @ self.hand(time_s) @ np.linalg.inv(MOUNT)
        poses = probe, table, table @ MARKER_TO_REFERENCE
        return [None if tool in self.hidden else pose for tool, pose in enumerate(poses)]

    async def scan(self, port):
        while True:
            await asyncio.sleep(-time.monotonic() % (1 / 30))
            number = round((time.monotonic() + LAG_S) * 30)
            one = self._slices[number % PERIOD_SLICES]
            if self.motor:
                await port.send(wire.motor_slice(one.echoes, one.motor_angle_deg, number // 80))
            else:
                await port.send(wire.image(one.echoes[np.newaxis]))

    async def send_transforms(self, port):
        while True:
            named = zip(
                ("ProbeToTracker", "ReferenceToTracker"), self.poses(time.monotonic()), strict=False
            )
            seen = (
                pyigtl.TransformMessage(m, device_name=name) for name, m in named if m is not None
            )
            await port.send(*map(encode, seen))
            await asyncio.sleep(1 / 50)

    @asynccontextmanager
    async def served(self, folder, tracker_lines, *records):
        lag = TemporalRecord(lag_ms=1000 * LAG_S, uncertainty_ms=1, error_mm=1)
        names = [write_calibration(folder, record).name for record in (lag, *records)]
        async with ScannerPort() as port:
            (folder / "theatre.toml").write_text(
                f'calibrations = {names}\n[scanner]\nprobe = "4dc7"\nport = {port.port}\n'
                f"[console]\nport = 0\n[tracker]\ntransducer_to_probe = {MOUNT.tolist()}\n"
                + tracker_lines
            )
            probe = PROBE if self.motor else PROBE.model_copy(update={"motor": None})
            service = Service(read_config(folder / "theatre.toml"), probe, self.case.plan)
            async with running(service.run()):
                await service.ready.wait()
                async with console_on(service.console_port) as console, running(self.scan(port)):
                    yield console

    async def watch(self, console, updates):
        """Wait for more kidneys, and check all that were ever shown."""

        def shown():
            return [m.surface for m in console.received("POLYDATA", "Kidney") if m.surface]

        enough = len(shown()) + updates
        await until(lambda: len(shown()) >= enough, explain=lambda: console.guidance)
        true = {"Kidney": self.case.true_points(0)["Kidney"]}
        errors_mm = [registration_error_mm({"Kidney": one.points_mm}, true) for one in shown()]
        print(f"median {np.median(errors_mm):.2f} mm, worst {max(errors_mm):.2f} mm")
        assert max(errors_mm) < 5
        assert np.median(errors_mm) < 2


async def goes_blank(console, words):
    """For this reason, and it stays blank although pictures keep coming."""
    await console.is_told(words)
    await console.reaches("lost")
    console.log, before = [], console.log
    await asyncio.sleep(0.5)
    assert not console.received("IMAGE")[1:]
    assert not any(message.surface for message in console.received("POLYDATA"))
    console.log[:0] = before


async def test_surfaces_stay_put_then_go_with_the_tool_and_the_port(case, tmp_path):
    theatre = Theatre(case, wandering, motor=True)
    camera = CameraRecord(camera_to_marker=rows_of(CAMERA_TO_MARKER), error_mm=1, views=9)
    lines = 'serial_port = "ndi"\nprobe = 1\nreference = 2\ncamera = 3'
    async with theatre.served(tmp_path, lines, camera) as console:
        await console.is_told("check its cable")
        async with plugged_in(NdiDevice(theatre.poses, wired=3), tmp_path / "ndi"):
            await theatre.watch(console, 30)
            to_camera = console.received("TRANSFORM", "CtToCamera")[-1].matrix
            seen_mm = apply(
                MARKER_TO_REFERENCE @ CAMERA_TO_MARKER @ to_camera, case.plan.kidney.points_mm
            )
            assert np.linalg.norm(seen_mm - case.true_points(0)["Kidney"], axis=1).mean() < 5
            await console.reaches("tracking")
            theatre.hidden.add(0)
            await goes_blank(console, "cannot see the probe")
            theatre.hidden.clear()
            await theatre.watch(console, 3)
        await goes_blank(console, "check its cable")
        async with plugged_in(NdiDevice(theatre.poses, wired=3), tmp_path / "ndi"):
            await theatre.watch(console, 3)


async def test_a_freehand_probe_tracked_over_openigtlink(case, tmp_path):
    theatre = Theatre(case, fanning, motor=False)
    async with ScannerPort() as plus, running(theatre.send_transforms(plus)):
        lines = f'port = {plus.port}\nprobe = "ProbeToTracker"\nreference = "ReferenceToTracker"'
        async with theatre.served(tmp_path, lines) as console:
            await theatre.watch(console, 30)
            theatre.hidden.add(1)
            await goes_blank(console, "no longer reports the reference")
