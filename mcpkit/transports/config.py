"""How to reach one server."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase
from os import PathLike, fspath
from typing import Any


@dataclass(frozen=True)
class ServerConfig:
    """How to start or reach one server, and what it may do. Fields with secrets have no repr.

    Args:
        name: What errors and logs call it.
        transport: By default `"stdio"`, or `"http"` when there is a `url` and no `command`.
        command: The program to start.
        args: Its arguments.
        env: Variables to set for it.
        inherit_env: False gives it only `env` and basics such as `PATH`.
        cwd: The folder that it starts in.
        url: The endpoint of a remote server.
        headers: HTTP headers to send there.
        enabled: False keeps a host from starting it.
        timeout: Seconds to wait for a reply.
        connect_timeout: Seconds that connecting may take.
        auth: The credential that a host sends, under the config file's keys.
        oauth: A host's settings for logging in, under the config file's keys.
        allow_tools: Names or globs of the only tools that a host offers; None for all.
        deny_tools: Names or globs of tools that a host withholds. A denial wins.
        tool_rules: Lists of globs, where `!` denies and the last match counts. A tool has to pass
            each list.
        env_rules: Such globs on the names of the variables that the child inherits.
        shared: False gives each client of the daemon a process of its own.
        sandbox: What a host lets the process `read` and `write`, and whether it has `network`.
        overrides: For each tool's name, a new `description`, and `arguments` that are fixed.
        options: Keys that mcpkit does not know, for a plugin's transport to read.
    """

    name: str = ""
    _: KW_ONLY
    transport: str = ""
    command: str | None = None
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    inherit_env: bool = True
    cwd: str | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    enabled: bool = True
    timeout: float | None = None
    connect_timeout: float | None = None
    auth: Mapping[str, Any] = field(default_factory=dict, repr=False)
    oauth: Mapping[str, Any] = field(default_factory=dict, repr=False)
    allow_tools: Sequence[str] | None = None
    deny_tools: Sequence[str] = ()
    tool_rules: Sequence[Sequence[str]] = ()
    env_rules: Sequence[str] = field(default=(), repr=False)
    shared: bool = True
    sandbox: Mapping[str, Any] | None = None
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _unresolved: Sequence[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "command", _as_text(self.command))
        object.__setattr__(self, "cwd", _as_text(self.cwd))
        if isinstance(self.args, list | tuple):
            kind = list if isinstance(self.args, list) else tuple
            object.__setattr__(self, "args", kind(map(_as_text, self.args)))
        if not self.transport:
            remote = self.url and not self.command
            object.__setattr__(self, "transport", "http" if remote else "stdio")

    def allows(self, tool: str) -> bool:
        """Whether `allow_tools`, `deny_tools` and `tool_rules` all let a tool of this name pass.

        A host asks this for you. A `Client` does not, so ask it before you offer its tools.

        Args:
            tool: The server's own name for it.
        """
        # Editors write their denials against names with such characters replaced.
        spellings = {tool, re.sub(r"[^\w-]", "_", tool, flags=re.ASCII)}

        def allowed_by(rules: Sequence[str]) -> bool:
            for rule in reversed(rules):
                denies = rule.startswith("!")
                glob, names = (rule[1:], spellings) if denies else (rule, {tool})
                if any(name == glob or fnmatchcase(name, glob) for name in names):
                    return not denies
            return True

        listed = [] if self.allow_tools is None else ["!*", *self.allow_tools]
        denied = [f"!{glob}" for glob in self.deny_tools]
        return all(map(allowed_by, [listed, denied, *self.tool_rules]))


def unresolved_in(config: ServerConfig) -> Sequence[str]:
    """The values, such as `"env.KEY"`, that are still a `!command` for a host to run."""
    return config._unresolved  # noqa: SLF001


def _as_text(value: Any) -> Any:
    """A path becomes text here, so that nothing further on has to allow for one."""
    return fspath(value) if isinstance(value, PathLike) else value
