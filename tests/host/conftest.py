import pytest


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """Entering a host waits for its servers, however loaded the machine is."""
    monkeypatch.setattr("mcpkit.host.host.PATIENCE_SECONDS", 60)
