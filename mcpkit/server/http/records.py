"""Handshake-era sessions as one process knows them, and as replicas share them through a store."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from hashlib import sha256
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio

from mcpkit.protocol.messages import Json, decode, encode
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Identity, principal
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.options import Settings
from mcpkit.server.http.refusals import Refusal, too_many_sessions
from mcpkit.server.legacy.session import Session
from mcpkit.server.stores.base import StoreError
from mcpkit.support.backend import declare_backend
from mcpkit.support.loop import Background

if TYPE_CHECKING:
    from mcpkit.server.http.hosting import Backing
    from mcpkit.server.http.notices import Notices
    from mcpkit.server.http.resumption import Tape
    from mcpkit.server.stores.access import StoreAccess

FORMAT = 1
MAX_RECORD_BYTES = 64 * 1024
# How long a session that a full replica has forgotten stays in the store, if nobody uses it.
NOTICE_SECONDS = 10.0
# The share of its timeout after which a session in use has its stored record renewed.
_RENEWAL = 0.1
# Not a 404, after which a client would repeat a call that may have had effects.
_ENDED = Refusal(200, "The session ended before this request finished.")


def restore(session: Session, record: Json) -> Session:
    session.version, session.log_level = record["version"], record["logLevel"]
    session.meet(record["capabilities"], record["clientInfo"])
    session.subscribe(set(record["subscriptions"]))
    return session


def record_of(session: Session, owner: list[str | None], revision: int) -> bytes:
    record = encode(
        {
            "format": FORMAT,
            "revision": revision,
            "owner": owner,
            "version": session.version,
            "capabilities": session.capabilities,
            "clientInfo": session.client_info,
            "logLevel": session.log_level,
            "subscriptions": sorted(session.subscriptions),
        }
    )
    if len(record) > MAX_RECORD_BYTES:
        raise Refusal(
            413,
            f"A session holds up to {MAX_RECORD_BYTES:,} bytes of capabilities and subscriptions. "
            "Send fewer.",
        )
    return record


class Live:
    """A session, and what this process is doing for it. `key` is a hash of its secret id."""

    def __init__(self, key: str, record: bytes, endpoint: Dispatcher) -> None:
        self.key = key
        self.session = Session(endpoint)
        self.revision = -1
        self.adopt(record)
        self.used = self.renewed = monotonic()
        self.exchanges: set[Exchange] = set()
        self.tapes: dict[str, Tape] = {}
        # Resumed streams whose calls run in another process.
        self.relays: dict[str, Callable[[Json], None]] = {}
        self.pushing: tuple[float, Background] | None = None

    def adopt(self, record: bytes) -> None:
        if (members := decode(record))["revision"] > self.revision:
            self.record, self.revision, self.owner = record, members["revision"], members["owner"]
            restore(self.session, members)

    @property
    def connected(self) -> bool:
        return any(not exchange.gone for exchange in self.exchanges)


class Records:
    """Bounded and expiring. With no shared store, nothing here waits."""

    def __init__(
        self,
        endpoint: Dispatcher,
        backing: Backing,
        settings: Settings,
        hear: Callable[[Live, Json], None],
    ) -> None:
        self._endpoint = endpoint
        self._backing = backing
        self._limit, self._timeout = settings.max_sessions, settings.session_timeout
        self._ttl = self._timeout * (1 + 2 * _RENEWAL)
        self._hear = hear
        self._known: OrderedDict[str, Live] = OrderedDict()
        self._notices: Notices | None = None
        self.store: StoreAccess | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self._endpoint.legacy and self._backing.store_url:
                from mcpkit.server.http.notices import Notices

                self.store = self._backing.store
                self._notices = self._notices or Notices(self.store, self._on_notice)
                await stack.enter_async_context(self._notices.running())
            stack.callback(Background(self._sweep).cancel)
            yield

    async def create(self, session: Session, identity: Identity | None) -> str:
        id = os.urandom(24).hex()
        key, record = _key(id.encode()), record_of(session, principal(identity), 0)
        await self._keep(live := Live(key, record, self._endpoint))
        try:
            if self.store:
                await self.store.put(key, record, self._ttl)
        except BaseException:
            self._drop(live)
            raise
        return id

    async def _keep(self, live: Live) -> None:
        idle = None
        if len(self._known) >= self._limit:
            idle = next((each for each in self._known.values() if not each.exchanges), None)
            if idle is None:
                raise too_many_sessions(self._limit)
        self._known[live.key] = live
        if idle is not None:
            self._drop(idle)
            with suppress(StoreError):
                await self._give_notice(idle)

    async def _give_notice(self, live: Live) -> None:
        """Have a record expire soon, unless another replica is using it and renews it."""
        if self.store and (record := await self.store.get(live.key)):
            await self.store.swap(live.key, record, record, min(NOTICE_SECONDS, self._ttl))
            await self.tell(live, "expiring")

    async def find(self, id: bytes, identity: Identity | None) -> Live:
        key, owner = _key(id), principal(identity)
        if self.store:
            await self._fetch(self.store, key, owner)
        elif (live := self._known.get(key)) and self._expired(live):
            self._drop(live)
        # Someone else's session looks like none at all.
        if (live := self._known.get(key)) is None or live.owner != owner:
            raise Refusal(404, "That session has ended. Send initialize again, without its id.")
        self.touch(live)
        await self._renew(live)
        return live

    async def _fetch(self, store: StoreAccess, key: str, owner: list[str | None]) -> None:
        try:
            record = await store.get(key)
        except StoreError:
            if key in self._known:  # What was last heard will do until the store is back.
                return
            raise
        live = self._known.get(key)
        if record is None or (members := decode(record))["format"] != FORMAT:
            if live is not None:
                self._drop(live)
        elif live is not None:
            live.adopt(record)
        elif members["owner"] == owner:
            await self._keep(live := Live(key, record, self._endpoint))
            live.renewed = -inf

    def touch(self, live: Live) -> None:
        live.used = monotonic()
        if live.key in self._known:
            self._known.move_to_end(live.key)

    def _due(self, live: Live) -> bool:
        return live.key in self._known and monotonic() - live.renewed > self._timeout * _RENEWAL

    async def _renew(self, live: Live) -> None:
        if self.store and self._due(live):
            live.renewed = monotonic()
            with suppress(StoreError):
                await self.store.swap(live.key, live.record, live.record, self._ttl)

    async def replace(self, live: Live, old: bytes, new: bytes) -> bool:
        """Change a session's record, unless another replica has done so since `old`."""
        if self.store and not await self.store.swap(live.key, old, new, self._ttl):
            return False
        live.adopt(new)
        await self.tell(live, "changed", record=new.decode())
        return True

    async def delete(self, live: Live) -> None:
        self._drop(live)
        if self.store:
            await self.store.delete(live.key)
            await self.tell(live, "ended")

    def _drop(self, live: Live) -> None:
        self._known.pop(live.key, None)
        live.session.close()
        for exchange in list(live.exchanges):
            exchange.interrupt(None if exchange.id is None else _ENDED)

    def _expired(self, live: Live) -> bool:
        return monotonic() - live.used > self._timeout and not live.connected

    async def _sweep(self) -> None:
        while True:
            await anyio.sleep(min(self._timeout * _RENEWAL, 60))
            for live in list(self._known.values()):
                with suppress(StoreError, Refusal):
                    await self._tend(live)

    async def _tend(self, live: Live) -> None:
        if live.connected:
            self.touch(live)
            if self.store and self._due(live):
                await self._fetch(self.store, live.key, live.owner)  # A notice may have been lost.
                await self._renew(live)
        elif self._expired(live):
            # Its client may be following a call of ours through another replica.
            elsewhere = self.store and live.exchanges and await self.store.get(live.key)
            if not elsewhere:
                self._drop(live)

    async def tell(self, live: Live, kind: str, **members: Any) -> None:
        """Tell the other replicas, if there are any."""
        if self._notices:
            await self._notices.tell(live.key, kind, members)

    def tell_soon(self, live: Live, kind: str, **members: Any) -> None:
        """The same, in order, without waiting and with no word of failure."""
        if self._notices:
            self._notices.tell_soon(live.key, kind, members)

    def _on_notice(self, notice: Json) -> None:
        if live := self._known.get(notice["session"]):
            if notice["kind"] == "changed":
                live.adopt(notice["record"].encode())
            elif notice["kind"] == "ended":
                self._drop(live)
            elif notice["kind"] == "expiring":
                live.renewed = -inf
                if live.exchanges or monotonic() - live.used < NOTICE_SECONDS:
                    declare_backend()  # This may be a plain callback of the loop.
                    Background(self._renew, live)
            else:
                self._hear(live, notice)


def _key(id: bytes) -> str:
    return f"session:{sha256(id).hexdigest()}"
