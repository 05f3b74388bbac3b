"""The systemd units, judged by systemd itself."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from appliance.service.config import read_config

FOLDER = Path(__file__).parents[2] / "systemd"
UNITS = "sweepguide.service", "sweepguide-simulator.service"


def analyze(*arguments):
    if shutil.which("systemd-analyze") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("systemd-analyze is not on PATH")
    command = ["systemd-analyze", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_is_clean_and_confined(unit):
    verified = analyze("verify", FOLDER / unit)
    assert verified.stdout + verified.stderr == ""
    report = analyze("security", "--offline=true", FOLDER / unit).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_example_configuration_stays_on_loopback_and_records():
    config = read_config(FOLDER / "service.toml")
    assert config.console.bind.is_loopback
    assert config.web.bind.is_loopback
    assert config.recording.enabled


@pytest.mark.skipif(os.geteuid() != 0, reason="the installer runs only as root")
def test_a_failed_upgrade_keeps_the_installed_version(tmp_path):
    installed = tmp_path / "opt" / "sweepguide" / "bin"
    installed.mkdir(parents=True)
    emptying = tmp_path / "python"
    emptying.write_text('#!/bin/sh\nrm -rf "$4"; mkdir "$4"\n')
    emptying.chmod(0o755)
    settings = {**os.environ, "ROOT": str(tmp_path), "PYTHON": str(emptying)}
    ran = subprocess.run([FOLDER / "install.sh"], env=settings, capture_output=True, check=False)
    assert (ran.returncode != 0, installed.is_dir()) == (True, True)
    assert b"last version is kept" in ran.stderr
