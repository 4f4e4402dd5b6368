"""A store in Redis, for replicas on many machines."""

from __future__ import annotations

from mcpkit.plugin import Store, StoreBackend, hookimpl


class RedisBackend(StoreBackend):
    def __init__(self, name: str) -> None:
        self.name = name

    def open(self, url: str) -> Store:
        # Every command line loads every plugin, and redis-py is slow to import.
        from mcpkit_redis.store import RedisStore

        return RedisStore(url)


@hookimpl
def mcpkit_stores() -> list[StoreBackend]:
    return [RedisBackend(scheme) for scheme in ("redis", "rediss", "redis+unix")]
