"""Turns the options of `add` into an entry, for the command line and for `/mcp add` alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from mcpkit.discovery.entry import invalid
from mcpkit.discovery.writer import validate_server
from mcpkit.errors import ConfigError
from mcpkit.support.endpoints import is_url


def entry_from_options(
    *,
    command: Sequence[str] = (),
    url: str | None = None,
    transport: str | None = None,
    token: str | None = None,
    env: Iterable[str] = (),
    headers: Iterable[str] = (),
    timeout: str | float | None = None,
) -> dict[str, Any]:
    """A valid entry for `add_server`, which takes the token itself.

    Args:
        env: Each as KEY=VALUE.
        headers: Each as "Name: value" or Name=value.
        timeout: Milliseconds, or a number with the unit "ms", "s", "m" or "h".
    """
    if url and command:
        raise ConfigError("Use either --url or -- <command...>, not both.")
    if token is not None and not url:
        raise ConfigError("--token requires --url (HTTP/SSE transport).")
    if not url and not command:
        raise ConfigError(invalid(["give either --url URL or -- <command...>"]))
    if command and is_url(command[0]):
        raise ConfigError("That is an address, not a command. Give it with --url.")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise ConfigError('--token takes the token alone, with no "Bearer" and no spaces.')
    entry: dict[str, Any] = {"type": transport or ("http" if url else "stdio")}
    entry |= {"url": url} if url else {"command": command[0], "args": list(command[1:])}
    entry["env"] = parse_env(env)
    entry["headers"] = parse_headers(headers)
    if entry["headers"] and not url:
        raise ConfigError("--header requires --url (HTTP/SSE transport).")
    if entry["env"] and url and entry["type"] in ("http", "sse"):
        raise ConfigError("--env requires -- <command...>. For a URL, use --header.")
    if token and any(name.lower() == "authorization" for name in entry["headers"]):
        raise ConfigError("Use either --token or an Authorization header, not both.")
    if timeout is not None:
        entry["timeout"] = _milliseconds(str(timeout))
    entry = {key: value for key, value in entry.items() if value not in ([], {})}
    if faults := validate_server(entry):
        raise ConfigError(invalid(faults))
    return entry


def parse_env(items: Iterable[str]) -> dict[str, str]:
    return _pairs(items, r"(?s)([^=\s]+)=(.*)", "--env takes KEY=VALUE")


def parse_headers(items: Iterable[str]) -> dict[str, str]:
    pattern = r"\s*([\w!#$%&'*+.^`|~-]+)\s*[:=] *([^\r\n]*)"
    return _pairs(items, pattern, '--header takes "Name: value"')


def _pairs(items: Iterable[str], pattern: str, usage: str) -> dict[str, str]:
    pairs = {}
    for number, item in enumerate(items, 1):
        if not (found := re.fullmatch(pattern, item, re.ASCII)):
            # The value may be a secret, so it is named by its place.
            raise ConfigError(f"{usage}, and number {number} is not of that form.")
        pairs[found[1]] = found[2]
    return pairs


def _milliseconds(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(ms|s|m|h|)", text.strip())
    value = (
        round(float(found[1]) * {"s": 1000, "m": 60_000, "h": 3_600_000}.get(found[2], 1))
        if found
        else 0
    )
    if not value:
        raise ConfigError(invalid(["--timeout takes milliseconds, or a time such as 30s or 2m"]))
    return value
