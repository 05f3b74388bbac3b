"""Cases, the watchdog, the disk, overload and the instrument, with the service in this process."""

import asyncio
import os
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pyigtl
import pytest

from appliance.guidance.guide import Guide
from appliance.service.checks import check_devices, check_disk, check_port
from appliance.service.config import read_config
from appliance.service.recording.export import export
from appliance.service.recording.reader import Recording
from appliance.service.recording.replay import Replay
from appliance.web.report import report_html
from appliance.web.server import serve_web
from calibration.errors import InputError
from drivers.files.probe import read_probe
from drivers.files.surfaces import write_surfaces
from drivers.files.sweeps import read_sweeps
from drivers.igtl.codec import encode
from drivers.imaging.sweep import Sweep
from simulators.cardiac import random_cardiac_scene
from simulators.cases import random_case
from simulators.scanner import looped
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.bedside import (
    PROBE,
    Bedside,
    config_for,
    notify_socket,
    scanning,
    serving,
    still_slices,
)
from tests.hardware_in_loop.rig import ScannerPort, running, until


@pytest.fixture(scope="module")
def case():
    return random_case(3, grade="clear", probe=PROBE)


@pytest.fixture(scope="module")
def slices(case):
    return still_slices(case)


def metric(desk, name):
    lines = desk.metrics_text().decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"sweepguide_{name} "))


async def test_the_watchdog_is_fed_with_no_scanner_but_not_with_a_hung_part(monkeypatch):
    async def feeds_in(seconds):
        before = len(systemd.heard)
        await asyncio.sleep(seconds)
        return len(systemd.heard) - before

    with notify_socket() as systemd:
        monkeypatch.setenv("NOTIFY_SOCKET", systemd.address)
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        async with ScannerPort() as port, serving(port.port) as (desk, _):
            await until(lambda: systemd.heard.count("WATCHDOG=1") > 2)
            assert systemd.heard[0] == "READY=1"

            hung, release = threading.Event(), threading.Event()
            monkeypatch.setattr(Guide, "scanner_lost", lambda *_: hung.set() or release.wait())
            desk.input_lost("unplugged")
            await until(hung.is_set)
            await asyncio.sleep(0.3)
            feeds = await feeds_in(0.5)
            release.set()
            assert feeds == 0
            fed = len(systemd.heard)
            await until(lambda: len(systemd.heard) > fed)

            monkeypatch.setattr("drivers.scanner.DEAD_LINK_S", -60)
            assert await feeds_in(0.5) == 0


async def test_a_case_is_recorded_exported_and_closed_and_a_bad_plan_changes_nothing(
    case, slices, tmp_path
):
    async with (
        scanning(looped(slices, PROBE), slices_per_s=120) as scanner,
        serving(scanner.port, case.plan, recording={"raw": True}) as (desk, console),
    ):
        await console.reaches("tracking")
        # A replay gives no line for a sweep that the case closed in the middle of.
        sweeps = metric(desk, "sweeps_total")
        await until(lambda: metric(desk, "sweeps_total") >= sweeps + 2)
        opened = desk.case
        (tmp_path / "plan.nii").write_text("not a plan")
        with pytest.raises(InputError, match=r"plan\.nii"):
            await desk.open_case(tmp_path / "plan.nii", side="left")
        assert desk.case is opened
        desk.set_clicks(case.clicks(3))
        await desk.command("reacquire")
        summary = await desk.close_case()
        await console.reaches("waiting")
    assert [action.name for action in summary.actions] == ["3 clicks", "reacquire"]
    assert summary.seconds_in_state["tracking"] > 0

    recording = Recording(summary.recording)
    replay = Replay(recording)
    outcomes = list(replay.outcomes())
    assert (replay.differing_steps, recording.cut_short) == (0, False)
    assert any(one.guidance.state == "tracking" for one in outcomes)

    folder = tmp_path / "export"
    assert export(recording, folder) == len(outcomes)
    sent = Sweep.of(slices[:80], PROBE.motor)
    for name, probe in (("sweep", "probe.toml"), ("raw", "probe-raw.toml")):
        (sweep,) = read_sweeps(folder / f"{name}-00001.igs.mha", read_probe(str(folder / probe)))
        assert np.array_equal(sweep.echoes, sent.echoes)
        assert np.allclose(sweep.geometry, sent.geometry)
    with pytest.raises(InputError, match="already holds"):
        export(recording, folder)


async def test_a_folder_of_meshes_is_opened_and_closed_from_the_command_line(case, tmp_path):
    write_surfaces(tmp_path / "meshes", case.plan.structures)
    async with ScannerPort() as port, serving(port.port) as (desk, _):
        bedside = Bedside(tmp_path, port.port)
        async with serve_web(desk, read_config(bedside.config).web):
            opened = await bedside.ask("case", "open", tmp_path / "meshes", "--side", case.side)
            assert (opened.stderr, list(desk.case.plan.structures)) == ("", ["Kidney", "Tumour"])
            assert "Closed" in (await bedside.ask("case", "close")).stdout
    assert desk.case is None


