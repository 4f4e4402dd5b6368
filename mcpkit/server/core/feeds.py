"""A server's sources: their lifespans, kept in step with its own, and what is asked of them."""

from __future__ import annotations

import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, TypeVar

from mcpkit.errors import DefinitionError
from mcpkit.server.core.changes import Changes
from mcpkit.server.core.failures import Masking, is_cancellation, log, report_crash
from mcpkit.server.core.feature import Feature
from mcpkit.server.core.registry import Registry
from mcpkit.server.core.request import Request
from mcpkit.server.core.source import Source, changing, state_of

if TYPE_CHECKING:
    from mcpkit.server.core.feed import Build, Feed

T = TypeVar("T")

_KINDS = {"tools/call": "tool", "prompts/get": "prompt", "ref/prompt": "prompt"}


class Feeds:
    def __init__(self, registry: Registry, changes: Changes, masking: Masking) -> None:
        self.all: list[Feed] = []
        self._registry = registry
        self._changes = changes
        self._masking = masking
        # The lifespans that are open, by the thread of their event loop.
        self._open: dict[int, dict[Feed, AsyncExitStack]] = {}
        # As they were when serving began. A source that comes late gets no request's variables.
        self._contexts: dict[int, Context] = {}
        # What clients follow through each mount of this server.
        self._followed_outside: dict[Source, frozenset[str]] = {}
        changes.follow_watchers.append(self._followed)

    def add(self, source: Source, build: Build) -> Feed:
        from mcpkit.server.core.feed import Feed

        feed = Feed(source, self._registry, self._changes, self._masking, build)
        if inspect.iscoroutinefunction(source.followed):
            raise DefinitionError(f"{feed.name}.followed must be a plain def, not an async one.")
        with changing:
            if self.of(source):
                raise DefinitionError(f"This {feed.name} has already been added to the server.")
            feed.show(state_of(source).items, strict=True)
            state_of(source).outlets.append(feed)
            self.all = [*self.all, feed]
        return feed

    def of(self, source: object) -> Feed | None:
        return next((feed for feed in self.all if feed.source is source), None)

    def remove(self, feed: Feed) -> None:
        with changing:
            state_of(feed.source).outlets.remove(feed)
            self.all = [other for other in self.all if other is not feed]
            feed.show([])

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        key = threading.get_ident()
        opened = self._open[key] = {}
        self._contexts[key] = copy_context()
        try:
            for feed in self.all:
                await self._start(feed)
            yield
        finally:
            del self._open[key], self._contexts[key]
            async with AsyncExitStack() as stack:
                for held in opened.values():
                    stack.push_async_callback(held.aclose)

    async def _start(self, feed: Feed) -> None:
        opened = self._open.get(key := threading.get_ident())
        if opened is not None and feed not in opened:
            held, lifespan = AsyncExitStack(), state_of(feed.source).lifespan
            await held.enter_async_context(lifespan.running(self._contexts[key]))
            if opened.setdefault(feed, held) is not held:  # Another request was quicker.
                await held.aclose()
            elif uris := self._followed_uris():
                _tell_followed(feed, uris)

    async def ready(self, feature: Feature | None) -> None:
        """Start the feature's source if it came late, and stop those that have been removed."""
        opened = self._open.get(threading.get_ident(), {})
        if list(opened) == self.all:
            return
        for feed in self.all if feature else ():
            if feed not in opened and feature in feed.served.values():
                await self._start(feed)
        for feed in opened.keys() - self.all:
            if held := opened.pop(feed, None):
                await held.aclose()

    async def refresh(self, request: Request) -> None:
        """A source that fails costs the list nothing but its own news."""
        await self.ready(None)
        for feed in self.all:
            try:
                await self._ask(feed, feed.source.refresh, request)
            except Exception as error:
                if is_cancellation(error):
                    raise
                report_crash(error, request, f"{feed.name}.refresh")

    async def find(self, request: Request) -> Feature | None:
        """Only of the kind that was asked for, or a tool could be run as if it were a prompt."""
        completing = request.method == "completion/complete"
        asked = request.params["ref"]["type"] if completing else request.method
        for feed in self.all:
            try:
                item = await self._ask(feed, feed.source.find, request)
                for feature in () if item is None else feed.features_of(item):
                    if feature.item.kind == _KINDS.get(asked, "resource") and not feed.lost(
                        feature
                    ):
                        return feature
            except Exception as error:
                masked = f"The source {feed.name} failed unexpectedly."
                raise self._masking.explain(error, request, f"{feed.name}.find", masked) from None
        return None

    async def renamed(self, name: str) -> list[str]:
        """The names that sources have given to the tools that a view may mean by `name`."""
        names: list[str] = []
        for feed in self.all:
            await self._start(feed)
            names += await feed.source.renamed(name)
        return names

    async def _ask(self, feed: Feed, ask: Callable[[Request], Awaitable[T]], request: Request) -> T:
        await self._start(feed)
        return await ask(request)

    def follow_through(self, mount: Source, uris: frozenset[str]) -> None:
        self._followed_outside[mount] = uris
        self._followed()

    def _followed_uris(self) -> frozenset[str]:
        here = frozenset(uri for _, uri in self._changes.followed() if uri)
        return here.union(*self._followed_outside.values())

    def _followed(self) -> None:
        uris = self._followed_uris() if self.all else frozenset()
        for feed in self.all:
            _tell_followed(feed, uris)


def _tell_followed(feed: Feed, uris: frozenset[str]) -> None:
    try:
        feed.source.followed(uris)
    except Exception:
        log.exception("%s.followed failed", feed.name)
