"""Notices the files of tools whose plugin is not installed."""

from __future__ import annotations

import os
from collections.abc import Collection

from mcpkit.discovery.documents import read_text
from mcpkit.discovery.scan import Scan
from mcpkit.errors import ConfigError

_EXTENSIONS = "{app}/Code/User/globalStorage"
_FILES = {
    "claude": [
        "~/.claude.json",
        "$CLAUDE_CONFIG_DIR/.claude.json",
        "{app}/Claude/claude_desktop_config.json",
        ".claude/mcp.json",
        ".claude/.mcp.json",
    ],
    "codex": [".codex/config.toml", "~/.codex/config.toml", "$CODEX_HOME/config.toml"],
    "gemini": [
        *(f"{root}.{tool}/settings.json" for tool in ("gemini", "qwen") for root in ("", "~/")),
        ".agents/mcp_config.json",
        "~/.gemini/config/mcp_config.json",
        "~/.gemini/antigravity/mcp_config.json",
    ],
    "opencode": [
        f"{folder}{tool}.{suffix}"
        for tool in ("opencode", "kilo")
        for folder in ("", f".{tool}/", f"{{config}}/{tool}/")
        for suffix in ("json", "jsonc")
    ],
    "cursor": [
        *(f"{root}.{folder}/mcp.json" for folder in ("cursor", "junie/mcp") for root in ("", "~/")),
        "~/.lmstudio/mcp.json",
    ],
    "copilot": [".github/mcp.json", "~/.copilot/mcp-config.json", "$COPILOT_HOME/mcp-config.json"],
    "kiro": [
        *(f"{root}.kiro/settings/mcp.json" for root in ("", "~/")),
        *(f"{root}amazonq/{name}.json" for root in (".", "~/.aws/") for name in ("default", "mcp")),
    ],
    "amp": [f"{root}amp/settings.json{c}" for root in (".", "{config}/") for c in ("", "c")],
    "goose": ["{config}/goose/config.yaml", "{app}/Block/goose/config/config.yaml"],
    "continue": ["~/.continue/config.yaml"],
    "windsurf": [
        ".windsurf/mcp_config.json",
        "~/.codeium/windsurf/mcp_config.json",
        "{config}/devin/mcp_config.json",
    ],
    "zed": [".zed/settings.json", "{config}/zed/settings.json", "{app}/Zed/settings.json"],
    "cline": [
        ".roo/mcp.json",
        "~/.cline/data/settings/cline_mcp_settings.json",
        f"{_EXTENSIONS}/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        f"{_EXTENSIONS}/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
    ],
    "vscode": [
        f"{folder}/{name}.json"
        for folder in (".vscode", "{app}/Code/User", "{app}/Code - Insiders/User")
        for name in ("mcp", "settings")
    ],
}
# The tools that share another's plugin.
_SHARED = {
    "claude-desktop": "claude",
    "roo": "cline",
    "kilo": "opencode",
    "amazonq": "kiro",
    **dict.fromkeys(["qwen", "antigravity"], "gemini"),
    **dict.fromkeys(["junie", "lmstudio"], "cursor"),
}
_SIGNS = ("mcp", "context_servers", "cmd:", "uri:")


def plugin_for(tool: str) -> str | None:
    """The first-party plugin that knows a tool."""
    plugin = _SHARED.get(tool, tool)
    return plugin if plugin in _FILES else None


def warn_of_missing_plugins(scan: Scan, providers: Collection[str]) -> None:
    for tool in (tool for tool in _FILES if tool not in providers):
        for path in (scan.locate(os.path.expandvars(path)) for path in _FILES[tool]):
            try:
                found = read_text(path)
            except ConfigError:
                continue
            # Most general settings files define no servers.
            if found and ("mcp" in path.name or any(sign in found[0] for sign in _SIGNS)):
                cure = f"is not installed. Run `mcpkit plugins install {tool}`"
                if "MCPKIT_PLUGINS" in os.environ:
                    cure += ", and allow it in MCPKIT_PLUGINS"
                scan.warn(f"{path} is not read, because the {tool} plugin {cure}.")
                break
