"""How to reach one server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike, fspath
from typing import Any


@dataclass(frozen=True)
class ServerConfig:
    """One server's definition. Times are in seconds. Fields that may hold secrets have no repr.

    `transport` defaults to "stdio", or to "http" when there is a `url` and no `command`.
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
    # `auth` and `oauth` keep the keys of mcpkit's config file, such as "credentialId".
    auth: Mapping[str, Any] = field(default_factory=dict, repr=False)
    oauth: Mapping[str, Any] = field(default_factory=dict, repr=False)
    allow_tools: Sequence[str] | None = None
    deny_tools: Sequence[str] = ()
    # Keys that mcpkit does not know, for a plugin's transport to read.
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "command", _as_text(self.command))
        object.__setattr__(self, "cwd", _as_text(self.cwd))
        if isinstance(self.args, list | tuple):
            kind = list if isinstance(self.args, list) else tuple
            object.__setattr__(self, "args", kind(map(_as_text, self.args)))
        if not self.transport:
            remote = self.url and not self.command
            object.__setattr__(self, "transport", "http" if remote else "stdio")


def _as_text(value: Any) -> Any:
    """A path becomes text here, so that nothing further on has to allow for one."""
    return fspath(value) if isinstance(value, PathLike) else value
