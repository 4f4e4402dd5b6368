"""One client's tools in a host's form, for an agent that has a single server and no host."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, overload

from mcpkit.client import Client, SyncClient, Tool
from mcpkit.errors import McpkitError
from mcpkit.host.naming import MAX_LENGTH, unused
from mcpkit.host.results import CallResult, call_result
from mcpkit.host.tools import Arguments, HostTool, Tools, arguments_for_server
from mcpkit.protocol.apps import for_model
from mcpkit.protocol.arguments import parsed_arguments


@overload
def client_tools(client: Client) -> Awaitable[Tools]: ...
@overload
def client_tools(client: SyncClient) -> Tools: ...
def client_tools(client: Client | SyncClient) -> Awaitable[Tools] | Tools:
    """An open client's present tools, to search, export and call as a host's are.

    They keep their names, but for what model providers refuse. The result, and a call of one of
    its tools, is awaitable from a `Client`, and blocking from a `SyncClient`.

    Args:
        client: A connected `Client` or `SyncClient`.

    Raises:
        McpkitError: The tools cannot be listed.
    """
    if isinstance(client, SyncClient):
        return _offered(client, client.list_tools(), partial(_call_blocking, client))

    async def listed() -> Tools:
        return _offered(client, await client.list_tools(), partial(_call, client))

    return listed()


def _offered(client: Client | SyncClient, listed: list[Tool], call: Callable[..., Any]) -> Tools:
    tools: dict[str, HostTool] = {}
    taken = {tool.name for tool in listed}

    def call_by_name(name: str, arguments: Arguments, **options: Any) -> Any:
        return call(tools[name], arguments, **options)

    for tool in (one for one in listed if for_model(one.raw)):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:MAX_LENGTH]
        taken.add(name := name if name == tool.name else unused(name, taken))
        tools[name] = HostTool(name, client.server_info.name, None, tool, call_by_name)
    return Tools(tools.values())


async def _call(client: Client, tool: HostTool, arguments: Arguments, **options: Any) -> CallResult:
    try:
        values = arguments_for_server(tool, parsed_arguments(arguments))
        return call_result(tool.name, tool, await client.call_tool(tool.tool, values, **options))
    except McpkitError as error:
        return call_result(tool.name, tool, error)


def _call_blocking(
    client: SyncClient, tool: HostTool, arguments: Arguments, **options: Any
) -> CallResult:
    try:
        values = arguments_for_server(tool, parsed_arguments(arguments))
        return call_result(tool.name, tool, client.call_tool(tool.tool, values, **options))
    except McpkitError as error:
        return call_result(tool.name, tool, error)
