"""`serve`, `simulate` and `demo` as users run them."""

import asyncio
import json
import signal
import socket

import pytest
from matplotlib.image import imread

from tests.hardware_in_loop.rig import LOOPBACK, console_on, program, until


async def test_the_programs_work_together_and_sigterm_empties_the_console(tmp_path):
    plan, config = tmp_path / "plan.nii.gz", tmp_path / "service.toml"
    patient = "--seed", 3, "--grade", "clear", "--side", "left", "--save-plan", plan
    async with program("simulate", "scanner", "--port", 0, "--rate", 60, *patient) as (
        _,
        scanner_port,
    ):
        config.write_text(
            f'state_dir = "state"\n[scanner]\nprobe = "4dc7"\n'
            f"port = {scanner_port}\n[console]\nport = 0\n[web]\nport = 0"
        )
        async with (
            program("serve", "--config", config, "--plan", plan, "--side", "left") as (serve, port),
            console_on(port) as console,
        ):
            await until(lambda: console.surfaces, limit_s=240, explain=lambda: console.guidance)
            watch = "simulate", "console", "--port", port, "--json"
            async with program(*watch, listens=False) as (watcher, _):
                while "Kidney" not in json.loads(await watcher.stdout.readline())["surfaces"]:
                    pass
                serve.send_signal(signal.SIGTERM)
                assert await asyncio.gather(serve.wait(), watcher.wait()) == [0, 0]
                last = json.loads((await watcher.stdout.read()).splitlines()[-1])
            await until(lambda: console.ended)
    assert (last["state"], last["surfaces"], console.surfaces) == ("lost", [], {})


def test_the_demo_measures_its_error_and_saves_a_picture(sweepguide, tmp_path):
    done = sweepguide("demo", "--headless", "--json", "--seconds", 10, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    *lines, summary = map(json.loads, done.stdout.splitlines())
    assert "tracking" in {line["state"] for line in lines}
    assert any(line["instrument"]["found"] for line in lines)
    assert lines[0]["page"].startswith(f"http://{LOOPBACK}:")
    assert summary["updates"] > 0
    assert 0 < summary["median_error_mm"] < 3
    assert imread(tmp_path / summary["picture"]).std() > 0.1


def test_a_port_in_use_is_one_message(sweepguide, tmp_path):
    config = tmp_path / "service.toml"
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        config.write_text(f'[scanner]\nprobe = "4dc7"\nport = {port}\n[console]\nport = {port}')
        done = sweepguide("serve", "--config", config)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert f"port {port}" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("serve", "--config", "absent.toml"), "absent.toml"),
        (("simulate", "scanner", "--replay", "sweep.mha", "--port", 0), "--probe"),
    ],
)
def test_bad_usage_is_one_message(sweepguide, tmp_path, arguments, words):
    done = sweepguide(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
