"""The MCP servers of Cline and Roo Code."""

from mcpkit.plugin import ConfigFile, Dialect, Provider, hookimpl

_CLINE = Dialect(timeout_unit="s", bare_url="sse")
_ROO = Dialect(timeout_unit="s", variables=["editor"])
_STORAGE = "{app}/Code/User/globalStorage"


@hookimpl
def mcpkit_providers() -> list[Provider]:
    files = [
        ConfigFile(".roo/mcp.json", _ROO, install="roo"),
        *(
            ConfigFile(f"{folder}/settings/cline_mcp_settings.json", install="cline")
            for folder in (f"{_STORAGE}/saoudrizwan.claude-dev", "~/.cline/data")
        ),
        ConfigFile(
            f"{_STORAGE}/rooveterinaryinc.roo-cline/settings/mcp_settings.json", _ROO, install="roo"
        ),
    ]
    return [Provider("cline", 30, files, _CLINE)]
