from tests.server.stores.fixtures import shared_redis, store_url  # noqa: F401
