"""`Server`: a set of functions, and the ways to serve it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast, overload

from mcpkit.errors import DefinitionError
from mcpkit.protocol.content import Icon
from mcpkit.protocol.messages import present
from mcpkit.protocol.names import LIST_CHANGES, RESOURCE_UPDATED, CacheScope
from mcpkit.server.core.extension import Extension
from mcpkit.server.core.failures import Masking
from mcpkit.server.core.feature import Feature, Item
from mcpkit.server.core.limits import Limits
from mcpkit.server.core.request import Identity, Middleware, Request
from mcpkit.server.core.results import cache_hints
from mcpkit.server.core.routes import Route
from mcpkit.server.core.source import Source, changing
from mcpkit.server.endpoint import ServerEndpoint
from mcpkit.server.functions.decorators import (
    Mark,
    PromptOptions,
    ResourceOptions,
    ToolOptions,
    decorate,
    decorate_resource,
    marked_in,
)
from mcpkit.server.process import run_until_stopped
from mcpkit.support.calling import is_async_callable
from mcpkit.transports.base import Endpoint

if TYPE_CHECKING:
    from mcpkit.server.core.feed import Feed
    from mcpkit.server.http import App, HttpOptions
    from mcpkit.server.search import ToolSearch

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Middleware)


class Server:
    """An MCP server. It remembers nothing between requests, and serves clients of both eras.

    Args:
        name: What clients call it.
        version: Its version, which clients may show.
        title: Its name for people.
        instructions: Advice for the model on using it.
        icons: Pictures for clients to show.
        lifespan: A generator function or context manager, whose value is `ctx.lifespan`.
        ttl_ms: How long clients may cache discovery and lists.
        cache_scope: Whether callers may share those.
        limits: Its bounds on size, number and time.
        legacy: Whether to serve clients that open with `initialize`.
        local_identity: Who is calling on transports without tokens, such as stdio.
        state_key: Secrets that seal request state, newest first; `MCPKIT_STATE_KEY` by default.
        store: The URL of the store that replicas share; `MCPKIT_STORE` by default.
        http: Options for HTTP, such as `auth` and `public`, however the server is started.
        search: Whether to list only `search_tools` and `call_tool`, which reach all the others.
        extensions: Extensions of the protocol.
        visible: `visible(request, item)` says whether a tool, resource or prompt exists for a
            caller. It governs lists, calls, completions, subscriptions and suggestions.
        expose_errors: True, or the types of exception, whose text the model may read. Other
            unexpected exceptions are masked.
        on_error: `on_error(error)` returns the text for an unexpected exception, or None to mask
            it. It is not asked about the types that `expose_errors` lists.

    Raises:
        DefinitionError: An option is not valid.
    """

    def __init__(
        self,
        name: str,
        *,
        version: str = "0",
        title: str | None = None,
        instructions: str | None = None,
        icons: Sequence[Icon] = (),
        lifespan: Callable[..., Any] | None = None,
        ttl_ms: int = 0,
        cache_scope: CacheScope = "public",
        limits: Limits | None = None,
        legacy: bool = True,
        local_identity: Identity | None = None,
        state_key: str | Sequence[str] | None = None,
        store: str | None = None,
        http: HttpOptions | None = None,
        search: bool | ToolSearch = False,
        extensions: Sequence[Extension] = (),
        visible: Callable[[Request, Item], bool] | None = None,
        expose_errors: bool | tuple[type[BaseException], ...] = False,
        on_error: Callable[[Exception], str | None] | None = None,
    ) -> None:
        try:
            if not (name and isinstance(name, str) and isinstance(version, str)):
                raise ValueError("it needs a name and a version that are strings")
            for option, text in (("title", title), ("instructions", instructions)):
                if not isinstance(text, str | None):
                    raise ValueError(f"its {option} must be a string")
            if not (isinstance(icons, Sequence) and all(isinstance(each, Icon) for each in icons)):
                raise ValueError("its icons must be a list of Icon")
            if not isinstance(local_identity, Identity | None):
                raise ValueError("its local_identity must be an Identity")
            if not isinstance(http, Mapping | None):
                raise ValueError("its http must be a dict of options")
            if not isinstance(store, str | None):
                raise ValueError("its store must be a URL, such as sqlite:///store.db")
            if not isinstance(limits, Limits | None):
                raise ValueError("its limits must be a Limits, such as Limits(page_size=50)")
            keys = [state_key] if isinstance(state_key, str) else state_key or ()
            if not (isinstance(keys, Sequence) and all(isinstance(key, str) for key in keys)):
                raise ValueError("its state_key must be text, such as secrets.token_urlsafe(32)")
            if not (
                isinstance(extensions, Sequence)
                and all(isinstance(each, Extension) for each in extensions)
            ):
                raise ValueError("its extensions must be a list of Extension objects")
            for option, fn in (("visible", visible), ("on_error", on_error)):
                if fn is not None and (not callable(fn) or inspect.iscoroutinefunction(fn)):
                    raise ValueError(f"its {option} must be a plain function")
            hints = cache_hints(ttl_ms, cache_scope)
        except ValueError as error:
            raise DefinitionError(f"Cannot make the server {name!r}: {error}.") from None
        pictures = [icon.to_wire() for icon in icons] or None
        self._endpoint = ServerEndpoint(
            self,
            info=present(name=name, version=version, title=title, icons=pictures),
            instructions=instructions,
            cache_hints=hints,
            lifespan=lifespan,
            limits=limits or Limits(),
            legacy=legacy,
            local_identity=local_identity,
            state_key=state_key,
            store=store,
            http_options=dict(http or {}),
            extensions=extensions,
            visible=visible,
            masking=Masking(expose_errors, on_error),
        )
        self.add(*(each for each in extensions if isinstance(each, Source)))
        if search:
            from mcpkit.server.search import SearchLayer

            self.use(SearchLayer(search))

    def __repr__(self) -> str:
        return f"Server({self.name!r})"

    @property
    def name(self) -> str:
        """What clients call it."""
        return self._endpoint.name

    @property
    def endpoint(self) -> Endpoint:
        """What a transport serves."""
        return self._endpoint

    def add(self, *sources: object) -> None:
        """Serve more, at any time.

        Args:
            *sources: Marked functions, modules and objects that hold some, or a `Source`.
                A function with no mark is a tool.

        Raises:
            DefinitionError: One cannot be served, or its name is taken. Nothing is added then.
        """
        found = [pair for source in sources for pair in _servable(source)]
        feeds, added = self._endpoint.feeds, []
        features = [
            self._endpoint.feature(fn, mark) for fn, mark in found if not isinstance(fn, Source)
        ]
        try:
            for source in (fn for fn, _ in found if isinstance(fn, Source)):
                added.append(feeds.add(source, self._features))
            self._endpoint.registry.update(add=features)
        except DefinitionError:
            for feed in added:
                feeds.remove(feed)
            raise

    def _features(self, item: object) -> list[Feature]:
        """The features of something that a source offers."""
        found = _servable(item)
        if any(mark is None for _, mark in found):
            raise DefinitionError("A source cannot offer a source. Give each to server.add.")
        return [self._endpoint.feature(fn, mark) for fn, mark in found]

    def remove(self, *sources: object) -> None:
        """Stop serving something.

        Args:
            *sources: Names, URIs, or what was given to `add`.

        Raises:
            DefinitionError: The server does not have one of them. Nothing is removed then.
        """
        endpoint, leaving = self._endpoint, list[Feature]()
        ending: set[Feed] = set()
        served = endpoint.registry.all()
        for source in sources:
            parts = [source, *(fn for fn, _ in marked_in(source))]
            found = [each for each in served if each.key == source or each.source in parts]
            found = found if source is not None else []
            feeds = {feed for part in parts if (feed := endpoint.feeds.of(part))}
            feeds |= {feed for feed in endpoint.feeds.all if _stands_for(feed, found)}
            if not (found or feeds):
                raise DefinitionError(f"Cannot remove {source!r}: {self.name} does not serve it.")
            leaving += found
            ending |= feeds
        endpoint.registry.update(remove=leaving)
        for feed in ending:
            endpoint.feeds.remove(feed)

    def mount(self, other: Server, *, prefix: str | None = None) -> None:
        """Serve all that another server has or later gets.

        Args:
            other: The server. Its lifespan, middleware and `visible` still apply.
            prefix: Its tools and prompts are then called `prefix_name`. URIs stay as they are.

        Raises:
            DefinitionError: A name or URI is taken, or its auth or extensions would be lost.
        """
        from mcpkit.server.mount import Mount

        if not isinstance(other, Server):
            raise DefinitionError(
                f"Only a Server can be mounted, not a {type(other).__name__}. Use add() for that."
            )
        with changing:
            mount = Mount(self._endpoint, endpoint_of(other), prefix)
            self.add(mount)
            mount.follow()

    def _register(self, fn: Callable[..., Any], mark: Mark) -> None:
        self._endpoint.registry.update(add=[self._endpoint.feature(fn, mark)])

    @overload
    def tool(self, fn: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, fn: Any = None, /, **options: Any) -> Any:
        """Serve a function as a tool. Its type hints become the schemas, its docstring the text.

        Args:
            fn: The function, when the decorator is used bare.

        Keyword Args:
            name: The name that clients use; by default the function's.
            title: The name that people are shown.
            description: What it is for; by default the prose of the docstring.
            icons: Images for it.
            meta: Members for the definition's `_meta`.
            scopes: What a caller's token must grant. Other callers do not see it listed.
            tags: Labels for the server's `visible` function. They are not published.
            timeout: Seconds until a call fails. Without it, a call ends when its client gives up.
            thread: False runs a plain `def` on the event loop, and not in a worker thread.
            read_only: Hints that it changes nothing. No hint is enforced.
            destructive: Hints that it may delete or overwrite.
            idempotent: Hints that repeating a call does no harm. Its task runs again if its process
                ends.
            open_world: Hints that it reaches outside the server, as a web search does.
            annotations: The hints in the protocol's spelling, as a dict or the official SDK's
                object.
            task: `"optional"` or True runs it as a task for clients that can follow one.
                `"required"` refuses the others.
            input_schema: A JSON Schema to publish and enforce, in place of that of the type hints.
            output_schema: The same for the result. None publishes none.
            ignore_extra: Drops unknown arguments and keys, which are otherwise refused.

        Raises:
            DefinitionError: An option or the function's signature cannot work, or the name is
                taken.
        """
        return decorate("tool", fn, options, self._register)

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Serve a function as a resource. It returns text, bytes or JSON, or None for "not found".

        Args:
            uri: Its address, or an RFC 6570 template whose variables are the function's parameters.

        Keyword Args:
            name: The name that clients use; by default the function's.
            title: The name that people are shown.
            description: What it is for; by default the prose of the docstring.
            icons: Images for it.
            meta: Members for the definition's `_meta`.
            scopes: What a caller's token must grant. Other callers do not see it listed.
            tags: Labels for the server's `visible` function. They are not published.
            timeout: Seconds until a call fails. Without it, a call ends when its client gives up.
            thread: False runs a plain `def` on the event loop, and not in a worker thread.
            mime_type: The media type of what it returns.
            audience: Whom it is for: any of `"user"` and `"assistant"`.
            priority: From 0 for optional to 1 for essential.
            last_modified: When it last changed, in ISO 8601.
            annotations: Those three in the protocol's spelling, as a dict or the official SDK's
                object.
            ttl_ms: For how many milliseconds a client may reuse a read; 0 by default.
            cache_scope: `"public"` lets callers share a cached read; `"private"` by default.
            listing: A function that returns a `ResourceLink` for each resource behind a template.
            complete: Suggestions by variable name: a list, or a function of the text typed so far.

        Raises:
            DefinitionError: An option or the function's signature cannot work, or the name is
                taken.
        """
        return decorate_resource(uri, options, self._register)  # type: ignore[no-any-return]

    @overload
    def prompt(self, fn: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, fn: Any = None, /, **options: Any) -> Any:
        """Serve a function as a prompt. It returns text, content, messages or a list of them.

        Args:
            fn: The function, when the decorator is used bare.

        Keyword Args:
            name: The name that clients use; by default the function's.
            title: The name that people are shown.
            description: What it is for; by default the prose of the docstring.
            icons: Images for it.
            meta: Members for the definition's `_meta`.
            scopes: What a caller's token must grant. Other callers do not see it listed.
            tags: Labels for the server's `visible` function. They are not published.
            timeout: Seconds until a call fails. Without it, a call ends when its client gives up.
            thread: False runs a plain `def` on the event loop, and not in a worker thread.
            complete: Suggestions by argument name: a list, or a function of the text typed so far.
            ignore_extra: Drops unknown arguments, which are otherwise refused.

        Raises:
            DefinitionError: An option or the function's signature cannot work, or the name is
                taken.
        """
        return decorate("prompt", fn, options, self._register)

    def route(
        self,
        path: str,
        methods: Sequence[str] = ("GET",),
        *,
        auth: bool = True,
        any_origin: bool = False,
        max_body_bytes: int = Route.max_body_bytes,
    ) -> Callable[[F], F]:
        """Serve `async def handler(request)` over plain HTTP, beside the MCP endpoint.

        Args:
            path: It starts with `/`. `{name}` matches a segment, `{name:int}` a number, and
                `{name:path}` the rest.
            methods: The HTTP methods. GET brings HEAD with it.
            auth: Whether callers need a token, if the server has `auth`.
            any_origin: Whether pages of every origin may call it, with CORS and without cookies.
            max_body_bytes: A larger body is refused with 413.

        Raises:
            DefinitionError: An argument is not as described.
        """
        if callable(path):
            raise DefinitionError('A route needs its path, as in @server.route("/version").')

        def add(handler: F) -> F:
            self._endpoint.routes.add(
                Route(path, handler, methods, auth, any_origin, max_body_bytes)
            )
            return handler

        return add

    def use(self, middleware: M) -> M:
        """Wrap every request in a middleware. The first added is the outermost.

        Args:
            middleware: `async def middleware(request, call_next)`, which returns the result as a
                dict.

        Raises:
            DefinitionError: It is not async.
        """
        if not is_async_callable(middleware):
            raise DefinitionError("Middleware must be `async def middleware(request, call_next)`.")
        self._endpoint.use(middleware)
        return middleware

    def resource_updated(self, uri: str) -> None:
        """Tell the clients that follow `uri` to read it again. Any thread may call this."""
        self._endpoint.changes.publish((RESOURCE_UPDATED, str(uri)))

    def resources_changed(self) -> None:
        """Tell clients that a `listing=` function would now name other resources."""
        self._endpoint.changes.publish((LIST_CHANGES["resourcesListChanged"], None))

    def lists_changed(self) -> None:
        """Tell clients to list everything again, as when `visible=` would now answer otherwise."""
        for method in LIST_CHANGES.values():
            self._endpoint.changes.publish((method, None))

    def asgi(self, **options: Unpack[HttpOptions]) -> App:
        """The server as a plain ASGI app. Its `attach(app)` puts it inside FastAPI or Starlette.

        Keyword Args:
            path: Where the endpoint is; `/mcp` by default.
            root_path: The prefix that a proxy serves the app under, if the ASGI server names none.
            public: Host names that the server is reached by, and origins of pages that may call it.
            auth: An `Auth`, which requires a token, key or password of every request.
            health: Where the health route is; None for none.
            body_timeout: Seconds that a client may take to send a request's body.
            keep_alive: Seconds that a response may be silent before a comment is sent on it.
            max_sessions: How many handshake-era sessions one process keeps.
            session_timeout: Seconds that such a session lasts unused.
            stream_timeout: Seconds after which a call's stream is closed, if its client can resume
                it.
            stateless: Serves handshake-era clients with no session, so that any replica can answer.
            sse: Also serves the HTTP+SSE transport of 2024-11-05, at `path`.
        """
        return self._endpoint.asgi(**options)

    async def serve(self, transport: str = "stdio", **options: Any) -> None:
        """Serve on a running event loop, until the input ends or this is cancelled.

        Args:
            transport: `"stdio"`, `"http"`, `"sse"`, or the name of a plugin's transport.
            **options: The transport's own. HTTP takes `host`, `port` or `sock`, and those of
                `asgi`.

        Raises:
            ConfigError: There is no such transport, or it cannot serve.
        """
        from mcpkit.plugin.manager import plugins

        chosen = plugins().transport(transport)
        chosen.prepare()
        async with self._endpoint.running():
            await chosen.serve(self._endpoint, **options)

    def run(self, transport: str = "stdio", *, backend: str = "asyncio", **options: Any) -> None:
        """Serve until the input ends, or SIGTERM or Ctrl-C arrives.

        Args:
            transport: `"stdio"`, `"http"`, `"sse"`, or the name of a plugin's transport.
            backend: The event loop: `"asyncio"` or `"trio"`.
            **options: The transport's own. HTTP takes `host`, `port` or `sock`, and those of
                `asgi`.

        Raises:
            ConfigError: There is no such transport, or it cannot serve.
        """
        serve = partial(self.serve, transport, **options)
        run_until_stopped(serve, backend, self._endpoint.shutdown_grace)


def endpoint_of(server: Server) -> ServerEndpoint:
    """A server's working parts, for mcpkit's own code."""
    assert isinstance(server.endpoint, ServerEndpoint)
    return server.endpoint


def _stands_for(feed: Feed, features: list[Feature]) -> bool:
    """Whether a source bears the mark of one of these, as a folder does, and so leaves with it."""
    its = not set(feed.served.values()).isdisjoint(features)
    return its and feed.source in [cast(object, fn) for fn, _ in marked_in(feed.source)]


def _servable(given: object) -> list[tuple[Any, Any]]:
    """The functions in what `add` was given, each with its mark; or a source, with None."""
    if isinstance(given, Source):
        return [(given, None)]
    found: list[tuple[Any, Any]] = list(marked_in(given))
    if not found and callable(given) and not inspect.isclass(given):
        decorate("tool", given, {}, lambda *pair: found.append(pair))
    if not found:
        label = getattr(given, "__name__", type(given).__name__)
        raise DefinitionError(
            f"Nothing in {label} can be served. "
            "Mark its functions with @tool, @resource or @prompt, or offer it from a Source."
        )
    return found
