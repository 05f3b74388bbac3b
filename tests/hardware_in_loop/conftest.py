import pytest


@pytest.fixture(autouse=True)
def state_dir(tmp_path, monkeypatch):
    """No service under test may resume, or record beside, a real case."""
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    return tmp_path / "state"
