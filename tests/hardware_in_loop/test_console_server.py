"""The console server on sockets, with a scripted appliance behind it."""

import asyncio
import json
import os
import socket
import subprocess
import time
from ipaddress import ip_network
from pathlib import Path

import numpy as np
import pytest

from calibration.pose import Pose
from calibration.transforms import apply, compose, rigid_motion
from drivers.console import ConsoleServer
from drivers.igtl.outbox import Display, Picture
from drivers.imaging.plan import Surface
from drivers.imaging.volume import Volume
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.crowd import crowd
from tests.hardware_in_loop.rig import LOOPBACK, Console, console_on, running, until

RANDOM = np.random.default_rng(0)
STRUCTURES = {
    name: Surface(RANDOM.normal(0, 30, (count, 3)), RANDOM.integers(0, count, (2 * count, 3)))
    for name, count in {"Kidney": 7500, "Tumour": 500, "Artery": 100}.items()
}
PICTURE = Picture(
    Volume(RANDOM.integers(0, 256, (5, 6, 7), np.uint8), compose(np.eye(3) / 2, [10, 20, 30])), 9.0
)


class Script:
    def __init__(self):
        self.server = ConsoleServer(self)
        self.pose = None
        self.structures = STRUCTURES
        self.clicks, self.notes = [], []

    def move(self, x_mm=0.0, lasting_s=600):
        now_s = time.monotonic()
        matrix = rigid_motion(
            np.array([0.1, 0.2, 0.3]), np.array([x_mm, 5, 6]), centre_mm=np.ones(3)
        )
        self.pose = Pose(matrix, "Ct", "Reference", now_s, now_s + lasting_s)
        self.server.refresh()

    async def keep_moving(self):
        while True:
            self.move(time.monotonic() % 100)
            await asyncio.sleep(1 / 30)

    def display(self, now_s):
        summary = {"state": "tracking", "reason": "", "error_bound_mm": 1.5, "age_s": 0.0}
        shown = Display({**summary, "instrument": None}, self.pose, 12.25, self.structures)
        return shown if self.pose and self.pose.valid_at(now_s) else shown.hidden("no pose")

    def set_clicks(self, points_mm):
        self.clicks.append(points_mm.tolist())

    async def command(self, name):
        return None if name == "hold" else f"no <{name}>"

    def note(self, fault):
        self.notes.append(fault)


@pytest.fixture
async def script():
    script = Script()
    script.port = await script.server.start(LOOPBACK, 0)
    yield script
    await script.server.close("stopped")


async def narrow_connection(port):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
    connection.setblocking(False)
    await asyncio.get_running_loop().sock_connect(connection, (LOOPBACK, port))
    return await asyncio.open_connection(sock=connection)


async def test_every_console_gets_the_present_state_on_connecting(script):
    script.move()
    script.server.show(PICTURE)
    async with console_on(script.port) as first, console_on(script.port) as second:
        for console in (first, second):
            await until(lambda console=console: console.ultrasound)
            assert console.guidance["state"] == "tracking"
            assert np.allclose(console.ct_to_reference, script.pose.matrix, atol=1e-5)
            assert console.received("TRANSFORM", "CtToReference")[0].timestamp == 12.25
            for name, surface in STRUCTURES.items():
                placed_mm = apply(script.pose.matrix, surface.points_mm)
                assert np.allclose(console.surfaces[name].points_mm, placed_mm, atol=1e-4)
                assert np.array_equal(console.surfaces[name].triangles, surface.triangles)
            assert np.allclose(console.ultrasound.ijk_to_ras, PICTURE.volume.ijk_to_ras)


async def test_surfaces_are_limited_to_ten_a_second_but_reach_the_last_pose(script):
    async with console_on(script.port) as console:
        await console.reaches("lost")
        start_s = time.monotonic()
        for step in range(30):
            script.move(step)
            await until(lambda n=step: len(console.received("TRANSFORM")) == n + 1)
        await console.reaches("tracking")
        last_mm = apply(script.pose.matrix, STRUCTURES["Kidney"].points_mm)
        await until(lambda: np.allclose(console.surfaces["Kidney"].points_mm, last_mm, atol=1e-4))
        shown = [m for m in console.received("POLYDATA", "Kidney") if m.surface]
        assert len(shown) <= 1 + 10 * (time.monotonic() - start_s)


