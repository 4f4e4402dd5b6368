"""Finds the server that has a resource or a prompt, starting as few as that allows."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

import anyio

from mcpkit.client import Client
from mcpkit.errors import ConfigError, McpkitError
from mcpkit.host.fleet import Fleet
from mcpkit.host.link import Link
from mcpkit.host.startup import PATIENCE_SECONDS
from mcpkit.protocol.uritemplate import UriTemplate
from mcpkit.support.text import quoted, suggestion

_template = lru_cache(1024)(UriTemplate)


def matches(template: str, uri: str) -> bool:
    try:
        return _template(template).match(uri) is not None
    except ValueError:
        # A form that mcpkit cannot match is still its server's to judge.
        start = template.partition("{")[0]
        return ":" in start and uri.startswith(start)


async def _those(
    fleet: Fleet, links: list[Link] | None, test: Callable[[Client], Awaitable[bool]]
) -> list[Link]:
    """The links, by default of all, that pass. Slow starters are waited out only if none does."""
    links = links or [link for link in fleet.links.values() if link.expected]
    found = []

    async def check(link: Link) -> None:
        with suppress(McpkitError):
            if await link.use(test):
                found.append(link)

    for link in links:
        link.start()
    await fleet.await_starters(cached_too=True, patience=PATIENCE_SECONDS)
    late = [link for link in links if link.pending]
    for group in ([link for link in links if link not in late], late):
        async with anyio.create_task_group() as tasks:
            for link in () if found else group:
                tasks.start_soon(check, link)
    return found


def _sole(fleet: Fleet, found: list[Link], what: str) -> Link:
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(sorted(link.name for link in found))
        raise ConfigError(f"Several servers have {what}: {names}. Name one before it.")
    absent = [name for name, one in fleet.links.items() if one.error and one.state != "disabled"]
    unasked = f" Not connected: {', '.join(absent)}." if absent else ""
    raise ConfigError(f"No server lists {what}. To ask one anyway, name it first.{unasked}")


async def find_resource(fleet: Fleet, uri: str) -> Link:
    async def has_it(client: Client) -> bool:
        templates = await client.list_resource_templates()
        return any(matches(one.uri_template, uri) for one in templates) or any(
            one.uri == uri for one in await client.list_resources()
        )

    if ":" not in uri:
        return fleet.link(uri)  # It is no URI, so it was meant as a server's name.
    # A server that is named after the scheme is asked before any other is started.
    namesake = fleet.links.get(uri.partition(":")[0])
    found = await _those(fleet, [namesake], has_it) if namesake else []
    found = found or await _those(fleet, None, has_it)
    return _sole(fleet, found, f"the resource {quoted(uri)}")


async def find_prompt(fleet: Fleet, name: str) -> tuple[Link, str]:
    """The server and the original name, for mcp_<server>_<prompt> or for the original name."""
    known: list[str] = []
    for link in map(fleet.link, fleet.namer.candidates(name)):
        prompts = await link.use(Client.list_prompts)
        names, _ = fleet.namer.name(link.name, [one.name for one in prompts])
        for original, exposed in names.items():
            if exposed == name:
                return link, original
        known += names.values()
    if fleet.namer.candidates(name):
        raise ConfigError(f"Unknown prompt: {quoted(name)}.{suggestion(name, known)}")
    fleet.refuse_unusable(name)

    async def has_it(client: Client) -> bool:
        return any(one.name == name for one in await client.list_prompts())

    found = await _those(fleet, None, has_it)
    return _sole(fleet, found, f"the prompt {quoted(name)}"), name
