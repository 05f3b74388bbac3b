"""A case from opening to replay, through a crash, as users and systemd see it."""

import json
import random
import signal
import stat
import time
from asyncio import sleep, to_thread

import numpy as np
from mcap.reader import make_reader

from calibration.transforms import apply
from drivers.files.volume import write_volume
from simulators.cases import random_case
from simulators.scanner import looped
from tests.hardware_in_loop.bedside import PROBE, Bedside, last_time_s, scanning, still_slices
from tests.hardware_in_loop.rig import console_on, until


async def test_a_case_outlives_a_kill_but_not_a_stop_and_replays_as_it_ran(tmp_path, sweepguide):
    case = random_case(3, grade="clear", side="left", probe=PROBE)
    write_volume(plan := tmp_path / "Doe_Jane.nii.gz", case.labels)
    async with scanning(looped(still_slices(case), PROBE), slices_per_s=60) as scanner:
        bedside = Bedside(tmp_path, scanner.port)
        async with bedside.serving() as serve, console_on(bedside.console_port) as console:
            await console.is_told("no case")
            opened = await bedside.ask("case", "open", plan, "--side", "left", "--json")
            case_id = json.loads(opened.stdout)["id"]
            await console.reaches("tracking")
            doctor = await bedside.ask("doctor")
            assert (doctor.returncode, "running" in doctor.stdout) == (0, True), doctor
            await sleep(random.Random().uniform(0, 0.5))
            killed_s = time.time()
            serve.kill()
            await until(lambda: console.ended)
            console.problems.clear()  # A killed service cannot empty its surfaces.
        (first,) = (bedside.state / "recordings").iterdir()
        assert last_time_s(first) > killed_s - 1

        async with bedside.serving() as serve, console_on(bedside.console_port) as console:
            await console.reaches("searching")
            status = json.loads((await bedside.ask("status", "--json")).stdout)
            assert status["case"]["id"] == case_id
            await console.reaches("tracking")
            serve.send_signal(signal.SIGTERM)
            assert await serve.wait() == 0
            await until(lambda: console.ended)
            assert (console.surfaces, bedside.systemd.heard[-1]) == ({}, "STOPPING=1")

    second = first.with_name(status["case"]["recording"])
    with second.open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count > 100
    kept = {path: stat.S_IMODE(path.stat().st_mode) for path in bedside.state.rglob("*.*")}
    assert kept == {first: 0o600, second: 0o600}
    assert not (bedside.state / "open-case").exists()
    assert all(b"Doe_Jane" not in path.read_bytes() for path in (first, bedside.log))
    assert all(line.startswith("<") for line in bedside.log.read_text().splitlines())

    replay = await to_thread(sweepguide, "replay", first, "--json")
    assert (replay.returncode, "differ" in replay.stderr) == (0, False), replay.stderr
    poses = [
        one["ct_to_reference"]
        for one in map(json.loads, replay.stdout.splitlines())
        if one["trusted"]
    ]
    shown_mm = apply(np.array(poses[0]), case.plan.kidney.points_mm)
    assert np.linalg.norm(shown_mm - case.true_points()["Kidney"], axis=1).mean() < 3
