"""Fixtures for the tests that run against each kind of store."""

import pytest

from tests.server.stores.services import Redis


@pytest.fixture(scope="module")
def shared_redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as service:
        yield service


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    url = request.getfixturevalue("shared_redis").url
    import redis

    with redis.Redis.from_url(url) as client:
        client.flushall()
    return url
