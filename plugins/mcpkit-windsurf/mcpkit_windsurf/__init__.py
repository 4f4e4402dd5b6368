"""The MCP servers of Windsurf, also called Devin Desktop."""

import sys

from mcpkit.plugin import ConfigFile, Dialect, Provider, hookimpl


@hookimpl
def mcpkit_providers() -> list[Provider]:
    settings = "{app}" if sys.platform == "win32" else "{config}"
    files = [
        ConfigFile(".windsurf/mcp_config.json"),
        ConfigFile("~/.codeium/windsurf/mcp_config.json", install="windsurf"),
        ConfigFile(f"{settings}/devin/mcp_config.json", install="windsurf"),
    ]
    return [Provider("windsurf", 45, files, Dialect(variables=["file"]))]