async def test_a_full_disk_stops_the_recording_with_an_alarm_but_not_guidance(
    case, slices, monkeypatch
):
    usage = shutil.disk_usage("/")
    async with (
        scanning(looped(slices, PROBE), slices_per_s=120) as scanner,
        serving(scanner.port, case.plan) as (desk, console),
    ):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1.99e9))
        await console.is_told("recording has stopped: the disk has only 2.0 GB")
        await console.reaches("tracking")
        assert metric(desk, "recording") == 0
        summary = await desk.close_case()
        kept = summary.recording
        assert "it stopped early" in report_html(summary, None, PROBE)
        assert (await desk.open_plan(case.plan)).recording is None
        assert "disk" in desk.alarms()[0]
    recording = Recording(kept)
    assert list(recording.entries())
    assert not recording.cut_short


@pytest.mark.parametrize(("idle_s", "resumed"), [(590, True), (610, False), (-60, False)])
async def test_only_a_case_active_in_the_last_ten_minutes_is_resumed(
    case, state_dir, idle_s, resumed
):
    stored = state_dir / "open-case"
    async with ScannerPort() as port:
        async with serving(port.port, case.plan):
            left_by_a_crash = stored.read_bytes()
            async with serving(port.port) as (second, _):
                assert second.case is None
        stored.write_bytes(left_by_a_crash)
        active_s = time.time() - idle_s
        os.utime(stored, (active_s, active_s))
        async with serving(port.port) as (desk, _):
            assert (desk.case is not None, stored.exists()) == (resumed, resumed)
            # Resuming is no activity, or crashes would keep a case for ever.
            assert not resumed or stored.stat().st_mtime == pytest.approx(active_s, abs=1)


async def test_at_ten_times_the_rate_it_sheds_work_and_stays_current(case, slices, monkeypatch):
    offer, sweeps_behind = Guide.offer_slice, []

    def slow_offer(guide, one, now_s):
        sweeps_behind.append(scanner.newest.volume_index - one.volume_index)
        time.sleep(1 / 60)  # A computer that is good for twice the scanner's rate.
        offer(guide, one, now_s)

    monkeypatch.setattr(Guide, "offer_slice", slow_offer)
    async with (
        scanning(looped(slices, PROBE), slices_per_s=300) as scanner,
        serving(scanner.port, case.plan) as (desk, _),
    ):
        await until(lambda: metric(desk, "slices_total") > 800)
        assert metric(desk, "shed_slices_total") > 100
    assert np.median(sweeps_behind[-20:]) <= 1


async def test_an_instrument_is_followed_in_cartesian_volumes_with_no_plan():
    scene = random_cardiac_scene(1, setting="tank")
    tables = {
        "scanner": {"volumes": True},
        "instrument": {"diameter_mm": scene.resting_rod.diameter_mm},
    }

    async def scan(volume):
        ijk_to_lps = np.diag([-1, -1, 1, 1]) @ volume.ijk_to_ras
        for number in range(10_000):
            voxels = volume.voxels ^ np.uint8(number % 2)
            await port.send(encode(pyigtl.ImageMessage(voxels, ijk_to_lps, "lps", device_name="V")))
            await asyncio.sleep(0.1)

    async with ScannerPort() as port, serving(port.port, **tables) as (_, console):
        async with running(scan(volume := scene.volume_at(0))):
            await until(lambda: console.guidance and console.guidance["instrument"]["found"])
        rod, told = scene.rod_at(0), console.guidance["instrument"]
        assert np.linalg.norm(console.tip_to_reference[:3, 3] - rod.tip_mm) < 2
        assert console.tip_to_reference[:3, 2] @ rod.direction > 0.99
        assert np.linalg.norm(console.instrument.points_mm - told["tip_mm"], axis=1).min() < 0.01
        assert (told["distance_mm"], console.guidance["state"]) == (None, "waiting")
        async with running(scan(replace(volume, voxels=np.full_like(volume.voxels, 255)))):
            await console.is_told("saturated")
            await until(lambda: console.instrument is None)


async def test_the_doctor_says_what_to_fix(slices, monkeypatch):
    monkeypatch.setattr("appliance.service.checks.SCANNER_LIMIT_S", 1.0)
    async with ScannerPort() as port:
        config = config_for(port.port, recording={"min_free_gb": 1e9})
        assert "console.port" in check_port("console", config.console.bind, port.port).finding
        async with running(port.send(wire.image(slices[0].echoes))):
            (scanner,) = await check_devices(config, PROBE)
        assert (scanner.ok, "MotorAngleDeg" in scanner.finding) == (False, True)
    assert "move old recordings" in check_disk(config).finding

    monkeypatch.setattr("appliance.service.checks.SCANNER_LIMIT_S", 60.0)
    async with scanning(looped(slices, PROBE), slices_per_s=300) as scanner:
        tracker = {"serial_port": config.state_dir / "absent", "probe": 1}
        config = config_for(
            scanner.port, tracker={**tracker, "transducer_to_probe": np.eye(4).tolist()}
        )
        scanner, tracker = await check_devices(config, PROBE)
    assert (scanner.ok, tracker.ok, "tracker.serial_port" in tracker.finding) == (True, False, True)
