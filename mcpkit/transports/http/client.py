"""Streamable HTTP in both eras, falling back to the old HTTP+SSE transport."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import anyio

from mcpkit.errors import HttpError, McpkitError, TransportError, blame
from mcpkit.protocol.headers import (
    NAME_PARAMS,
    HeaderParams,
    argument_at,
    encode_value,
    header_params,
)
from mcpkit.protocol.messages import (
    EDGE_BYTES,
    Json,
    MessageError,
    RequestId,
    decode,
    find_id,
    optional,
)
from mcpkit.protocol.names import (
    HEADER_MISMATCH,
    LEGACY_VERSIONS,
    MISSING_CAPABILITY,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)
from mcpkit.protocol.sse import Event, EventParser
from mcpkit.support.backoff import Backoff
from mcpkit.support.clock import current_clock
from mcpkit.support.fetch import chunks_of
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import (
    FLUSH_SECONDS,
    GATE_STATUSES,
    MAX_BACKOFF_SECONDS,
    Connection,
    ConnectOptions,
    SessionExpiredError,
    cancellation,
    encode_outgoing,
    log,
    oversized,
    undelivered,
)
from mcpkit.transports.http.link import Link, is_event_stream
from mcpkit.transports.http.sse_client import OldStream

if TYPE_CHECKING:
    import httpx2

MAX_RESUME_FAILURES = 3
# How long a POST that expects no reply may take.
NOTICE_SECONDS = 30.0
_POST = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@dataclass
class _Exchange:
    """One POST. `id` is None unless it carries a request."""

    id: RequestId | None
    method: str
    body: bytes
    # None for a message of the handshake era.
    modern_headers: dict[str, str] | None
    answered: bool = False
    task: Background | None = None
    # The ids of the requests that the server has sent on its stream.
    asked: set[RequestId] = field(default_factory=set)


class HttpConnection(Connection):
    """With `expect_old`, more kinds of refusal lead to a try of the old transport."""

    def __init__(
        self, config: ServerConfig, options: ConnectOptions, *, expect_old: bool = False
    ) -> None:
        super().__init__(options)
        self._link = Link(config, options)
        self._clock = current_clock.get()
        self._expect_old = expect_old
        self._old: OldStream | None = None
        self._exchanges: dict[RequestId, _Exchange] = {}
        self._tasks: set[Background] = set()
        self._notices: set[Background] = set()
        # By tool: the arguments that its calls repeat in headers.
        self._header_params: dict[str, HeaderParams] = {}
        # The headers that every message after a handshake carries.
        self._session: dict[str, str] = {}
        # The end of the handshake, which later messages must not overtake.
        self._greeting: Background | None = None
        self._listener: Background | None = None

    def _spawn(
        self, group: set[Background], fn: Callable[..., Awaitable[Any]], *args: Any
    ) -> Background:
        async def run() -> None:
            current_clock.set(self._clock)
            try:
                await fn(*args)
            finally:
                group.discard(task)

        task = Background(run)
        group.add(task)
        return task

    def send(self, message: Json) -> None:
        method = message.get("method", "")
        id = message.get("id") if method else None
        exchange = _Exchange(id, method, encode_outgoing(message), self._modern_headers(message))
        if id is not None:
            self._exchanges[id] = exchange
            exchange.task = self._spawn(self._tasks, self._request, exchange)
        elif method == "notifications/initialized":
            self._greeting = self._spawn(self._tasks, self._greet, exchange)
        elif method:
            self._spawn(self._notices, self._notify, exchange)
        else:
            self._spawn(self._notices, self._respond, exchange, message.get("id"))

    def cancel(self, id: RequestId, notice: Json | None) -> None:
        exchange = self._exchanges.pop(id, None)
        if exchange and exchange.task:
            exchange.task.cancel()
        # Under 2026-07-28, closing the stream has said it all.
        if not (exchange and exchange.modern_headers):
            super().cancel(id, notice)

    def _modern_headers(self, message: Json) -> dict[str, str] | None:
        params = message.get("params", {})
        version = params.get("_meta", {}).get(VERSION_KEY)
        if version is None:
            return None
        method = message["method"]
        headers = {"MCP-Protocol-Version": version, "Mcp-Method": method}
        name = params.get(NAME_PARAMS.get(method))
        if isinstance(name, str):
            headers["Mcp-Name"] = encode_value(name)
            if method == "tools/call" and (repeated := self._header_params.get(name)):
                arguments = decode(encode_outgoing(params)).get("arguments")  # As they are sent.
                for header, path in repeated.items():
                    if isinstance(value := argument_at(arguments, path), str | int | float):
                        headers[f"Mcp-Param-{header}"] = encode_value(value)
        return headers

    async def _greet(self, exchange: _Exchange) -> None:
        await self._notify(exchange)
        if not self._old:
            if self._listener:
                self._listener.cancel()
            opened = anyio.Event()
            self._listener = self._spawn(self._tasks, self._listen, opened)
            with anyio.move_on_after(0.5):  # Some servers send no headers until they have news.
                await opened.wait()

    async def _notify(self, exchange: _Exchange) -> McpkitError | None:
        try:
            with anyio.move_on_after(NOTICE_SECONDS):
                await self._post(exchange)
        except McpkitError as error:
            log.debug("A %s was not delivered: %s", exchange.method or "response", error)
            return error
        return None

    async def _respond(self, exchange: _Exchange, question: RequestId) -> None:
        """If an answer is refused, the call that waits for it would wait in vain."""
        if error := await self._notify(exchange):
            for id, waiting in list(self._exchanges.items()):
                if question in waiting.asked:
                    if isinstance(error, TransportError):
                        # The call itself did arrive, and so must not be sent again.
                        error = TransportError(f"An answer was not delivered. {error}")
                    self.options.on_failure(id, error)
                    self.cancel(id, cancellation(id, "The client could not answer."))

    async def _request(self, exchange: _Exchange) -> None:
        assert exchange.id is not None
        try:
            if exchange.method == "initialize":
                await self._initialize(exchange)
            else:
                if self._greeting and not self._greeting.done:
                    await self._greeting.wait()
                await self._post(exchange)
            if not (exchange.answered or self._old):
                text = f"ended its response to {exchange.method} with no reply."
                raise blame(self.options.label, TransportError(text))
        except McpkitError as error:
            self.options.on_failure(exchange.id, error)
        finally:
            self._exchanges.pop(exchange.id, None)

    async def _initialize(self, exchange: _Exchange) -> None:
        try:
            await self._post(exchange)
        except HttpError as error:
            likely = self._expect_old and error.status not in GATE_STATUSES
            if self._old or self._session or not (likely or error.status in (400, 404, 405)):
                raise
            old = OldStream(self._link, self.options, self._event)
            self._spawn(self._tasks, old.listen)
            if not await old.opened.wait():
                raise
            self._old = old
            self._spawn(self._tasks, old.keep_alive)
            await self._post(exchange)

    async def _post(self, exchange: _Exchange) -> None:
        login = exchange.id is not None
        if self._old:
            await self._old.post(exchange.body, login)
            return
        opening = exchange.method == "initialize"
        headers = exchange.modern_headers or ({} if opening else self._session)
        parser = EventParser(self.options.max_message_bytes)
        lasting = exchange.method == "subscriptions/listen"
        post = self._link.open("POST", _POST | headers, exchange.body, login=login, lasting=lasting)
        try:
            async with post as got:
                if not got.is_success:
                    await self._refused(exchange, got, "Mcp-Session-Id" in headers)
                    return
                if opening:
                    session_id = got.headers.get("mcp-session-id")
                    self._session = {"Mcp-Session-Id": session_id} if session_id else {}
                if not is_event_stream(got):
                    await self._read_body(exchange, got)
                elif exchange.id is not None:
                    await self._read_events(got, parser, exchange)
        except TransportError:
            if exchange.answered or exchange.modern_headers or not parser.last_id:
                raise
        if parser.last_id and not exchange.modern_headers:
            await self._resume(parser, exchange)

    async def _refused(self, exchange: _Exchange, got: httpx2.Response, in_session: bool) -> None:
        error, data = await self._link.refusal(got)
        # The specification says 404, but servers copied from a well-known example say 400.
        lost = error.status == 404 or (error.status == 400 and b"valid session id" in data.lower())
        if in_session and lost:
            text = f"has forgotten the session (HTTP {error.status})."
            expired = SessionExpiredError(text, error.status, None, error.body)
            raise undelivered(blame(self.options.label, expired))
        with suppress(MessageError, LookupError, TypeError):
            reply = decode(data)
            code = reply["error"]["code"]
            named = exchange.id is not None and reply.get("id") == exchange.id
            modern = code in (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)
            if (named or modern) and error.status not in GATE_STATUSES:
                self._take(reply | {"id": exchange.id}, exchange)
                return
        raise error

    async def _read_body(self, exchange: _Exchange, got: httpx2.Response) -> None:
        data = await self._link.body(got)
        if exchange.id is None:
            return
        if data.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"["):
            for message in self._read(data):
                self._take(message, exchange)
        if not exchange.answered:
            kind = quoted(got.headers.get("content-type", "no content"))
            error = HttpError(
                f"answered HTTP {got.status_code} with {kind} and no MCP reply to the request. "
                "Check that the URL is the MCP endpoint.",
                got.status_code,
                body=self._link.excerpt(got, data),
            )
            raise blame(self.options.label, error)

    async def _read_events(
        self, got: httpx2.Response, parser: EventParser, exchange: _Exchange | None
    ) -> None:
        parser.restart()
        with anyio.CancelScope() as scope:
            async with chunks_of(got) as chunks:
                async for chunk in chunks:
                    for event in parser.feed(chunk):
                        if event.name == "endpoint" and exchange:
                            raise blame(self.options.label, HttpError("only speaks HTTP+SSE.", 405))
                        self._event(event, exchange)
                    if exchange and parser.overflowing:
                        exchange.answered = True  # There is no point in resuming.
                        raise oversized(self.options)
                    if exchange and exchange.answered:
                        # Reading on to the end keeps the connection fit for another request.
                        scope.deadline = min(scope.deadline, anyio.current_time() + 1)

    def _event(self, event: Event, exchange: _Exchange | None = None) -> None:
        if event.oversized:
            id = find_id(event.data[:EDGE_BYTES], event.data[-EDGE_BYTES:])
            self._refuse_oversized(id)
        elif event.name == "message":
            for message in self._read(event.data):
                self._take(message, exchange)

    def _take(self, message: Json, exchange: _Exchange | None) -> None:
        if exchange and "method" not in message:
            if message.get("id") is None:
                message["id"] = exchange.id
            if str(message["id"]) == str(exchange.id):
                exchange.answered = True
                if isinstance(result := message.get("result"), dict):
                    self._learn(exchange, result)
        elif exchange and message["method"] != "ping" and type(message.get("id")) in (int, str):
            exchange.asked.add(message["id"])
        self.options.on_message(message, exchange.id if exchange else None)

    def _learn(self, exchange: _Exchange, result: Json) -> None:
        """Note what later requests must repeat in their headers."""
        if exchange.method == "initialize" and result.get("protocolVersion") in LEGACY_VERSIONS:
            self._session["MCP-Protocol-Version"] = result["protocolVersion"]
        elif exchange.method == "tools/list" and exchange.modern_headers:
            result["tools"] = list(filter(self._admit, optional(result, "tools", list) or ()))

    def _admit(self, tool: Any) -> bool:
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
            try:
                self._header_params[name] = header_params(optional(tool, "inputSchema", dict) or {})
            except ValueError as error:
                log.warning("%s: tool %s is left out: %s", self.options.label, quoted(name), error)
                return False
        return True

    def _stream_headers(self, parser: EventParser) -> dict[str, Any]:
        resume = {"Last-Event-ID": parser.last_id} if parser.last_id else {}
        return {"Accept": "text/event-stream", **self._session, **resume}

    async def _resume(self, parser: EventParser, exchange: _Exchange) -> None:
        failures = 0
        while not exchange.answered:
            await anyio.sleep(1 if parser.retry is None else max(parser.retry, 0.01))
            try:
                async with self._link.open("GET", self._stream_headers(parser)) as got:
                    if not is_event_stream(got):
                        raise (await self._link.refusal(got))[0]
                    failures = 0
                    await self._read_events(got, parser, exchange)
            except TransportError as error:
                failures += 1
                if exchange.answered or failures == MAX_RESUME_FAILURES:
                    error.may_have_arrived = True  # The request did, even if this GET did not.
                    raise

    async def _listen(self, opened: anyio.Event) -> None:
        """Keep open the stream on which a handshake-era server speaks unasked."""
        parser = EventParser(self.options.max_message_bytes)
        worked = broken = False
        backoff = Backoff(0.5, MAX_BACKOFF_SECONDS, stable=5)
        while True:
            began, headers = anyio.current_time(), self._stream_headers(parser)
            try:
                async with self._link.open("GET", headers, login=False, lasting=True) as got:
                    opened.set()
                    if is_event_stream(got):
                        if broken:
                            self.options.on_gap(False)
                        worked, broken = True, False
                        await self._read_events(got, parser, None)
                        broken = not parser.last_id  # Nothing sent meanwhile can be replayed.
                    elif worked and got.status_code in (400, 404):
                        self.options.on_gap(True)
                    elif not worked and got.status_code < 500 and got.status_code not in (408, 429):
                        return  # The server offers no such stream.
                    else:
                        broken = True
            except McpkitError as error:
                log.debug("The notification stream broke: %s", error)
                opened.set()
                broken = True
            delay = backoff.pause(anyio.current_time() - began)
            await anyio.sleep(max(delay, parser.retry or 0))

    async def close(self) -> None:
        with anyio.move_on_after(FLUSH_SECONDS):
            for task in list(self._notices):
                await task.wait()
        tasks = [*self._tasks, *self._notices]
        for task in tasks:
            task.cancel()
        current_clock.set(self._clock)
        with anyio.move_on_after(FLUSH_SECONDS), suppress(McpkitError):
            for task in tasks:
                await task.wait()
            if "Mcp-Session-Id" in self._session:
                async with self._link.open("DELETE", self._session, login=False):
                    pass
        await self._link.close()
