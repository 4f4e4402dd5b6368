"""The states of a host's server, and what keeps one from starting or from starting again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from mcpkit.discovery.entry import Entry, is_held
from mcpkit.errors import ConfigError, HttpError, McpkitError, ServerExitedError
from mcpkit.host.sources import Source
from mcpkit.support.text import printable
from mcpkit.transports.config import ServerConfig

State: TypeAlias = Literal[
    "idle", "connecting", "connected", "restarting", "failed", "disabled", "untrusted", "invalid"
]

# After so many failed starts in a row, a program is started again only on demand.
MAX_FAILED_STARTS = 6


@dataclass(frozen=True)
class ServerStatus:
    """How one of a host's servers is doing.

    Attributes:
        name: Its name in the config.
        state: Such as `"connected"`, `"failed"` or `"untrusted"`.
        reason: Why it is not connected.
        provider: What found its entry.
        protocol_version: The revision that it speaks, once that is known.
    """

    name: str
    state: State
    reason: str | None
    provider: str | None
    protocol_version: str | None


def first_state(name: str, source: Source, program: str) -> tuple[State, McpkitError | None]:
    """It is "idle", unless the definition forbids a start. `program` spells a command."""
    if not source.enabled:
        text = f'Server "{name}" is disabled. Run {program} enable {name} first.'
        return "disabled", ConfigError(text)
    if isinstance(source, Entry) and (problem := source.problem):
        held = f'Server "{printable(name)}": {problem}'
        return "invalid", ConfigError(held if is_held(source) else f"{problem} See {source.path}.")
    if isinstance(source, Entry) and not source.trusted:
        text = f'Server "{name}" in {source.path} is not trusted. Review it with `mcpkit trust`.'
        return "untrusted", ConfigError(text)
    return "idle", None


def worth_retrying(config: ServerConfig, error: McpkitError, failures: int) -> bool:
    """Whether to connect again unasked, after so many failures in a row."""
    if isinstance(error, HttpError):
        return error.status in (408, 429) or error.status >= 500
    if config.transport == "stdio":
        return isinstance(error, ServerExitedError) and failures < MAX_FAILED_STARTS
    return not isinstance(error, ConfigError)
