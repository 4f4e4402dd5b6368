"""The MCP servers of Cursor."""

from mcpkit.plugin import ConfigFile, Dialect, Provider, hookimpl


@hookimpl
def mcpkit_providers() -> list[Provider]:
    files = [ConfigFile(f"{root}.cursor/mcp.json", install="cursor") for root in ("", "~/")]
    return [Provider("cursor", 50, files, Dialect(variables=["editor"]))]
