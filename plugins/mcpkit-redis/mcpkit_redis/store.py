"""Records are strings that expire, a queue is a set sorted by due time, and the bus is Pub/Sub."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import redis

from mcpkit.plugin import Store, StoreError
from mcpkit_redis.url import client_for

TIMEOUT_SECONDS = 3.0
PING_SECONDS = 5.0

# Redis's clock decides, so the replicas' clocks need not agree.
_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + time[2] / 1000\n"

_ENQUEUE = """
local queue, key, value, ttl, limit = KEYS[1], KEYS[2], ARGV[1], ARGV[2], tonumber(ARGV[3])
if redis.call('ZCARD', queue) >= limit then return 0 end
redis.call('SET', key, value, 'PX', ttl)
redis.call('ZADD', queue, now, key)
if redis.call('PTTL', queue) < tonumber(ttl) then redis.call('PEXPIRE', queue, ttl) end
return 1
"""
_SWAP = """
local key, queue, old, new, ttl, delay = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if redis.call('GET', key) ~= old then return 0 end
redis.call('SET', key, new, 'PX', ttl)
if queue and delay then
    redis.call('ZADD', queue, now + delay, key)
    if redis.call('PTTL', queue) < tonumber(ttl) then redis.call('PEXPIRE', queue, ttl) end
elseif queue then
    redis.call('ZREM', queue, key)
end
return 1
"""
_CLAIM = """
local count, lease, due, claimed = tonumber(ARGV[1]), ARGV[2], {}, {}
for _, queue in ipairs(KEYS) do
    local found = redis.call('ZRANGEBYSCORE', queue, '-inf', now, 'WITHSCORES', 'LIMIT', 0, count)
    for i = 1, #found, 2 do due[#due + 1] = {tonumber(found[i + 1]), queue, found[i]} end
end
table.sort(due, function(a, b) return a[1] < b[1] end)
for _, entry in ipairs(due) do
    if #claimed == count then break end
    local queue, key = entry[2], entry[3]
    local value = redis.call('GET', key)
    if value then
        redis.call('ZADD', queue, now + lease, key)
        claimed[#claimed + 1] = {key, value}
    else
        redis.call('ZREM', queue, key)
    end
end
return claimed
"""


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self._redis = client_for(url, TIMEOUT_SECONDS)
        options = self._redis.connection_pool.connection_kwargs
        # Unlike keys, channels are common to all of a Redis server's databases.
        self._channel_suffix = f"@{options.get('db', 0)}"
        self._password: str | None = options.get("password")
        self._enqueue, self._swap, self._claim = (
            self._redis.register_script(_NOW + script) for script in (_ENQUEUE, _SWAP, _CLAIM)
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        # Closing a connection under a thread that reads it gives the last two.
        except (redis.RedisError, OSError, ValueError, AttributeError) as error:
            if isinstance(error, redis.ReadOnlyError):
                # After a failover, only a new connection follows the name to the new primary.
                self._redis.connection_pool.disconnect(inuse_connections=False)
            text = str(error).replace(self._password, "***") if self._password else error
            raise StoreError(f"Redis: {text}") from None

    def get(self, key: str) -> bytes | None:
        with self._explained():
            value: bytes | None = self._redis.get(key)
            return value

    def put(self, key: str, value: bytes, ttl: float) -> None:
        with self._explained():
            self._redis.set(key, value, px=_milliseconds(ttl))

    def delete(self, key: str) -> None:
        with self._explained():
            self._redis.delete(key)

    def enqueue(self, queue: str, key: str, value: bytes, ttl: float, limit: int) -> bool:
        with self._explained():
            return bool(self._enqueue([queue, key], [value, _milliseconds(ttl), limit]))

    def swap(
        self,
        key: str,
        old: bytes,
        new: bytes,
        ttl: float,
        queue: str | None = None,
        delay: float | None = None,
    ) -> bool:
        keys = [key] if queue is None else [key, queue]
        times = [_milliseconds(seconds) for seconds in (ttl, delay) if seconds is not None]
        with self._explained():
            return bool(self._swap(keys, [old, new, *times]))

    def claim(self, queues: Sequence[str], count: int, lease: float) -> list[tuple[str, bytes]]:
        with self._explained():
            claimed = self._claim(queues, [count, _milliseconds(lease)])
        return [(key.decode(), value) for key, value in claimed]

    def publish(self, channel: str, message: bytes) -> None:
        with self._explained():
            self._redis.publish(channel + self._channel_suffix, message)

    def listen(self, channel: str) -> Generator[bytes | None, None, None]:
        with self._explained(), self._redis.pubsub() as subscription:
            subscription.subscribe(channel + self._channel_suffix)
            if subscription.get_message(timeout=TIMEOUT_SECONDS) is None:
                raise StoreError("Redis did not confirm a subscription")
            yield None
            heard, pinged = time.monotonic(), False
            while True:
                message = subscription.get_message(timeout=1)
                if message is not None:
                    heard, pinged = time.monotonic(), False
                    if message["type"] == "subscribe":
                        raise StoreError("The subscription to Redis was broken for a while")
                elif pinged and time.monotonic() - heard > PING_SECONDS + TIMEOUT_SECONDS:
                    raise StoreError("Redis has stopped answering")
                elif not pinged and time.monotonic() - heard > PING_SECONDS:
                    subscription.ping()
                    pinged = True
                yield message["data"] if message and message["type"] == "message" else None

    def close(self) -> None:
        with self._explained():
            self._redis.close()
