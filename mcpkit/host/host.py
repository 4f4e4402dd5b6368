"""`Host`: many servers as one set of tools."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import anyio
import anyio.lowlevel

from mcpkit.client import Client
from mcpkit.client.callbacks import Callbacks
from mcpkit.client.inputs import invoke
from mcpkit.client.settings import checked
from mcpkit.client.types import CallOptions, Defaults, Task, tool_result
from mcpkit.discovery.servers import StrPath
from mcpkit.discovery.variables import Inputs
from mcpkit.errors import ConfigError, McpkitError, RequestTimeoutError, ToolError, TransportError
from mcpkit.host.approval import asker
from mcpkit.host.controls.profiles import Profile
from mcpkit.host.fleet import Fleet
from mcpkit.host.identity import Identity, config_mark
from mcpkit.host.link import Link
from mcpkit.host.options import HostOptions, checked_options
from mcpkit.host.results import CallResult, HostTask, call_result
from mcpkit.host.sources import Servers, Sources, by_name
from mcpkit.host.startup import PATIENCE_SECONDS
from mcpkit.host.states import ServerStatus
from mcpkit.host.tools import Arguments, HostTool, Tools, arguments_for_server
from mcpkit.host.views import View, read_view
from mcpkit.protocol.apps import for_model, for_views
from mcpkit.protocol.arguments import parsed_arguments
from mcpkit.protocol.content import ToolResult
from mcpkit.protocol.messages import Json
from mcpkit.support.files import absolute
from mcpkit.support.text import printable, quoted

if TYPE_CHECKING:
    from mcpkit.server import Server, ToolSearch


class Host:
    """Many servers as one set of tools. `discover` makes a host of the configured ones.

    Entering starts them all, and returns once each has connected, failed or offered its cached
    tools, or when `patience` seconds have passed with no progress. The rest join later.

    Args:
        servers: By name, anything that `Client` takes, or a dict that is written as an entry of a
            config file. Or a list of the entries that `mcpkit.discovery.discover` has found.
        **options: Those below, and these for each server's `Client`, where an entry's own timeouts
            come first: `timeout`, `max_timeout`, `connect_timeout`, `max_message_bytes`,
            `capabilities`, `middleware`, `roots`, `log_level`, `verify`, `proxy`, `on_progress`,
            `on_log`, `on_elicit`, `on_sample` and `on_input`.

    Keyword Args:
        patience: Seconds without progress after which entering stops waiting.
        lazy: With True, a server whose tools are cached starts at its first call. With `"all"`, no
            server starts until it is needed.
        cache: False neither reads nor writes cached definitions.
        apps: Tells servers that this host can show their views.
        keep_digits: Keeps digits in every tool's name.
        inherit_env: False gives a child only its entry's `env` and basics such as `PATH`.
        max_result_chars: Cuts a result's text there, and says how much was cut.
        policies: Policies for this host, beside those of the installed plugins.
        registry: A `ToolRegistry` to keep up to date.
        on_change: Called with the tools when they change after entering.
        on_approve: Called with the tool and its arguments before each call, which goes ahead only
            on True.

    Raises:
        ConfigError: A server or an option is of the wrong kind.
    """

    def __init__(self, servers: Servers | None = None, **options: Unpack[HostOptions]) -> None:
        self._options: dict[str, Any] = {"patience": PATIENCE_SECONDS} | checked_options(options)
        self._fleet = Fleet(Sources(by_name(servers or {})), self._options, self.call)
        self._fleet.watchers.append(self._tools_changed)
        self._callbacks = Callbacks()

    @classmethod
    def discover(
        cls,
        project: StrPath | None = None,
        *,
        config: StrPath | None = None,
        trust_all: bool = False,
        inputs: Inputs | None = None,
        profile: str | None = None,
        **options: Unpack[HostOptions],
    ) -> Self:
        """A host of every enabled and trusted server that a config file defines.

        Args:
            project: The project's folder; by default the working directory.
            config: Read this file alone. Naming it approves it.
            trust_all: Approve the project's entries for this host.
            inputs: Values for `${input:id}` by id, or a function that is asked for each.
            profile: Offer only the tools of this profile. Entering fails if there is none such.
            **options: As for `Host`: `lazy`, `patience`, `cache`, `apps`, `keep_digits`,
                `inherit_env`, `max_result_chars`, `policies`, `registry`, `on_change` and
                `on_approve`; and for each server's client `timeout`, `max_timeout`,
                `connect_timeout`, `max_message_bytes`, `capabilities`, `middleware`, `roots`,
                `log_level`, `verify`, `proxy`, `on_progress`, `on_log`, `on_elicit`, `on_sample`
                and `on_input`.
        """
        host = cls(**options)
        file = None if config is None else absolute(config)
        where = {"project": absolute(project or ""), "config": file, "trust_all": trust_all}
        host._fleet.sources, shared = Sources({}, where), host._fleet.shared
        shared.inputs, shared.identity = inputs, Identity(config_mark(file))
        if profile is not None:
            host._fleet.profile = Profile(profile, partial(host._fleet.sources.profile, profile))
        return host

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """What entering does. `close` may come from another task.

        Raises:
            ConfigError: The named config or profile is unusable, or a plugin with policies failed.
            McpkitError: The host is already open.
        """
        if self._fleet.is_open:
            raise McpkitError("This host is already open. Make another, or close it first.")
        try:
            await self._fleet.begin()
            await self._fleet.await_starters()
        except BaseException:
            await self.close()
            raise
        self._fleet.entered = True

    async def close(self) -> None:
        """End every connection, and every process that the host started."""
        await self._fleet.close()

    def _tools_changed(self) -> None:
        if (registry := self._options.get("registry")) is not None:
            registry.refresh(self.tools)
        if self._fleet.entered and "on_change" in self._options:
            self._callbacks.put(self._announce, None, merge=True)

    async def _announce(self, _: None) -> None:
        if self._fleet.entered:
            await invoke(self._options["on_change"], self.tools)

    @property
    def tools(self) -> Tools:
        """What is on offer now, by server name and then in each server's order."""
        return self._fleet.offered

    @property
    def servers(self) -> dict[str, ServerStatus]:
        """The state of each server, by name, whether or not it may start."""
        return {name: link.status for name, link in self._fleet.links.items()}

    @property
    def errors(self) -> dict[str, str]:
        """Why each enabled server that offers no tools does not."""
        return self._fleet.errors

    @property
    def warnings(self) -> list[str]:
        """What was wrong with config files, secrets and names, without stopping a server."""
        return self._fleet.warnings

    async def wait(self, *servers: str) -> None:
        """Start these servers, or all, and wait until each has connected or failed.

        Args:
            *servers: Their names. A server that has failed is tried again only if it is named.

        Raises:
            ConfigError: No server has one of those names.
        """
        self._fleet.require_open()
        everyone = [link for link in self._fleet.links.values() if link.expected]
        links = [self._fleet.link(name) for name in servers] or everyone
        for link in links:
            if servers or link.state == "idle":  # Only naming a failed server tries it again.
                link.start()
        for link in links:
            await link.settled()

    async def refresh(self) -> None:
        """Read the config again. Only the servers that have changed reconnect."""
        await self._fleet.refresh()
        await self._fleet.await_starters()

    async def reload(self) -> None:
        """Read the config again, run each `!command` again, and reconnect every server."""
        await self._fleet.reload()

    async def client(self, server: str) -> Client:
        """One server's present connection, for its resources and prompts. The host closes it.

        No policy governs what is done with it.

        Args:
            server: Its name in `servers`.

        Raises:
            McpkitError: The server is unknown, may not start, or has failed to.
        """
        self._fleet.require_open()
        return await self._fleet.link(server).ready()

    async def call(
        self, name: str, arguments: Arguments = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        """Run a tool to its end. Every failure is a result, so that a model can read it.

        Args:
            name: The tool's name in `tools`.
            arguments: A mapping, or JSON text.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: The host is not open, or `name` is not text.
        """
        result = await self._run(name, arguments, options, wait=True)
        assert isinstance(result, CallResult)
        return result

    async def start_tool(
        self, name: str, arguments: Arguments = None, **options: Unpack[CallOptions]
    ) -> HostTask | CallResult:
        """Like `call`; but if the server makes a task of the call, return that at once.

        Args:
            name: The tool's name in `tools`.
            arguments: A mapping, or JSON text.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: The host is not open, or `name` is not text.
        """
        return await self._run(name, arguments, options, wait=False)

    async def get_task(self, task: HostTask, **options: Unpack[CallOptions]) -> HostTask:
        """The task with its latest `status` and `message`.

        Args:
            task: What `start_tool` returned, or a `HostTask` with its name and id.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: Its tool is not on offer, or its server does not know it.
        """
        _, link = await self._find(task.name)
        now = await link.use(lambda client: client.get_task(task.id, **options))
        return replace(task, status=now.status, message=now.message)

    async def wait_task(self, task: HostTask, **options: Unpack[CallOptions]) -> CallResult:
        """Follow a task to its result. Giving up leaves it running.

        Args:
            task: What `start_tool` returned, or a `HostTask` with its name and id.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: The host is not open. Every other failure is a result.
        """
        self._fleet.require_open()
        tool = None
        try:
            tool, link = await self._find(task.name)
            done = await link.use(lambda client: client.wait_task(task.id, **options))
        except McpkitError as error:
            return self._failure(task.name, tool, error)
        return self._result(tool, link, done)

    async def cancel_task(self, task: HostTask, **options: Unpack[CallOptions]) -> None:
        """Ask a task's server to stop it.

        Args:
            task: What `start_tool` returned, or a `HostTask` with its name and id.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: Its tool is not on offer, or its server does not know it.
        """
        _, link = await self._find(task.name)
        await link.use(lambda client: client.cancel_task(task.id, **options))

    async def view(self, name: str) -> View | None:
        """The page that shows a tool's calls, or None if it has none. See `Host(apps=True)`.

        Args:
            name: The tool's name, which is also its result's `name`.

        Raises:
            McpkitError: There is no such tool, or its view cannot be read.
        """
        tool, link = await self._find(name)
        if tool.view_uri is None:
            return None
        return await link.use(partial(read_view, link.name, tool.view_uri))

    async def call_from_view(
        self, view: View, tool: str, arguments: Arguments = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        """Like `call`, for a view's own `tools/call`. It reaches only the view's server.

        Args:
            view: The view that asks.
            tool: The name that the view gave, which is its server's.
            arguments: As for `call`.
            **options: For this call alone: `timeout`, `max_timeout`, `on_progress`, `on_log`,
                `on_elicit`, `on_sample`, `on_input`, `meta` and `refresh`. `Client.call_tool`
                explains them.

        Raises:
            McpkitError: The host is not open.
        """
        self._fleet.require_open()
        for one in self._fleet.tools.values():
            if (one.server, one.tool) == (view.server, tool):
                result = await self._run(one.name, arguments, options, wait=True, by_view=True)
                assert isinstance(result, CallResult)
                return result
        unknown = ToolError(f'Server "{view.server}" offers no tool {quoted(tool)}.')
        return self._failure(tool, None, unknown)

    async def command(self, line: str) -> str:
        """Run a `/mcp ...` command and return what to show, which may say why it failed.

        Args:
            line: The whole command, such as `"/mcp list"`.

        Raises:
            McpkitError: The host is not open.
        """
        from mcpkit.host.commands import Controller

        self._fleet.require_open()
        try:
            return await Controller(self._fleet).run(line)
        except McpkitError as error:
            return printable(str(error))

    def gateway(self, *, search: bool | ToolSearch = False, **options: Any) -> Server:
        """All of this host as one server, which opens and closes the host unless it is open.

        Args:
            search: Show only a search tool and a call tool.
            options: Those of `Server`; and `single_client=True` if only one client will connect,
                as on stdio. Servers then get that client's roots and capabilities.

        Raises:
            DefinitionError: An option is of the wrong kind.
        """
        from mcpkit.gateway.gateway import Gateway

        return Gateway(self._fleet, search, options).server

    async def _find(self, name: str, seconds: float | None = None) -> tuple[HostTool, Link]:
        self._fleet.require_open()
        with anyio.move_on_after(seconds):
            return await self._fleet.find(name)
        text = f"The server of {quoted(name)} was not ready within {seconds:g} s."
        raise RequestTimeoutError(f"{text} The call was not sent.")

    async def _run(
        self,
        name: str,
        arguments: Arguments,
        options: CallOptions,
        *,
        wait: bool,
        by_view: bool = False,
    ) -> HostTask | CallResult:
        self._fleet.require_open()
        if not isinstance(name, str):
            raise ConfigError(f"Give a tool's name as text, not a {type(name).__name__}.")
        tool = self._fleet.tools.get(name)
        try:
            values = parsed_arguments(arguments)
            given = checked(options, CallOptions.__optional_keys__)
            ceiling = given.get("max_timeout") or self._options.get("max_timeout")
            tool, link = await self._find(name, ceiling)
            if not (for_views if by_view else for_model)(tool.raw):
                raise ToolError(f"{name} is {'not' if by_view else 'only'} for its server's views.")
            if not by_view:
                values = arguments_for_server(tool, values)
            ask = asker(cast(Defaults, self._options | given))
            send = partial(_send, link, tool.tool, wait, options)
            try:
                raw = await self._fleet.run(tool, link, values, send, ask)
            except TransportError as error:
                if error.may_have_arrived or not self._fleet.has_replaced(link):
                    raise
                return await self._run(name, arguments, options, wait=wait, by_view=by_view)
            if not wait and raw.get("resultType") == "task":
                return _task(name, link, raw)
        except McpkitError as error:
            await anyio.lowlevel.checkpoint()
            return self._failure(name, tool, error)
        return self._result(tool, link, tool_result(raw, link.label))

    def _result(self, tool: HostTool, link: Link, done: ToolResult) -> CallResult:
        limit = self._options.get("max_result_chars")
        return call_result(tool.name, tool, done, limit, link.secrets.redactor.text)

    def _failure(self, name: str, tool: HostTool | None, error: McpkitError) -> CallResult:
        return call_result(name, tool, error, self._options.get("max_result_chars"))


async def _send(link: Link, tool: str, wait: bool, options: CallOptions, arguments: Json) -> Json:
    params = {"name": tool, "arguments": arguments}
    return await link.use(lambda to: to.request("tools/call", params, wait=wait, **options), tool)


def _task(name: str, link: Link, raw: Json) -> HostTask:
    try:
        task = Task(raw)
    except ValueError as error:
        raise TransportError(f"{link.label} sent a bad task: {error}.") from None
    return HostTask(name, task.id, task.status, task.message)


def fleet_of(host: Host) -> Fleet:
    """The servers behind a host, for mcpkit's own commands. It is not public."""
    return host._fleet  # noqa: SLF001
