"""The MCP servers of Cline and Roo Code."""

from mcpkit.plugin import ConfigFile, Dialect, Provider, hookimpl

CLINE = Dialect(timeout_unit="s", bare_url="sse")
ROO = Dialect(timeout_unit="s", variables=["editor"])
STORAGE = "{app}/Code/User/globalStorage"


@hookimpl
def mcpkit_providers() -> list[Provider]:
    files = [
        ConfigFile(".roo/mcp.json", ROO, install="roo"),
        *(
            ConfigFile(f"{folder}/settings/cline_mcp_settings.json", install="cline")
            for folder in (f"{STORAGE}/saoudrizwan.claude-dev", "~/.cline/data")
        ),
        ConfigFile(
            f"{STORAGE}/rooveterinaryinc.roo-cline/settings/mcp_settings.json", ROO, install="roo"
        ),
    ]
    return [Provider("cline", 30, files, CLINE)]
