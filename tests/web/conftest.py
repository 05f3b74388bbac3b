import pytest

from drivers.files.volume import write_volume
from simulators.cases import random_case
from tests.web.theatre import PROBE


@pytest.fixture(scope="session")
def patient():
    return random_case(3, grade="clear", probe=PROBE, instrument_mm=5)


@pytest.fixture(scope="session")
def plan_file(patient, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "plan.nii.gz"
    write_volume(path, patient.labels)
    return path


@pytest.fixture(autouse=True)
def own_plan_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
