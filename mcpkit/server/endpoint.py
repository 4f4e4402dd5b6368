"""The one place that puts a server's parts together: the core, a store, tasks and both eras."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcpkit.errors import McpkitError
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.extension import Extension
from mcpkit.server.core.failures import log
from mcpkit.server.core.feature import Feature
from mcpkit.server.core.lifespan import Lifespan, as_manager
from mcpkit.server.core.request import Caller, Identity, Request
from mcpkit.server.functions.decorators import Mark
from mcpkit.server.functions.tools import Tool
from mcpkit.server.tasks.extension import TASK_METHODS, TasksExtension
from mcpkit.support.threads import ThreadPool

if TYPE_CHECKING:
    from mcpkit.server.core.sealing import Sealer
    from mcpkit.server.http import App
    from mcpkit.server.stores.access import StoreAccess
    from mcpkit.transports.base import CrashHandler, Outbox, Peer


class ServerEndpoint(Dispatcher):
    """What transports serve. It is also its functions' `Home` and its extensions' `Site`."""

    def __init__(
        self,
        server: object,
        *,
        lifespan: Callable[..., Any] | None,
        extensions: Iterable[Extension],
        local_identity: Identity | None,
        state_key: str | Sequence[str] | None,
        store: str | None,
        **core: Any,
    ) -> None:
        super().__init__(**core)
        self.server = server
        self.local_identity = local_identity
        self.threads = ThreadPool(self.limits.max_threads)
        self.parent: ServerEndpoint | None = None
        self.children: list[ServerEndpoint] = []
        self.lifespan = Lifespan(lifespan, server)
        self.lifespan.services.append(self.feeds.running)
        # Runs the store and the extensions, which a mounted server leaves to the outermost one.
        self._serving = Lifespan(None, server)
        self._serving.services.append(self._services)
        self._serving_loops: set[int] = set()
        self._state_key = state_key
        self._store_url = store
        for extension in extensions:
            self.extend(extension)
        # A gateway has tasks of other servers, beside any of its own.
        others = {name: self.handlers.pop(name) for name in TASK_METHODS if name in self.handlers}
        self.tasks = TasksExtension(self, others)
        self.extend(self.tasks)

    def feature(self, fn: Callable[..., Any], mark: Mark) -> Feature:
        if mark.kind == "prompt":
            from mcpkit.server.functions.prompts import Prompt

            return Prompt(fn, mark, self)
        if mark.kind == "resource":
            from mcpkit.server.functions.resources import Resource

            return Resource(fn, mark, self)
        if mark.options.get("task"):
            from mcpkit.server.tasks.tool import TaskTool

            return TaskTool(fn, mark, self)
        return Tool(fn, mark, self)

    @property
    def has_lifespan(self) -> bool:
        """Whether the author gave a lifespan to this server, or to one mounted in it."""
        return self.lifespan.given or any(child.has_lifespan for child in self.children)

    @property
    def state_keys(self) -> list[str]:
        if self.parent and not self._state_key:
            return self.parent.state_keys
        keys = self._state_key or os.environ.get("MCPKIT_STATE_KEY", "")
        keys = keys.split(",") if isinstance(keys, str) else keys
        return [key.strip() for key in keys if key.strip()]

    def may_read(self, uri: str, request: Request) -> bool:
        return self.access.may_read(uri, request)

    @cached_property
    def sealer(self) -> Sealer:
        from mcpkit.server.core.sealing import Sealer

        return Sealer(self.state_keys, self.limits.answer_timeout)

    @property
    def store_url(self) -> str | None:
        """The store that the author chose, which replicas share."""
        return self._store_url or os.environ.get("MCPKIT_STORE") or None

    @cached_property
    def store(self) -> StoreAccess:
        from mcpkit.server.stores.access import StoreAccess

        return StoreAccess(self.store_url, self.name)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self.store_url:
            await self.store.open()
        async with self.lifespan.running(), self._serving.running():
            yield

    @asynccontextmanager
    async def _services(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            self._serving_loops.add(threading.get_ident())
            stack.push_async_callback(self._release_store)
            if self.store_url:
                from mcpkit.server.stores.relay import Relay

                await stack.enter_async_context(Relay(self.changes, self.store).running())
            for extension in self.extensions:
                try:
                    await stack.enter_async_context(as_manager(extension.service(self)))
                except McpkitError:
                    raise
                except Exception as error:
                    name = type(extension).__name__
                    log.error("The extension %s did not start", name)
                    raise McpkitError(
                        f"The extension {name} raised {type(error).__name__}; see the log."
                    ) from error
            yield

    async def _release_store(self) -> None:
        self._serving_loops.discard(threading.get_ident())
        if "store" in vars(self) and not self._serving_loops:
            await self.store.close()

    def open(
        self,
        outbox: Outbox,
        on_crash: CrashHandler | None = None,
        *,
        identity: Identity | None = None,
    ) -> Peer:
        from mcpkit.server.legacy.peer import StreamPeer

        return StreamPeer(self, Caller(outbox, identity or self.local_identity, on_crash=on_crash))

    def asgi(self, **options: Any) -> App:
        from mcpkit.server.http import App

        return App(self, self, **options)
