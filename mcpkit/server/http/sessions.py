"""Streamable HTTP as the handshake revisions had it: sessions, GET streams and resumption."""

from __future__ import annotations

import os
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, cancelled_id, decode, error_response
from mcpkit.protocol.names import (
    FORBIDDEN,
    LEGACY_VERSIONS,
    MODERN_VERSION,
    UNSUPPORTED_VERSION,
)
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Caller
from mcpkit.server.http.binding import refusal_for
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.hosting import Hosting
from mcpkit.server.http.options import Settings
from mcpkit.server.http.records import Live, Records, record_of, restore
from mcpkit.server.http.refusals import RETRY_SOON, Refusal
from mcpkit.server.http.resumption import Shelf, Tape, Write, priming
from mcpkit.server.legacy.session import UNFIT, Session
from mcpkit.server.legacy.shapes import NOVEMBER
from mcpkit.server.stores.base import StoreError
from mcpkit.support.text import quoted, shorten

_CHANGE_THE_SESSION = ("logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_MAX_ATTEMPTS = 100
# How long to wait for the replica that runs a call to answer for it.
_RELAY_SECONDS = 5.0
_EVENT_ID = re.compile(r"([0-9a-f]{16})-([0-9]{1,15})")


class Sessions:
    def __init__(self, endpoint: Dispatcher, settings: Settings, hosting: Hosting) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._hosting = hosting
        self._records = Records(endpoint, hosting.backing, settings, self._hear)
        self._shelf = Shelf()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with closing(self._shelf):
            async with self._records.running():
                yield

    async def answer(self, exchange: Exchange, message: Json, caller: Caller) -> None:
        with _store_needed():
            if message["method"] == "initialize" or message["method"] in _CHANGE_THE_SESSION:
                work = self._initialize if message["method"] == "initialize" else self._change
                counted = self._hosting.counted
                reply = await exchange.run(counted, message, work, exchange, message, caller)
                return await exchange.reply(reply)
            with self._hosting.calls_for(message):  # A slow store must not let bodies pile up.
                live = await self._find(caller)
        with self._serving(live, exchange):
            return await self._call(exchange, live, message, caller)

    async def _call(self, exchange: Exchange, live: Live, message: Json, caller: Caller) -> None:
        session = live.session
        if not exchange.takes_stream:  # A question would have no way to reach the client.
            session = restore(Session(self._endpoint), decode(live.record))
            session.close()
        # These revisions cancel by notification, and a client that is cut off may come back.
        exchange.cancels = False
        caller.outbox = tape = Tape(exchange)
        live.tapes[tape.name] = tape
        shelved = False
        try:
            self._make_resumable(exchange, live, tape.name, 0)
            reply = await self.reply_in(session, exchange, message, caller)
            if not exchange.needs_stream:
                await exchange.reply(reply)
                return
            tape.finish(reply)
            self._shelf.keep(tape, live.tapes)
            shelved = True
        finally:
            if not shelved:
                del live.tapes[tape.name]
                tape.close()
        await exchange.end_stream()
        if exchange.streaming and not exchange.delivered:
            # Its client is expected back, so the session is in use, and a shutdown waits.
            await exchange.run(tape.settled.wait)

    async def reply_in(
        self, session: Session, exchange: Exchange, message: Json, caller: Caller
    ) -> bytes:
        """The encoded reply. A missing scope is raised as a Refusal, while a status can be sent."""
        try:
            return await exchange.run(
                self._hosting.counted, message, session.succeed, message, caller
            )
        except ProtocolError as error:
            if error.code == FORBIDDEN and not exchange.streaming:
                raise refusal_for(error, self._settings.guard) from None
            return error_response(message["id"], error)

    async def _initialize(self, exchange: Exchange, message: Json, caller: Caller) -> bytes:
        exchange.takes_stream = not exchange.takes_json  # The session's id goes in a header.
        session = Session(self._endpoint)
        reply = await session.answer(message, caller)
        if session.version is not None:
            id = await self._records.create(session, caller.identity)
            exchange.extra += ((b"mcp-session-id", id.encode()),)
        return reply

    async def _change(self, exchange: Exchange, message: Json, caller: Caller) -> bytes:
        for _ in range(_MAX_ATTEMPTS):
            live = await self._find(caller)
            old, revision = live.record, live.revision
            draft = restore(Session(self._endpoint), decode(old))
            reply = await draft.answer(message, caller)
            if await self._records.replace(live, old, record_of(draft, live.owner, revision + 1)):
                return reply
        raise Refusal(503, "Too many requests are changing this session. Try again.", RETRY_SOON)

    async def _find(self, caller: Caller) -> Live:
        declared_version(caller)
        if (id := caller.headers.get("mcp-session-id")) is None:
            raise Refusal(
                400,
                f"Send the _meta and headers of revision {MODERN_VERSION}; or send initialize "
                "first, and repeat the Mcp-Session-Id header of its reply.",
            )
        return await self._records.find(id.encode(), caller.identity)

    @contextmanager
    def _serving(self, live: Live, exchange: Exchange) -> Iterator[None]:
        live.exchanges.add(exchange)
        try:
            yield
        finally:
            live.exchanges.discard(exchange)
            self._records.touch(live)

    def _make_resumable(self, exchange: Exchange, live: Live, stream: str, seen: int) -> None:
        # Older clients take an empty event for a broken message, and a closed stream for a loss.
        if (live.session.version or "") >= NOVEMBER:
            exchange.prelude = priming(stream, seen)
            if self._settings.stream_timeout:
                exchange.closes_at = time.monotonic() + self._settings.stream_timeout

    async def accept(self, message: Json, caller: Caller) -> None:
        """Take a response or a notification, and pass it on if its request is not here."""
        with _store_needed():
            live = await self._find(caller)
            if not _deliver(live, message):
                try:
                    await self._records.tell(live, "message", message=message)
                except ValueError:
                    raise Refusal(400, UNFIT) from None

    async def delete(self, exchange: Exchange, caller: Caller) -> None:
        with _store_needed():
            await self._records.delete(await self._find(caller))
        await exchange.reply(b"")

    async def stream(self, exchange: Exchange, caller: Caller) -> None:
        with _store_needed():
            live = await self._find(caller)
            with self._serving(live, exchange):
                if last := caller.headers.get("last-event-id"):
                    await self._resume(exchange, live, last)
                else:
                    await self._push(exchange, live, caller)

    async def _push(self, exchange: Exchange, live: Live, caller: Caller) -> None:
        """Send changes. A message goes on one stream only, so a new one ends those before it."""
        self._hosting.listen_until(exchange, exchange.interrupt)
        now = time.time()
        _end_older_stream(live, float("inf"))
        try:
            pushing = live.session.start_pushing(caller)
        except ProtocolError as error:
            raise refusal_for(error, None) from None
        live.pushing = (now, pushing)
        try:
            self._records.tell_soon(live, "listening", since=now)
            exchange.write(b":\n\n")
            await exchange.run(pushing.wait)
        finally:
            pushing.cancel()
        await exchange.end_stream()

    async def _resume(self, exchange: Exchange, live: Live, last: str) -> None:
        lost = Refusal(410, "That stream can no longer be resumed. Make the call again.")
        if not (found := _EVENT_ID.fullmatch(last)):
            raise lost
        stream, seen = found[1], int(found[2])
        heard, over = anyio.Event(), anyio.Event()
        replied, token = False, os.urandom(8).hex()

        def write(events: bytes, last: bool | None) -> None:
            nonlocal replied
            heard.set()
            if exchange.full and last is False:  # Nothing holds the sender back: start afresh.
                last = None
            elif not over.is_set():
                exchange.write(events or b":\n\n")
                replied = bool(last)
            if last is not False:
                over.set()

        async def watch_relay() -> None:
            """The other replica may die, or its reply be lost. The client then resumes afresh."""
            nonlocal heard
            while heard.is_set() and not over.is_set():
                heard = anyio.Event()
                self._records.tell_soon(live, "running?", stream=stream, token=token)
                with anyio.move_on_after(_RELAY_SECONDS):
                    await over.wait()

        self._make_resumable(exchange, live, stream, seen)
        live.relays[token] = lambda notice: write(notice["events"].encode(), notice["last"])
        try:
            if tape := live.tapes.get(stream):
                if tape.has_more(seen):
                    tape.resume(seen, write)
            elif self._records.store:
                self._hosting.listen_until(exchange, exchange.interrupt)
                await self._records.tell(live, "resume", stream=stream, seen=seen, token=token)
                with anyio.move_on_after(_RELAY_SECONDS):
                    await heard.wait()
            if not heard.is_set():
                raise lost
            await exchange.run(over.wait if tape else watch_relay)
        finally:
            over.set()
            del live.relays[token]
        await exchange.end_stream()
        if replied and exchange.delivered:
            if tape:
                tape.settled.resolve(None)
            else:
                self._records.tell_soon(live, "delivered", stream=stream)

    def _hear(self, live: Live, notice: Json) -> None:
        """Act on what another replica says of a session."""
        kind = notice["kind"]
        if kind == "message":
            _deliver(live, notice["message"])
        elif kind == "listening":
            _end_older_stream(live, notice["since"])
        elif kind == "events" and (relay := live.relays.get(notice["token"])):
            relay(notice)
        elif kind == "resume" and (tape := live.tapes.get(notice["stream"])):
            if tape.has_more(notice["seen"]):
                tape.resume(notice["seen"], self._relay(live, notice["token"]))
        elif kind == "running?" and (tape := live.tapes.get(notice["stream"])) and tape.running:
            self._relay(live, notice["token"])(b"", False)
        elif kind == "delivered" and (tape := live.tapes.get(notice["stream"])):
            tape.settled.resolve(None)

    def _relay(self, live: Live, token: str) -> Write:
        return lambda events, last: self._records.tell_soon(
            live, "events", token=token, events=events.decode(), last=last
        )


def declared_version(caller: Caller) -> str | None:
    """The handshake revision that a request's header names. Raises Refusal for any other."""
    version = caller.headers.get("mcp-protocol-version")
    if version is not None and version not in LEGACY_VERSIONS:
        data = {"requested": shorten(version), "supported": [MODERN_VERSION, *LEGACY_VERSIONS]}
        problem = f"A session cannot use the protocol version {quoted(version)}."
        raise Refusal(400, ProtocolError(UNSUPPORTED_VERSION, problem, data))
    return version


def _deliver(live: Live, message: Json) -> bool:
    """Act on a response or notification. False if it may be for another replica."""
    if "method" not in message:
        return live.session.accept(message)
    if (id := cancelled_id(message)) is None:
        return True
    calls = [each for each in live.exchanges if each.id == id]
    for exchange in calls:
        exchange.interrupt()
    return bool(calls)


def _end_older_stream(live: Live, than: float) -> None:
    if live.pushing is not None and live.pushing[0] < than:
        live.pushing[1].cancel()


@contextmanager
def _store_needed() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Refusal(503, str(error), RETRY_SOON) from None
