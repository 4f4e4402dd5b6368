"""Notices the files of tools whose plugin is not installed."""

from __future__ import annotations

import os
from collections.abc import Collection

from mcpkit.discovery.documents import read_text
from mcpkit.discovery.provider import Scan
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
    "gemini": [".gemini/settings.json", "~/.gemini/settings.json"],
    "opencode": [
        f"{folder}opencode.{suffix}"
        for folder in ("", ".opencode/", "{config}/opencode/")
        for suffix in ("json", "jsonc")
    ],
    "cursor": [".cursor/mcp.json", "~/.cursor/mcp.json"],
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


def plugin_for(tool: str) -> str | None:
    """The first-party plugin that knows a tool."""
    plugin = {"claude-desktop": "claude", "roo": "cline"}.get(tool, tool)
    return plugin if plugin in _FILES else None


def warn_of_missing_plugins(scan: Scan, providers: Collection[str]) -> None:
    for tool in (tool for tool in _FILES if tool not in providers):
        for path in (scan.locate(os.path.expandvars(path)) for path in _FILES[tool]):
            try:
                found = read_text(path)
            except ConfigError:
                continue
            # Most general settings files define no servers.
            if found and ("mcp" in path.name or "mcp" in found[0] or "context_servers" in found[0]):
                cure = f"is not installed. Run `mcpkit plugins install {tool}`"
                if "MCPKIT_PLUGINS" in os.environ:
                    cure += ", and allow it in MCPKIT_PLUGINS"
                scan.warn(f"{path} is not read, because the {tool} plugin {cure}.")
                break
