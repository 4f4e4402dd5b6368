"""The MCP servers of Gemini CLI."""

import sys
from collections.abc import Iterator
from dataclasses import replace

from mcpkit.plugin import ConfigFile, Definition, Dialect, Provider, Scan, hookimpl

SYSTEM = {
    "darwin": "/Library/Application Support/GeminiCli",
    "win32": "C:/ProgramData/gemini-cli",
}.get(sys.platform, "/etc/gemini-cli")
FILES = [
    ConfigFile(f"{SYSTEM}/settings.json"),
    ConfigFile(".gemini/settings.json", install="gemini"),
    ConfigFile("~/.gemini/settings.json", install="gemini"),
    ConfigFile(f"{SYSTEM}/system-defaults.json"),
]
TOGGLES = "~/.gemini/mcp-server-enablement.json"


class Gemini(Provider):
    def load(self, scan: Scan) -> Iterator[Definition]:
        # Every file's lists apply, so that a project cannot lift the user's limits.
        allowed = [{*scan.names(file.path, "mcp", "allowed")} for file in FILES]
        excluded = {name for file in FILES for name in scan.names(file.path, "mcp", "excluded")}
        for one in super().load(scan):
            toggles = [scan.read(TOGGLES, name, "enabled") for name in (one.name, one.name.lower())]
            listed = all(one.name in names for names in allowed if names)
            yield replace(one, enabled=listed and one.name not in excluded and False not in toggles)


@hookimpl
def mcpkit_providers() -> list[Provider]:
    return [Gemini("gemini", 60, FILES, Dialect(variables=["dollar"]))]
