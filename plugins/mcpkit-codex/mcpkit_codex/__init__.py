"""The MCP servers of Codex."""

import os
from collections.abc import Iterator

from mcpkit.plugin import ConfigFile, Dialect, Provider, Scan, hookimpl


class _Codex(Provider):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        home = os.environ.get("CODEX_HOME") or "~/.codex"
        yield ConfigFile(".codex/config.toml", install="codex")
        yield ConfigFile(f"{home}/config.toml", install="codex", scope="user")


@hookimpl
def mcpkit_providers() -> list[Provider]:
    dialect = Dialect(keys=[("mcp_servers",)], timeout_unit="s", partial_entries=True)
    return [_Codex("codex", 70, dialect=dialect)]
