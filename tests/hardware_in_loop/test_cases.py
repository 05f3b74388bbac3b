"""Nothing of one patient reaches the next, however a case ends."""

import os
import threading
import time

import numpy as np
import pytest

from appliance.guidance.guide import Guide
from appliance.guidance.kidney.methods import METHODS
from appliance.service.recording.writer import RecordingWriter
from appliance.service.service import Service
from appliance.service.worker import FAILED
from simulators.cases import random_case
from tests.hardware_in_loop import wire
from tests.hardware_in_loop.bedside import PROBE, config_for, leave_crashed, serving
from tests.hardware_in_loop.rig import ScannerPort, console_on, running, until


@pytest.fixture(scope="module")
def plan():
    return random_case(3, grade="clear", probe=PROBE).plan


@pytest.fixture
async def port():
    async with ScannerPort() as scanner:
        yield scanner.port


async def test_a_stop_before_a_crashed_case_is_resumed_forgets_it_and_any_upload(
    plan, port, state_dir
):
    stored = leave_crashed(state_dir, plan)
    (upload := state_dir / "uploads" / "Doe_Jane.nii").parent.mkdir()
    upload.touch()
    service, warming, warm = Service(config_for(port), PROBE), threading.Event(), threading.Event()
    service.warm_up = lambda: warming.set() or warm.wait()
    async with running(service.run()):
        await until(warming.is_set)
    warm.set()
    assert (stored.exists(), upload.exists()) == (False, False)


async def test_a_closed_case_is_forgotten_before_its_recording_closes(
    plan, port, state_dir, monkeypatch
):
    close, was_stored = RecordingWriter.close, []

    def noting_close(writer):
        was_stored.append((state_dir / "open-case").exists())
        close(writer)

    monkeypatch.setattr(RecordingWriter, "close", noting_close)
    async with serving(port, plan) as (desk, _):
        await desk.close_case()
    assert was_stored == [False]


async def test_neither_a_crash_nor_a_new_method_confirms_the_patient(
    plan, port, state_dir, monkeypatch
):
    monkeypatch.setattr("appliance.guidance.guide.LONGEST_IDLE_S", 300)
    stored = leave_crashed(state_dir, plan)
    os.utime(stored, (active_s := time.time() - 310, active_s))
    async with serving(port) as (desk, console):
        await console.is_told("check the patient")
        await desk.set_method(METHODS[1])
        assert stored.stat().st_mtime == pytest.approx(active_s, abs=60)


async def test_time_asleep_counts_as_idle(plan, port, monkeypatch):
    async with serving(port, plan) as (_, console):
        monkeypatch.setattr("appliance.service.worker.slept_s", lambda: 1e9)
        await console.is_told("check the patient")


async def test_a_new_case_starts_without_the_last_patients_pictures(plan):
    echoes = np.random.default_rng(0).integers(256, size=(1, 128, 64), dtype=np.uint8)
    async with ScannerPort() as scanner:
        service = Service(config_for(scanner.port), PROBE.model_copy(update={"motor": None}))
        async with running(service.run()):
            await service.ready.wait()
            async with console_on(service.console_port) as console:
                await scanner.send(wire.image(echoes))
                await until(lambda: console.received("IMAGE"))
            await service.desk.open_plan(plan)
            assert service.desk.latest_slice is None
            async with console_on(service.console_port) as console:
                await until(lambda: len(console.received("STRING")) > 1)
            assert not console.received("IMAGE")


async def test_clicks_go_with_a_failed_guide_so_that_they_can_be_made_again(
    plan, port, monkeypatch
):
    monkeypatch.setattr(Guide, "set_clicks", lambda *_: 1 / 0)
    async with serving(port, plan) as (desk, console):
        desk.set_clicks(np.ones((1, 3)))
        await console.is_told(FAILED)
        assert len(desk.clicks) == 0
