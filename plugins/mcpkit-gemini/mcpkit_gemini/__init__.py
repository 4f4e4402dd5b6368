"""The MCP servers of Gemini CLI."""

import sys
from collections.abc import Iterator
from dataclasses import replace

from mcpkit.plugin import ConfigFile, Definition, Dialect, Provider, Scan, hookimpl

_SYSTEM = {
    "darwin": "/Library/Application Support/GeminiCli",
    "win32": "C:/ProgramData/gemini-cli",
}.get(sys.platform, "/etc/gemini-cli")
_FILES = [
    ConfigFile(f"{_SYSTEM}/settings.json"),
    ConfigFile(".gemini/settings.json", install="gemini"),
    ConfigFile("~/.gemini/settings.json", install="gemini"),
    ConfigFile(f"{_SYSTEM}/system-defaults.json"),
]
_TOGGLES = "~/.gemini/mcp-server-enablement.json"


class _Gemini(Provider):
    def load(self, scan: Scan) -> Iterator[Definition]:
        # Every file's lists apply, so that a project cannot lift the user's limits.
        allowed = [{*scan.names(file.path, "mcp", "allowed")} for file in _FILES]
        excluded = {name for file in _FILES for name in scan.names(file.path, "mcp", "excluded")}
        for one in super().load(scan):
            toggles = [
                scan.read(_TOGGLES, name, "enabled") for name in (one.name, one.name.lower())
            ]
            listed = all(one.name in names for names in allowed if names)
            yield replace(one, enabled=listed and one.name not in excluded and False not in toggles)


@hookimpl
def mcpkit_providers() -> list[Provider]:
    return [_Gemini("gemini", 60, _FILES, Dialect(variables=["dollar"]))]