async def test_an_expired_pose_and_a_closed_case_empty_every_surface(script):
    async with console_on(script.port) as console:
        script.move(lasting_s=1)
        await console.reaches("tracking")
        await console.reaches("lost")
        script.move()
        await console.reaches("tracking")
        script.pose, script.structures = None, {}
        await console.reaches("lost")


async def test_the_heartbeat_goes_on_when_nothing_changes(script):
    async with console_on(script.port) as console:
        await until(lambda: len(console.received("STRING", "Guidance")) >= 5)
    gaps_s = np.diff([m.arrival_s for m in console.received("STRING")])
    assert np.median(gaps_s) < 0.5


async def test_header_v2_goes_only_to_the_console_that_sent_it(script):
    async with console_on(script.port) as old, console_on(script.port) as new:
        await new.reaches("lost")
        assert {m.header_version for m in new.log} == {1}
        new.write(wire.message("STATUS", "", bytes(31), metadata={}))
        await until(lambda: new.log[-1].header_version == 2)
        script.move()
        for console in (old, new):
            await console.reaches("tracking")
    assert {m.header_version for m in old.log} == {1}
    assert new.received("POLYDATA")[-1].header_version == 2


async def test_requests_are_answered(script, monkeypatch):
    monkeypatch.setattr("drivers.igtl.outbox.HEARTBEAT_PERIOD_S", 600)
    script.move()
    async with console_on(script.port) as console:
        await console.reaches("tracking")
        console.write(wire.header("GET_POLYDATA", "Kidney") + wire.header("GET_STATUS"))
        await until(lambda: len(console.received("POLYDATA", "Kidney")) == 2)
        await until(lambda: len(console.received("STATUS")) == 2)
        console.write(wire.command(7, "Hold") + wire.command(8, "fly"))
        await until(lambda: len(console.received("RTS_COMMAND")) == 2)
    held, refused = console.received("RTS_COMMAND", "Slicer")
    assert (held.number, held.command, held.metadata) == (7, "Hold", {"Status": "SUCCESS"})
    assert (refused.number, refused.metadata) == (8, {"Status": "FAIL"})
    assert "no &lt;fly&gt;" in refused.text


async def test_clicks_replace_the_list_and_bad_ones_are_skipped(script):
    async with console_on(script.port) as console:
        console.write(wire.points([[1, 2, 3], [4, 5, 6]]))
        console.write(wire.points([[np.nan, 0, 0]]) + wire.corrupted(wire.points([[7, 8, 9]])))
        console.write(wire.message("POINT", "Boundary", b"cut") + wire.points([[0, 0, 0]], "Doe"))
        console.write(wire.points([]))
        await until(lambda: len(script.clicks) == 2)
    assert script.clicks == [[[1, 2, 3], [4, 5, 6]], []]
    for note, words in zip(script.notes, ["finite", "CRC", "malformed", "name it"], strict=True):
        assert words in note
        assert "Doe" not in note


async def test_a_console_that_breaks_its_stream_is_emptied_before_it_is_dropped(script):
    script.move()
    async with console_on(script.port) as console, console_on(script.port) as other:
        await console.reaches("tracking")
        console.write(wire.header("POINT", "Boundary", size=1 << 40))
        await until(lambda: console.ended)
        assert not console.surfaces
        assert "oversized" in console.guidance["reason"]
        await other.reaches("tracking")


@pytest.mark.parametrize(("network", "admitted"), [("127.0.0.0/8", True), ("127.0.0.2", False)])
async def test_only_allowed_addresses_are_served(network, admitted):
    server = ConsoleServer(Script(), [ip_network(network)])
    async with console_on(await server.start(LOOPBACK, 0)) as console:
        await until(lambda: console.log or console.ended)
        assert bool(console.log) == admitted
    await server.close("stopped")


async def test_a_stalled_console_holds_up_no_other_and_gets_no_backlog(script):
    stalled = Console(*await narrow_connection(script.port))
    async with console_on(script.port) as healthy, running(script.keep_moving()):
        await until(lambda: len(healthy.received("POLYDATA", "Kidney")) > 15)
    script.pose = None
    async with running(stalled.read()):
        await stalled.is_told("no pose")
    stalled.close()
    assert not stalled.surfaces
    assert len([m for m in stalled.received("POLYDATA", "Kidney") if m.surface]) <= 2


