"""Starlette's requests and apps, for code that expects them. Without Starlette, mcpkit's serve."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import anyio

from mcpkit import DefinitionError, HttpRequest, HttpResponse
from mcpkit.support.calling import call_off_loop, is_async_callable

if TYPE_CHECKING:
    from mcpkit.server.http import App


def request_of(headers: Mapping[str, str], query: Mapping[str, str]) -> Any:
    """A call's HTTP request, of which the headers and the query are known."""
    if not find_spec("starlette"):
        return SimpleNamespace(headers=headers, query_params=query)
    from starlette.requests import Request

    raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
    scope = {"type": "http", "method": "POST", "headers": raw}
    return Request({**scope, "query_string": urlencode(query).encode()})


def route_handler(handler: Callable[..., Any]) -> Callable[[HttpRequest], Any]:
    """A handler of Starlette's requests as one of mcpkit's."""
    if not find_spec("starlette"):
        return handler
    is_async = is_async_callable(handler)

    async def handle(request: HttpRequest) -> Any:
        from starlette.exceptions import HTTPException
        from starlette.requests import Request

        unread = [{"type": "http.request", "body": await request.body()}]

        async def receive() -> Any:
            # mcpkit itself watches for the client to leave.
            return unread.pop() if unread else await anyio.sleep_forever()

        theirs = Request({**request.scope, "path_params": dict(request.path_params)}, receive)
        try:
            return await call_off_loop(handler, theirs, is_async=is_async)
        except HTTPException as error:
            return HttpResponse(str(error.detail), error.status_code, error.headers or ())

    return handle


class _LifespanForStreams:
    """The SDK's SSE app needs no lifespan event, so servers mount it where it will get none."""

    def __init__(self, app: Any, served: App) -> None:
        self._app, self._served = app, served
        self._has_lifespan = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._has_lifespan |= scope["type"] == "lifespan"
        if self._has_lifespan:
            await self._app(scope, receive, send)
        else:
            async with self._served.lifespan():
                await self._app(scope, receive, send)


def app_around(served: App, middleware: Sequence[Any], lifespan_for_streams: bool) -> Any:
    """A Starlette app, since servers go on to add middleware to it and to take its routes."""
    if not find_spec("starlette"):
        if middleware:
            raise DefinitionError("middleware= needs Starlette. Install it.")
        return served
    from starlette.applications import Starlette

    app: Any = Starlette(middleware=middleware)
    served.attach(app)
    if lifespan_for_streams:
        app.add_middleware(_LifespanForStreams, served=served)
    app.lifespan = app.router.lifespan_context
    app.state.path = served.path
    return app
