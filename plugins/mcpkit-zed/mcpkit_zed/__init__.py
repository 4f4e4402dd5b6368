"""The MCP servers of Zed."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcpkit.plugin import ConfigError, ConfigFile, Definition, Dialect, Provider, Scan, hookimpl

_USER = "{app}/Zed" if sys.platform == "win32" else "{config}/zed"
_FILES = [ConfigFile(f"{folder}/settings.json", install="zed") for folder in (".zed", _USER)]


def _refuse_extensions(entry: dict[str, Any]) -> dict[str, Any]:
    extension = "settings" in entry or entry.get("source") == "extension"
    if extension and not (entry.get("command") or entry.get("url")):
        raise ConfigError("it belongs to a Zed extension, which only Zed can start")
    return entry


class _Zed(Provider):
    def load(self, scan: Scan) -> Iterator[Definition]:
        timeouts = [scan.read(file.path, "context_server_timeout") for file in _FILES]
        fallback = {"timeout": next((timeout for timeout in timeouts if timeout), None)}
        dialect = replace(self.dialect, adapt=lambda entry: fallback | _refuse_extensions(entry))
        return (replace(one, dialect=dialect) for one in super().load(scan))


@hookimpl
def mcpkit_providers() -> list[Provider]:
    dialect = Dialect(keys=[("context_servers",)], timeout_unit="s", adapt=_refuse_extensions)
    return [_Zed("zed", 40, _FILES, dialect)]
