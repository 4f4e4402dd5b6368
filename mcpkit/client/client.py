"""The client of one server."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic
from typing import Any, Self, TypeVar, Unpack

import anyio

from mcpkit.client import types
from mcpkit.client.channel import Channel
from mcpkit.client.eras import Era
from mcpkit.client.session import Session
from mcpkit.client.settings import ClientOptions, Settings, Target, checked
from mcpkit.client.tasks import Follower
from mcpkit.client.types import CallNext, CallOptions, Middleware, Request, Task
from mcpkit.errors import McpkitError, ProtocolError, TransportError, blame, timed_out
from mcpkit.protocol.content import ResourceContents, ToolResult, contents_from_wire
from mcpkit.protocol.messages import Json, decode, encode, optional
from mcpkit.protocol.names import INVALID_PARAMS, METHOD_NOT_FOUND
from mcpkit.support.backoff import Backoff
from mcpkit.support.text import quoted
from mcpkit.transports.connection import encode_outgoing, undelivered

T = TypeVar("T")

MAX_PAGES = 1000
MAX_ITEMS = 100_000
MAX_LIST_BYTES = 64 * 1024 * 1024
_CALL_OPTIONS = CallOptions.__optional_keys__


class Client:
    """A connection to one server, whatever its transport and revision.

    Use it with `async with`, or call `connect` and `close`, which may come from different tasks. A
    callback may be plain or async; a plain one runs on the event loop, so it must not block. The
    first seven options are defaults, which each call may override.

    Args:
        target: A `Server` object, an http(s) URL, a command as a list, or a `ServerConfig`.

    Keyword Args:
        timeout: Seconds to wait without a reply or progress. Questions and logins do not count.
        max_timeout: Seconds that a request, a whole list or a task may take, whatever its progress.
        on_progress: Called with each `Progress`.
        on_log: Called with each `LogMessage`.
        on_elicit: Answers a `Question` for the user: a dict fills in its form, True accepts, False
            declines and None cancels.
        on_sample: Answers a request for a model's reply, with text, a content block or a whole
            result.
        on_input: Called with the method and params of a question that has no other callback. It
            returns the raw result.
        era: `"auto"`, `"modern"` (2026-07-28), `"legacy"` (the handshake), or a revision to ask
            for.
        connect_timeout: Seconds that starting or reaching the server may take.
        max_rounds: How many rounds of questions one call may have.
        max_message_bytes: The size of the largest message that is read.
        cache: False reuses no lists or resources.
        check_output: Checks each tool's structured content against its output schema.
        middleware: `async (request, call_next)` functions around each request, outermost first.
        raise_exceptions: For a `Server` object: raises a function's original exception.
        identity: For a `Server` object: the `Identity` to call as.
        info: The client's name and version, as a dict.
        capabilities: What to declare in place of what the callbacks imply. Given alone,
            `"extensions"` is declared beside that.
        roots: Folders to show to the server.
        log_level: The least severe level that `on_log` asks for; `"info"` by default.
        on_change: Called with a `Change` when a list or a subscribed resource changes.
        on_disconnect: Called with the error when the process or stream has ended.
        on_stderr: Called with each line of the process's stderr.
        on_wire: Called with `"send"` or `"receive"` and a copy of each message.
        headers: HTTP headers. Like credentials, they never go to another origin.
        auth: A bearer token, or an `httpx2.Auth` such as `OAuth`.
        verify: A file or folder of certificate authorities, or an `SSLContext`.
        proxy: A proxy's URL, in place of those that the environment names.

    Raises:
        ConfigError: The target or an option is unusable.
    """

    def __init__(self, target: Target, **options: Unpack[ClientOptions]) -> None:
        self._settings = Settings(target, options)
        self._channel: Channel | None = None
        self._chain: CallNext = self._end_of_chain
        for middleware in reversed(self._settings.middleware):
            self._chain = _wrap(middleware, self._chain)

    def __repr__(self) -> str:
        return f"<Client of {self._settings.label}>"

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """Start or reach the server. A client that was closed or lost may connect again.

        Raises:
            TransportError: The server cannot be started or reached.
            RequestTimeoutError: It did not answer within `connect_timeout`.
            ProtocolError: It refused, or speaks no revision that the client may use.
            McpkitError: The client is connected already.
        """
        old = self._channel
        if old and not old.closing:
            raise McpkitError("This client is already connected. Make another, or close it first.")
        self._channel = channel = Channel(self._settings)
        try:
            await channel.opened()
        except BaseException:
            await channel.close()
            raise
        finally:
            if old:
                await old.close()

    async def close(self) -> None:
        """Cancel what is in flight, and end the session or the server's whole process tree."""
        if self._channel:
            await self._channel.close()

    def _open(self) -> Channel:
        if self._channel is None or not self._channel.ready:
            text = "The client is not connected. Use it in a `with` block, or call connect()."
            raise undelivered(TransportError(text))
        return self._channel

    @property
    def _era(self) -> Era:
        return self._open().era

    @property
    def connected(self) -> bool:
        """Whether requests can be made now."""
        return bool(self._channel and self._channel.ready and not self._channel.closing)

    @property
    def protocol_version(self) -> str:
        """The revision that was agreed, such as "2026-07-28"."""
        return self._era.version

    @property
    def server_info(self) -> types.ServerInfo:
        """The name and version that the server gave."""
        return self._era.server_info

    @property
    def capabilities(self) -> Json:
        """What the server has declared that it can do."""
        return self._era.capabilities

    @property
    def instructions(self) -> str | None:
        """The server's advice to a model on using it, if it gave any."""
        return self._era.instructions

    async def list_tools(self, **options: Unpack[CallOptions]) -> list[types.Tool]:
        """Every tool, from all pages. A malformed one is mended or left out, with a warning.

        Args:
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        mend = self._era.session.mender.tool
        return await self._list("tools/list", "tools", lambda raw: types.Tool(mend(raw)), options)

    async def list_resources(self, **options: Unpack[CallOptions]) -> list[types.Resource]:
        """Every resource that has a fixed URI, from all pages.

        Args:
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        return await self._list("resources/list", "resources", types.Resource, options)

    async def list_resource_templates(
        self, **options: Unpack[CallOptions]
    ) -> list[types.ResourceTemplate]:
        """Every template of resources' URIs, from all pages.

        Args:
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        method = "resources/templates/list"
        return await self._list(method, "resourceTemplates", types.ResourceTemplate, options)

    async def list_prompts(self, **options: Unpack[CallOptions]) -> list[types.Prompt]:
        """Every prompt, from all pages.

        Args:
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        read = partial(types.Prompt, label=self._settings.label)
        return await self._list("prompts/list", "prompts", read, options)

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> ToolResult:
        """Run a tool to its end. A failure of the tool itself is a result with `is_error`.

        Args:
            name: The tool's name.
            arguments: Its arguments, which must be fit for JSON.

        Keyword Args:
            timeout: Seconds to wait without a reply or progress. Questions and logins do not count.
            max_timeout: Seconds that a request, a whole list or a task may take, whatever its
                progress.
            on_progress: Called with each `Progress`.
            on_log: Called with each `LogMessage`.
            on_elicit: Answers a `Question` for the user: a dict fills in its form, True accepts,
                False declines and None cancels.
            on_sample: Answers a request for a model's reply, with text, a content block or a whole
                result.
            on_input: Called with the method and params of a question that has no other callback. It
                returns the raw result.
            meta: Members to add to the request's `_meta`.
            refresh: True does not use the cache, which holds only lists and resources.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        result = await self._request("tools/call", _tool_call(name, arguments), options)
        if self._settings.check_output:
            await self._check_output(name, result, options)
        return types.tool_result(result, self._settings.label)

    async def read_resource(
        self, uri: str, **options: Unpack[CallOptions]
    ) -> list[ResourceContents]:
        """What the resource at `uri` holds, which may have several parts.

        Args:
            uri: A listed URI, or one that fits a template.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        result = await self._request("resources/read", {"uri": _text(uri, "A URI")}, options)
        parts, label = result.get("contents"), self._settings.label
        return types.each(contents_from_wire, parts, "part of a resource", label)

    async def get_prompt(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> types.PromptResult:
        """Have a prompt filled in.

        Args:
            name: The prompt's name.
            arguments: They travel as text, so other values are sent as JSON.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        params = {"name": _text(name, "A prompt's name"), "arguments": _as_text(arguments)}
        result = await self._request("prompts/get", params, options)
        return types.prompt_result(result, self._settings.label)

    async def complete(
        self,
        argument: str,
        value: str = "",
        *,
        prompt: str | None = None,
        template: str | None = None,
        context: Mapping[str, Any] | None = None,
        **options: Unpack[CallOptions],
    ) -> types.Completion:
        """Suggest values for an argument of a prompt or a template.

        Args:
            argument: The argument's name.
            value: What has been typed of it so far.
            prompt: The prompt's name. Give either this or `template`.
            template: The resource's URI template.
            context: The other arguments that are known already.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
            McpkitError: Both `prompt` and `template` are given, or neither.
        """
        if (prompt is None) == (template is None):
            raise McpkitError("complete() needs either prompt=NAME or template=URI_TEMPLATE.")
        name = _text(argument, "An argument's name")
        params: Json = {"argument": {"name": name, "value": _text(value, "The value")}}
        if prompt is None:
            params["ref"] = {"type": "ref/resource", "uri": _text(template, "A template")}
        else:
            params["ref"] = {"type": "ref/prompt", "name": _text(prompt, "A prompt's name")}
        if context:
            params["context"] = {"arguments": _as_text(context)}
        return types.completion(await self._request("completion/complete", params, options))

    async def subscribe(self, uri: str) -> None:
        """Have changes to the resource at `uri` reported to `on_change`."""
        await self._subscribe(uri, True)

    async def unsubscribe(self, uri: str) -> None:
        """Stop the reports that `subscribe` began for `uri`."""
        await self._subscribe(uri, False)

    async def _subscribe(self, uri: str, wanted: bool) -> None:
        self._open().check_loop()
        await self._era.subscribe(_text(uri, "A URI"), wanted)

    async def ping(self, **options: Unpack[CallOptions]) -> None:
        """Return once the server has answered.

        Args:
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        await self._request("ping", {}, options)

    async def start_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Task | ToolResult:
        """Like `call_tool`; but if the server makes a task of the call, return that at once.

        Args:
            name: The tool's name.
            arguments: Its arguments, which must be fit for JSON.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        result = await self._request("tools/call", _tool_call(name, arguments), options, wait=False)
        if result.get("resultType") == "task":
            return self._task(result)
        if self._settings.check_output:
            await self._check_output(name, result, options)
        return types.tool_result(result, self._settings.label)

    async def get_task(self, id: str, **options: Unpack[CallOptions]) -> Task:
        """The present state of the task with this `id`.

        Args:
            id: The `id` of a `Task`, which any client may have started.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        return self._task(await self._request("tasks/get", {"taskId": _task_id(id)}, options))

    async def wait_task(self, id: str, **options: Unpack[CallOptions]) -> ToolResult:
        """Follow a task to its result. Giving up leaves it running.

        Args:
            id: The `id` of a `Task`, which any client may have started.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        mender = self._era.session.mender
        result = await self._follower(_task_id(id), options).follow(None)
        result = mender.result("tools/call", result)
        return types.tool_result(result, self._settings.label)

    async def cancel_task(self, id: str, **options: Unpack[CallOptions]) -> None:
        """Ask the server to stop the task with this `id`.

        Args:
            id: The `id` of a `Task`, which any client may have started.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
        """
        await self._request("tasks/cancel", {"taskId": _task_id(id)}, options)

    async def request(
        self,
        method: str,
        params: Mapping[str, Any] | None = None,
        *,
        answer: bool = True,
        wait: bool = True,
        **options: Unpack[CallOptions],
    ) -> Json:
        """Send any request, such as an extension's, and return its result as a dict.

        Args:
            method: The JSON-RPC method.
            params: Its parameters, to which the client adds what the revision needs.
            answer: If false, an `input_required` result is returned instead of being answered.
            wait: If false, a task is returned instead of being followed.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            ProtocolError: The server refused the request.
            RequestTimeoutError: It did not answer in time.
            TransportError: The connection failed, or the reply could not be read.
            McpkitError: The `_meta` of `params` is not a dict.
        """
        members = _arguments(params)
        if not isinstance(members.get("_meta") or {}, Mapping):
            raise McpkitError('"_meta" must be a dict.')
        return await self._request(_text(method, "A method"), members, options, answer, wait)

    def _merged(self, given: CallOptions) -> CallOptions:
        defaults = self._settings.defaults
        options: CallOptions = defaults | checked(given, _CALL_OPTIONS)
        if (timeout := given.get("timeout")) and not given.get("max_timeout"):
            options["max_timeout"] = max(timeout, defaults["max_timeout"] or 0)
        if given.get("on_input"):  # What is given for the call beats the client's callbacks.
            options["on_elicit"], options["on_sample"] = (
                given.get("on_elicit"),
                given.get("on_sample"),
            )
        return options

    def _send(self, method: str, params: Json, options: CallOptions) -> Awaitable[Json]:
        channel, settings = self._open(), self._settings
        channel.check_loop()
        if settings.middleware or "_meta" in params or "meta" in options:
            meta = {**(params.get("_meta") or {}), **(options.get("meta") or {})}
            params = {**params, "_meta": meta}
        if settings.middleware:
            version = channel.era.version
            return self._chain(Request(method, params, settings.config, version, options))
        return channel.send(method, params, options)

    def _end_of_chain(self, request: Request) -> Awaitable[Json]:
        options = request._options  # noqa: SLF001
        return self._open().send(request.method, request.params, options, request)

    async def _request(
        self, method: str, params: Json, given: CallOptions, answer: bool = True, wait: bool = True
    ) -> Json:
        options = self._merged(given) if given else self._settings.defaults
        sent, rounds, relisted, backoff = params, 0, False, Backoff(0.05, 1)
        mend = self._era.session.mender.result
        while True:
            try:
                result = await self._send(method, sent, options)
            except ProtocolError as error:
                if method != "tools/call" or relisted or not self._era.lacks_headers(error):
                    raise
                # The tool did not run. Its schema says which arguments go in headers.
                await self.list_tools(refresh=True, meta=options.get("meta"))
                await self._era.session.before_resend(method, params)
                relisted = True
                continue
            kind = result.get("resultType")
            if kind == "complete" or kind is None:
                return mend(method, result)
            if kind == "task" and method == "tools/call":
                return mend(method, await self._see_through(result, given)) if wait else result
            label = self._settings.label
            if kind != "input_required":
                raise TransportError(f"{label} gave {method} the unknown result {quoted(kind)}.")
            if not answer:
                return result
            if (rounds := rounds + 1) > self._settings.max_rounds:
                raise McpkitError(
                    f"{label} still asks for input after {rounds - 1} rounds. "
                    "Check the answers, or raise max_rounds."
                )
            sent = {k: v for k, v in params.items() if k not in ("inputResponses", "requestState")}
            if asked := optional(result, "inputRequests", dict):
                sent["inputResponses"] = await self._era.session.ask(asked, options)
            else:
                await anyio.sleep(backoff.pause())  # The server only wants more time.
            if result.get("requestState") is not None:
                sent["requestState"] = result["requestState"]

    async def _check_output(self, name: str, result: Json, given: CallOptions) -> None:
        from mcpkit.client.outputs import OutputSchema

        if result.get("isError"):
            return
        channel = self._open()
        if name in channel.output_schemas:
            schema = channel.output_schemas[name]
            if not schema or not schema.flaw(result):
                return
        # The schema is not known yet, or may have changed unannounced.
        tools = await self.list_tools(
            refresh=name in channel.output_schemas, meta=given.get("meta")
        )
        channel.output_schemas = {name: None} | {
            tool.name: OutputSchema(tool.output_schema) if tool.output_schema else None
            for tool in tools
        }
        if (schema := channel.output_schemas[name]) and (flaw := schema.flaw(result)):
            raise TransportError(
                f"{self._settings.label} ran {quoted(name)}, but the result fails the tool's "
                f"output schema: {flaw}. Leave out check_output to take it as it is."
            )

    def _task(self, raw: Json) -> Task:
        try:
            return Task(raw)
        except ValueError as error:
            raise TransportError(f"{self._settings.label} sent a bad task: {error}.") from None

    def _follower(self, id: str, given: CallOptions) -> Follower:
        self._open().check_loop()
        session, rounds = self._era.session, self._settings.max_rounds
        return Follower(session, self._send, id, self._merged(given), given.get("timeout"), rounds)

    async def _see_through(self, raw: Json, given: CallOptions) -> Json:
        id, channel = self._task(raw).id, self._open()
        follower = self._follower(id, given)
        cancel = partial(self.cancel_task, id, meta=given.get("meta"))
        with channel.undoing(cancel, unless=lambda: follower.ended):
            return await follower.follow(raw)

    async def _list(
        self, method: str, key: str, read: Callable[[Json], T], options: CallOptions
    ) -> list[T]:
        items: list[Any] = []
        cursors: set[str] = set()
        params: Json = {}
        size, max_size = 0, max(MAX_LIST_BYTES, self._settings.max_message_bytes)
        label, restarted, began = self._settings.label, False, monotonic()
        while True:
            try:
                page = await self._request(method, params, options)
            except ProtocolError as error:
                if error.code == METHOD_NOT_FOUND and not params and key not in self.capabilities:
                    return []  # The server has none, and need not know the method.
                if error.code != INVALID_PARAMS or not params or restarted:
                    raise
                # The cursor has gone stale.
                items, cursors, params, size, restarted = [], set(), {}, 0, True
                options = options | {"refresh": True}
                continue
            items += optional(page, key, list) or ()
            cursor = optional(page, "nextCursor", str)
            # "" is a cursor like any other, but some servers send it on every last page.
            if cursor and cursor in cursors:
                self._era.session.mender.warn(
                    f"repeats a cursor of {method}, so its list may lack entries."
                )
            if cursor is None or cursor in cursors:
                return types.each(read, _distinct(items) if params else items, key[:-1], label)
            size += len(encode(page))
            if len(cursors) + 1 >= MAX_PAGES or len(items) > MAX_ITEMS or size > max_size:
                endless = TransportError(
                    f"pages {method} without end: it has over {MAX_PAGES:,} pages, "
                    f"{MAX_ITEMS:,} entries or {max_size:,} bytes. Page it with request()."
                )
                raise blame(label, endless)
            limit = self._merged(options)["max_timeout"] or 0
            if monotonic() - began > limit:
                raise timed_out(label, f"finish {method}", "max_timeout", limit)
            cursors.add(cursor)
            params = {"cursor": cursor}


def session_of(client: Client) -> Session:
    """A connection's traffic, for a gateway that shares it among callers. It is not public."""
    return client._era.session  # noqa: SLF001


def _wrap(middleware: Middleware, call_next: CallNext) -> CallNext:
    return lambda request: middleware(request, call_next)


def _distinct(items: list[Any]) -> list[Any]:
    """Pages may overlap when the list changes between them."""
    return list({repr(item): item for item in items}.values())


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise McpkitError(f"{what} must be a string, not a {type(value).__name__}.")
    return value


def _task_id(id: object) -> str:
    return _text(id, "A task's id (task.id)")


def _tool_call(name: str, arguments: Mapping[str, Any] | None) -> Json:
    if type(name) is not str or type(arguments) is not dict:
        name, arguments = _text(name, "A tool's name"), _arguments(arguments)
    return {"name": name, "arguments": arguments}


def _arguments(arguments: Mapping[str, Any] | None) -> Json:
    if arguments is not None and not isinstance(arguments, Mapping):
        raise McpkitError(f"Arguments must be a dict, not a {type(arguments).__name__}.")
    return dict(arguments or {})


def _as_text(arguments: Mapping[str, Any] | None) -> dict[str, str]:
    def text(value: Any) -> str:
        data = encode_outgoing(value)
        return str(decode(data)) if data.startswith(b'"') else data.decode()

    return {name: text(value) for name, value in _arguments(arguments).items() if value is not None}