async def test_eight_consoles_of_which_one_never_reads_add_little_latency_or_memory(script):
    async def mean_latency_s(consoles):
        """Until the last reader has the pose, in CPU time, which other programs do not stretch."""
        latencies_s, arrivals_s = [], []
        async with crowd(script.port, consoles, lambda _: arrivals_s.append(time.thread_time())):
            await until(lambda: len(script.server) == consoles)
            for step in range(30):
                await asyncio.sleep(1 / 30)
                arrivals_s.clear()
                moved_s = time.thread_time()
                script.move(consoles * 100 + step)
                await until(lambda: len(arrivals_s) >= max(consoles - 1, 1))
                latencies_s.append(max(arrivals_s) - moved_s)
            held = [
                one._writer.transport.get_write_buffer_size() for one in script.server._consoles
            ]
        assert max(held) < 1e6
        return np.mean(latencies_s)

    alone_s = await mean_latency_s(1)
    assert await mean_latency_s(8) - alone_s < 0.005


async def test_a_console_too_slow_for_fresh_surfaces_is_shown_none(script):
    reader, writer = await narrow_connection(script.port)
    fast_read = reader.read

    async def slow_read(_):
        await asyncio.sleep(0.05)
        return await fast_read(5000)

    reader.read = slow_read
    slow = Console(reader, writer)
    async with running(script.keep_moving()), running(slow.read()):
        await slow.is_told("too slowly")
        assert not slow.surfaces
        reader.read = fast_read
        await slow.reaches("tracking")
    slow.close()


async def test_closing_reaches_a_console_that_was_not_reading(script, monkeypatch):
    monkeypatch.setattr("drivers.console.FAREWELL_S", 0.5)
    stalled = Console(*await narrow_connection(script.port))
    async with running(script.keep_moving()):
        await asyncio.sleep(0.5)
    await script.server.close("stopped")
    await stalled.read()
    stalled.close()
    assert any(m.surface for m in stalled.received("POLYDATA"))
    assert (stalled.surfaces, stalled.guidance["reason"]) == ({}, "stopped")


@pytest.fixture
def library_client(tmp_path):
    headers = Path("/usr/include/openigtlink")
    if not headers.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs libopenigtlink-dev and g++")
    source, program = Path(__file__).with_name("igtl_client.cxx"), tmp_path / "client"
    subprocess.run(["g++", f"-I{headers}", source, "-o", program, "-lOpenIGTLink"], check=True)
    return program


async def test_the_openigtlink_library_decodes_every_message(script, library_client):
    script.move()
    script.server.show(PICTURE)
    client = await asyncio.create_subprocess_exec(
        library_client, str(script.port), stdout=subprocess.PIPE
    )
    seen = {}
    while "IMAGE Ultrasound" not in seen:
        key, text = (await client.stdout.readline()).decode().rstrip("\n").split("|")
        seen[key] = text
    await script.server.close("stopped")
    last = dict(line.split("|") for line in (await client.stdout.read()).decode().splitlines())
    assert await client.wait() == 0

    def numbers(key):
        return [float(word) for word in seen[key].split()]

    assert np.allclose(numbers("TRANSFORM CtToReference"), script.pose.matrix[:3].flat, atol=1e-4)
    for name, surface in STRUCTURES.items():
        counts = len(surface.points_mm), len(surface.triangles)
        last_point_mm = apply(script.pose.matrix, surface.points_mm[-1])
        expected = [*counts, *last_point_mm, *surface.triangles[-1]]
        assert np.allclose(numbers(f"POLYDATA {name}"), expected, atol=1e-3)
        assert last[f"POLYDATA {name}"] == ""
    ras, last_voxel = 1, PICTURE.volume.voxels.flat[-1]
    assert numbers("IMAGE Ultrasound") == [7, 6, 5, 0.5, 0.5, 0.5, 11.5, 21.25, 31, ras, last_voxel]
    assert json.loads(seen["STRING Guidance"])["error_bound_mm"] == 1.5
    assert (seen["STATUS Guidance"], last["STATUS Guidance"]) == ("1 ", "13 stopped")
