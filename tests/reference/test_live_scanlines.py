"""Recorded scanlines, replayed through the simulator, the service and real sockets."""

import json

import numpy as np
import pytest
import SimpleITK

from calibration.transforms import apply
from drivers.files.plan import read_plan
from tests.hardware_in_loop.rig import console_on, program, until


def write_config(folder, probe, scanner_port):
    config = folder / "service.toml"
    config.write_text(
        f"state_dir = 'state'\n[scanner]\nprobe = '{probe}'\n"
        f"port = {scanner_port}\n[console]\nport = 0\n[web]\nport = 0"
    )
    return config


async def test_convex_frames_match_plus_through_the_sockets(shared_data, tmp_path):
    plus = shared_data / "plus"
    probe = plus / "PlusDeviceSet_RfProcessingAlgoCurvilinearTest.xml"
    replay = "--replay", plus / "UltrasonixCurvilinearBrightnessData.igs.mha", "--probe", probe
    answers = SimpleITK.GetArrayFromImage(
        SimpleITK.ReadImage(plus / "UltrasonixCurvilinearScanConvertedData.igs.mha")
    )
    matched = set()
    async with (
        program("simulate", "scanner", "--port", 0, *replay) as (_, scanner_port),
        program("serve", "--config", write_config(tmp_path, probe, scanner_port)) as (_, port),
        console_on(port) as console,
    ):
        await until(lambda: len(console.received("IMAGE", "Ultrasound")) >= 30, limit_s=240)
    inside = answers.any(axis=0)
    for message in console.received("IMAGE"):
        differences = np.abs(answers[:, inside] - message.image[0, inside].astype(float)).mean(1)
        assert differences.min() < 0.5
        matched.add(differences.argmin())
    assert len(matched) > 1
    assert not console.surfaces


@pytest.mark.parametrize("mode", [(), ("--whole",)], ids=["slices", "whole sweeps"])
async def test_a_real_kidney_is_shown_in_the_right_place(shared_data, tmp_path, mode):
    probe, folder = shared_data / "sweeps/probe.toml", shared_data / "sweeps/kidney-clear-1"
    truth = json.loads((folder / "truth.json").read_text())
    replay = "--replay", folder / "sweep.igs.mha", "--probe", probe, "--rate", 60, *mode
    case = "--plan", folder / "plan.nii.gz", "--side", truth["side"]
    async with program("simulate", "scanner", "--port", 0, *replay) as (_, scanner_port):
        config = write_config(tmp_path, probe, scanner_port)
        async with (
            program("serve", "--config", config, *case) as (_, port),
            console_on(port) as console,
        ):
            await until(
                lambda: "Tumour" in console.surfaces, limit_s=240, explain=lambda: console.guidance
            )
            shown = dict(console.surfaces)
    for name, surface in read_plan(folder / "plan.nii.gz", side=truth["side"]).structures.items():
        true_mm = apply(np.array(truth["ct_to_transducer"]), surface.points_mm)
        assert np.linalg.norm(shown[name].points_mm - true_mm, axis=1).mean() < 2
