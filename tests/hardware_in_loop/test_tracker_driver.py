"""Our drivers and an independent client, against the simulator and real sockets."""

import asyncio
import subprocess
import time
from contextlib import asynccontextmanager

import numpy as np
import pyigtl
import pytest

from drivers.igtl.codec import encode
from drivers.ndi.protocol import NdiError, complete_reply, tool_reports, with_crc
from drivers.tracker import NdiTracker, Sighting, ToolLost
from drivers.tracker_igtl import IgtlTracker
from simulators.tracker import serve_on_pty
from simulators.tracker_device import NdiDevice
from tests.conftest import SWEEPGUIDE
from tests.hardware_in_loop.rig import LOOPBACK, ScannerPort, running, until
from tests.unit.calibrations.bench import random_pose

POSES = [random_pose(np.random.default_rng(seed), 300) for seed in range(2)]


class Events(list):
    async def next(self, kind, tool, words=""):
        self.clear()

        def found():
            fitting = (one for one in self if isinstance(one, kind) and one.tool == tool)
            return next((one for one in fitting if words in getattr(one, "reason", "")), None)

        return await until(found, explain=lambda: self[-3:])


@asynccontextmanager
async def plugged_in(device, link):
    async with running(serve_on_pty(device, lambda _: None, link)):
        await until(link.exists)
        yield


@pytest.mark.parametrize("kind", ["aurora", "polaris"])
def test_scikit_surgery_drives_the_simulator(tmp_path, kind):
    from sksurgerynditracker.nditracker import NDITracker

    link, rom = tmp_path / "port", tmp_path / "tool.rom"
    rom.write_bytes(bytes(range(250)) * 3)
    options = ["--link", link, "--sway-mm", "50", *["--passive"] * (kind == "polaris")]
    command = [*SWEEPGUIDE, "simulate", "tracker", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as simulator:
        try:
            assert simulator.stdout.readline() == f"listening on {link}\n"
            # Its first question allows only 0.1 s for the answer.
            for tries_left in reversed(range(5)):
                try:
                    client = NDITracker(
                        {"tracker type": kind, "serial port": str(link), "romfiles": [str(rom)]}
                    )
                    break
                except OSError:
                    assert tries_left
            client.start_tracking()
            frames = [(time.sleep(0.05), client.get_frame())[1] for _ in range(5)]
            client.close()
        finally:
            simulator.terminate()
    assert simulator.returncode == 0
    assert not link.is_symlink()
    assert len({numbers[0] for _, _, numbers, _, _ in frames}) == 5
    for _, _, numbers, poses, _ in frames:
        swing_mm = 50 * np.sin(2 * np.pi * numbers[0] / 60 / 5)
        assert poses[0][:3, 3] == pytest.approx([swing_mm, 0, -300], abs=1e-3)
        assert poses[0][0, 2] == pytest.approx(np.sin(swing_mm / 300), abs=1e-5)


@pytest.mark.parametrize("wired", [2, 0])
async def test_hidden_out_of_volume_and_unplugged(tmp_path, wired):
    poses, events, link = list(POSES), Events(), tmp_path / "port"
    tools = {"probe": 1, "reference": 2} if wired else {"probe": b"a" * 752, "reference": b"b"}
    async with running(NdiTracker(link, tools, events.append).run()):
        await events.next(ToolLost, "probe", "unplugged")
        for _ in range(2):
            device = NdiDevice(lambda _: poses, wired=wired)
            async with plugged_in(device, link):
                for tool, pose in zip(tools, POSES, strict=True):
                    seen = await events.next(Sighting, tool)
                    assert seen.tool_to_tracker == pytest.approx(pose, abs=1e-4)
                poses[0] = None
                await events.next(ToolLost, "probe", "cannot see the probe")
                poses[0] = POSES[0]
                device.out_of_volume.add(1)
                await events.next(ToolLost, "reference", "out of the tracker's volume")
                await events.next(Sighting, "probe")
            await events.next(ToolLost, "probe", "check its cable")


async def test_an_empty_socket_is_named(tmp_path):
    events, link = Events(), tmp_path / "port"
    driver = NdiTracker(link, {"probe": 3}, events.append)
    async with plugged_in(NdiDevice(lambda _: POSES, wired=2), link), running(driver.run()):
        await events.next(ToolLost, "probe", "socket 3 is empty")


async def test_a_tracker_stuck_on_one_frame_reports_nothing_new(tmp_path):
    class Stuck(NdiDevice):
        polls = 0

        def feed(self, data, now_s):
            self.polls += data.startswith(b"BX")
            return super().feed(data, 1.0)

    events, link, device = Events(), tmp_path / "port", Stuck(lambda _: POSES, wired=1)
    driver = NdiTracker(link, {"probe": 1}, events.append)
    async with plugged_in(device, link), running(driver.run()):
        await until(lambda: device.polls > 10)
    assert sum(isinstance(one, Sighting) for one in events) == 1


def test_replies_in_pieces_and_with_any_bit_flipped():
    assert (with_crc("INIT:"), with_crc("OKAY")) == (b"INIT:E3A5\r", b"OKAYA896\r")
    device = NdiDevice(lambda _: POSES, wired=1)
    assert device.feed(with_crc("TSTART:"), 0).startswith(b"ERROR10")
    assert device.feed(b"INIT:0000\r", 0).startswith(b"ERROR04")
    device.feed(b"INIT \rPINIT 0A\rPENA 0AD\rTSTART \r", 0)
    reply = device.feed(with_crc("BX:0801"), 0)
    assert all(complete_reply(reply[:cut]) is None for cut in range(len(reply)))
    assert tool_reports(complete_reply(reply))[10].tool_to_tracker == pytest.approx(
        POSES[0], abs=1e-4
    )
    for bit in range(16, 8 * len(reply)):
        damaged = bytearray(reply)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(NdiError):
            complete_reply(bytes(damaged))
    with pytest.raises(NdiError):
        tool_reports(complete_reply(reply)[:20])


async def test_transforms_over_openigtlink():
    events = Events()

    async def hear(name, matrix, kind, words=""):
        heard = asyncio.create_task(events.next(kind, "camera", words))
        await asyncio.sleep(0)
        await port.send(encode(pyigtl.TransformMessage(matrix, device_name=name)))
        return await heard

    name = "CameraMarkerToTracker"
    async with ScannerPort() as port:
        driver = IgtlTracker(LOOPBACK, port.port, {"camera": name}, events.append)
        async with running(driver.run()):
            await hear("ScopeToTracker", POSES[0], ToolLost, "only 'ScopeToTracker'")
            seen = await hear(name, POSES[0], Sighting)
            assert seen.tool_to_tracker == pytest.approx(POSES[0], abs=1e-4)
            for invalid in (np.eye(4), np.full((4, 4), np.nan), np.diag([2.0, 2, 2, 1])):
                await hear(name, invalid, ToolLost, "no valid pose")
            port.hang_up()
            await events.next(ToolLost, "camera", "closed the connection")
            await hear(name, POSES[1], Sighting)
