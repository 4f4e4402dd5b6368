from tests.server.stores.fixtures import shared_redis  # noqa: F401
