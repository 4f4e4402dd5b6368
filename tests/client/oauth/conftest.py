import pytest

from tests.client.oauth.issuer import Issuer, Resource, Site


@pytest.fixture
def issuer():
    with Issuer() as site:
        yield site


@pytest.fixture
def server(issuer):
    with Resource(issuer) as site:
        yield site


@pytest.fixture
def stranger():
    """Another origin, which no secret may reach."""
    with Site() as site:
        yield site
