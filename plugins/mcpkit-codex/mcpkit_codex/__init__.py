"""The MCP servers of Codex."""

import os
from collections.abc import Iterator

from mcpkit.plugin import ConfigFile, Dialect, Provider, Scan, hookimpl


class Codex(Provider):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        home = os.environ.get("CODEX_HOME") or "~/.codex"
        yield ConfigFile(".codex/config.toml", install="codex")
        yield ConfigFile(f"{home}/config.toml", install="codex", scope="user")


@hookimpl
def mcpkit_providers() -> list[Provider]:
    return [Codex("codex", 70, dialect=Dialect(keys=[("mcp_servers",)], timeout_unit="s"))]
