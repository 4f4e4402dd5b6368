"""All that differs between 2026-07-28 and the handshake revisions, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from typing import Literal

import anyio

from mcpkit.client.session import Call, Session
from mcpkit.client.types import CallOptions, Change, Request, ServerInfo
from mcpkit.errors import McpkitError, ProtocolError, blame
from mcpkit.protocol.messages import Json, as_objects, optional
from mcpkit.protocol.names import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    HEADER_MISMATCH,
    LEGACY_VERSIONS,
    LIST_CHANGES,
    LOG_LEVEL_KEY,
    METHOD_NOT_FOUND,
    MODERN_VERSION,
    RESOURCE_UPDATED,
    SERVER_INFO_KEY,
    SUBSCRIPTION_KEY,
    TASKS_EXTENSION,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)
from mcpkit.support.backoff import Backoff
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted
from mcpkit.transports.connection import MAX_BACKOFF_SECONDS, SessionExpiredError, log

# How long to wait for a server to confirm that it will report changes.
ACK_SECONDS = 5.0
_LISTS: tuple[Literal["tools", "prompts", "resources"], ...] = ("tools", "prompts", "resources")
_MODERN_KEYS = (VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY)


class Era(ABC):
    version: str

    def __init__(
        self, session: Session, info: Json, log_level: str, on_change: Callable[[Change], None]
    ) -> None:
        self.session = session
        self.capabilities: Json = {}
        self.instructions: str | None = None
        self.server_info = ServerInfo({})
        self._info = info
        self._log_level = log_level
        self._on_change = on_change
        self._uris: set[str] = set()
        self._lock = anyio.Lock()

    @abstractmethod
    def greet(self) -> Call:
        """Send the first request."""

    @abstractmethod
    async def accept(self, result: Json) -> None:
        """Take the answer to `greet`, and get ready for requests."""

    @abstractmethod
    def request(
        self, method: str, params: Json, options: CallOptions, shown: Request | None
    ) -> Awaitable[Json]:
        """Send a request. Its id is noted on `shown`, which is what middleware saw of it."""

    @abstractmethod
    async def subscribe(self, uri: str, wanted: bool) -> None: ...

    @abstractmethod
    async def watch_lists(self) -> None:
        """Make sure that changes to the lists are reported."""

    def lacks_headers(self, error: ProtocolError) -> bool:
        """Whether a request was refused unread. Older servers have their own uses for the code."""
        return False

    def _describe(self, result: Json, server_info: Json | None) -> None:
        self.capabilities = as_objects(optional(result, "capabilities", dict) or {})
        self.instructions = optional(result, "instructions", str)
        self.server_info = ServerInfo(server_info or optional(result, "serverInfo", dict) or {})
        self.session.on_notification = self._notified

    def offers(self, kind: str, feature: str) -> bool:
        return bool((optional(self.capabilities, kind, dict) or {}).get(feature))

    def _notified(self, method: str, params: Json) -> None:
        if method == RESOURCE_UPDATED and (uri := optional(params, "uri", str)):
            self._on_change(Change("resource", uri))
        for kind in _LISTS:
            if method == LIST_CHANGES[f"{kind}ListChanged"]:
                self._on_change(Change(kind))

    def missed(self, expired: bool = False) -> None:
        """After a gap, anything may have changed."""
        for kind in _LISTS:
            if kind in self.capabilities:
                self._on_change(Change(kind))
        for uri in sorted(self._uris):
            self._on_change(Change("resource", uri))

    def close(self) -> None:
        self.session.stop()


class Modern(Era):
    version = MODERN_VERSION
    _lists = False
    _listener: _Listener | None = None
    _usual_stamp: Json
    # How many changes to the stream have been asked for, how many were tried, and how that went.
    _edits = _covered = 0
    _outcome: list[str] | McpkitError | None = None

    def start(self, method: str, params: Json) -> Call:
        """Send a request of the client's own, which has no time limit."""
        return self.session.start(method, params, {}, self._usual_stamp)

    def lacks_headers(self, error: ProtocolError) -> bool:
        return error.code == HEADER_MISMATCH

    def _stamp(self, options: CallOptions) -> Json:
        declared = self.session.inputs.capabilities(options, implied={TASKS_EXTENSION: {}})
        level = {LOG_LEVEL_KEY: self._log_level} if options.get("on_log") else {}
        meta = {VERSION_KEY: self.version, CLIENT_INFO_KEY: self._info, CAPABILITIES_KEY: declared}
        return meta | level

    def greet(self) -> Call:
        self._usual_stamp = self._stamp(self.session.defaults)
        return self.start("server/discover", {})

    async def accept(self, result: Json) -> None:
        meta = optional(result, "_meta", dict) or {}
        self._describe(result, optional(meta, SERVER_INFO_KEY, dict))

    def request(
        self, method: str, params: Json, options: CallOptions, shown: Request | None
    ) -> Awaitable[Json]:
        if method == "ping":  # It is gone from this revision; discovery is its nearest kin.
            method = "server/discover"
        if "_meta" in params:
            params = _without_meta(params, (VERSION_KEY,))
        session = self.session
        stamp = self._usual_stamp if options is session.defaults else self._stamp(options)
        call = session.start(method, params, options, stamp)
        if shown:
            shown.id = call.id
        return session.finish(call)

    async def watch_lists(self) -> None:
        if not self._lists and any(self.offers(kind, "listChanged") for kind in _LISTS):
            self._lists = True
            with suppress(McpkitError):  # The listener has logged it.
                await self._listen()

    async def subscribe(self, uri: str, wanted: bool) -> None:
        if wanted == (uri in self._uris):
            return
        self._uris ^= {uri}
        try:
            granted = await self._listen()
            if wanted and granted is not None and uri not in granted:
                text = f"{self.session.label} does not report changes to {quoted(uri)}."
                raise ProtocolError(METHOD_NOT_FOUND, text)
        except BaseException:
            self._uris.discard(uri)
            raise

    async def _listen(self) -> list[str] | None:
        """Returns the URIs that the stream covers. Changes made together share one request."""
        edit = self._edits = self._edits + 1
        async with self._lock:
            if self._covered < edit:
                covers = self._edits
                try:
                    self._outcome = await self._replace_listener()
                except McpkitError as error:
                    self._outcome = error
                self._covered = covers
            if isinstance(self._outcome, McpkitError):
                raise copy(self._outcome)
            return self._outcome

    async def _replace_listener(self) -> list[str] | None:
        """The new stream opens before the old one goes."""
        kinds = [kind for kind in _LISTS if self._lists and self.offers(kind, "listChanged")]
        wanted: Json = {f"{kind}ListChanged": True for kind in kinds}
        if self._uris:
            wanted["resourceSubscriptions"] = sorted(self._uris)
        old, new = self._listener, _Listener(self, wanted) if wanted else None
        self._listener = new
        try:
            return await new.confirmed() if new else []
        except BaseException:
            if old:
                self._listener, old = old, new
            raise
        finally:
            if old:
                old.task.cancel()

    def _notified(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged" and self._listener:
            self._listener.acknowledged(params)
        else:
            super()._notified(method, params)

    def close(self) -> None:
        if self._listener:
            self._listener.task.cancel()
        super().close()


class _Listener:
    """Keeps one `subscriptions/listen` request open, sending it again when it ends."""

    def __init__(self, era: Modern, wanted: Json) -> None:
        self._era = era
        self._wanted = wanted
        self._call: Call | None = None
        self._granted: Json | None = None
        self._error: McpkitError | None = None
        self._settled = anyio.Event()
        self.task = Background(self._run)

    async def confirmed(self) -> list[str] | None:
        with anyio.move_on_after(ACK_SECONDS):
            await self._settled.wait()
        if self._granted is not None:
            return optional(self._granted, "resourceSubscriptions", list) or []
        if self._error:
            raise self._error
        return None

    def acknowledged(self, params: Json) -> None:
        id = (optional(params, "_meta", dict) or {}).get(SUBSCRIPTION_KEY)
        if self._call and id in (self._call.id, str(self._call.id), None):
            if self._settled.is_set():
                self._era.missed()
            self._granted = optional(params, "notifications", dict) or {}
            self._settled.set()

    async def _run(self) -> None:
        session, backoff = self._era.session, Backoff(0.25, MAX_BACKOFF_SECONDS, stable=5)
        while not session.lost:
            began = anyio.current_time()
            try:
                params = {"notifications": self._wanted}
                self._call = self._era.start("subscriptions/listen", params)
                await session.finish(self._call)
            except McpkitError as error:
                log.debug("%s stopped reporting changes: %s", session.label, error)
                self._error = error
            self._settled.set()
            if isinstance(self._error, ProtocolError) and self._error.code == METHOD_NOT_FOUND:
                return
            await anyio.sleep(backoff.pause(anyio.current_time() - began))
        self._error = session.lost
        self._settled.set()


class Legacy(Era):
    version = LEGACY_VERSIONS[0]
    _generation = 0
    _level_set = False

    def greet(self, options: CallOptions | None = None) -> Call:
        declared = self.session.inputs.capabilities(self.session.defaults, implied={})
        params = {"protocolVersion": self.version, "capabilities": declared}
        return self.session.start("initialize", params | {"clientInfo": self._info}, options or {})

    async def accept(self, result: Json) -> None:
        version = result.get("protocolVersion")
        if version not in LEGACY_VERSIONS:
            raise no_common_version(self.session.label, [version])
        self.version = version
        self._describe(result, None)
        self._level_set = False
        self.session.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        await self._set_level(self.session.defaults)

    async def _set_level(self, options: CallOptions) -> None:
        if options.get("on_log") and not self._level_set and "logging" in self.capabilities:
            self._level_set = True
            with suppress(ProtocolError):
                await self._send("logging/setLevel", {"level": self._log_level})

    def _send(self, method: str, params: Json) -> Awaitable[Json]:
        return self.session.finish(self.session.start(method, params, self.session.defaults))

    def request(
        self, method: str, params: Json, options: CallOptions, shown: Request | None
    ) -> Awaitable[Json]:
        async def send() -> Json:
            await self._set_level(options)
            call = self.session.start(method, params, options)
            if shown:
                shown.id = call.id
            return await self.session.finish(call)

        if "_meta" in params:  # What a gateway passes on from a newer client would select its era.
            params = _without_meta(params, _MODERN_KEYS)
        return self._in_session(method, params, send)

    async def _in_session(
        self, method: str, params: Json, send: Callable[[], Awaitable[Json]]
    ) -> Json:
        generation = self._generation
        try:
            return await send()
        except SessionExpiredError:
            await self._renew(generation)
        await self.session.before_resend(method, params)
        return await send()

    async def _renew(self, generation: int) -> None:
        async with self._lock:
            if generation == self._generation:
                await self.accept(await self.session.finish(self.greet(self.session.defaults)))
                self._generation += 1
                for uri in sorted(self._uris):
                    with suppress(ProtocolError):
                        await self._send("resources/subscribe", {"uri": uri})
                self.missed()

    def missed(self, expired: bool = False) -> None:
        async def renew(generation: int) -> None:
            with suppress(McpkitError):  # The next request tries again.
                await self._renew(generation)

        if expired:
            Background(renew, self._generation)
        else:
            super().missed()

    async def watch_lists(self) -> None:
        """These servers report changes unasked."""

    async def subscribe(self, uri: str, wanted: bool) -> None:
        method = "resources/subscribe" if wanted else "resources/unsubscribe"
        if wanted != (uri in self._uris):
            params = {"uri": uri}
            await self._in_session(method, params, lambda: self._send(method, params))
            (self._uris.add if wanted else self._uris.discard)(uri)


def _without_meta(params: Json, keys: tuple[str, ...]) -> Json:
    """Also without a `_meta` that would be empty."""
    params = dict(params)
    if meta := {key: value for key, value in params.pop("_meta").items() if key not in keys}:
        params["_meta"] = meta
    return params


def no_common_version(label: str, theirs: object) -> ProtocolError:
    ours = ", ".join((MODERN_VERSION, *LEGACY_VERSIONS))
    text = f"speaks the revisions {quoted(theirs)}, and mcpkit speaks {ours}. Upgrade one."
    return blame(label, ProtocolError(UNSUPPORTED_VERSION, text, {"supported": theirs}))
