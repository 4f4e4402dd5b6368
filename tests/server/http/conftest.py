import httpx2
import pytest

from tests.server.http.helpers import sample


@pytest.fixture(scope="session")
def http():
    """Each request has a connection of its own, as behind a load balancer."""
    limits = httpx2.Limits(max_keepalive_connections=0)
    with httpx2.Client(timeout=60, trust_env=False, limits=limits) as client:
        yield client


@pytest.fixture(scope="session")
def url():
    public = ("--public", "mcp.example.com", "--public", "https://*.pages.example")
    settings = {"keep_alive": 0.3, "public": ["other.example.com"]}
    with sample(*public, limits={"max_message_bytes": 100_000}, **settings) as server:
        yield server.url
    assert "Traceback" not in server.final_log
    assert "ASGI callable" not in server.final_log


@pytest.fixture(scope="session")
def tight():
    """A server whose limits are soon reached."""
    with sample(limits={"max_requests": 1}, max_sessions=2, body_timeout=2) as server:
        yield server.url
