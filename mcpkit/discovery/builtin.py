"""The built-in providers, registered through the same hook as a third party's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.approvals import read_approvals
from mcpkit.discovery.documents import same_file
from mcpkit.discovery.provider import ConfigFile, Definition, Dialect, Provider, Scan, Scope
from mcpkit.errors import ConfigError
from mcpkit.plugin.hooks import hookimpl
from mcpkit.support.files import state_dir

FORMAT_VERSION = 1
OWN = Dialect(lenient=True, variables=("editor", "input", "file"), indirect_values=True)


def _pasted_from_cline(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry with Cline's or Roo's own keys, and a timeout in their range, counts seconds."""
    timeout = entry.get("timeout")
    theirs = "autoApprove" in entry or "alwaysAllow" in entry
    if theirs and type(timeout) is int and 0 < timeout <= 3600:
        entry["tool_timeout_sec"] = entry.pop("timeout")
    return entry


OWNERLESS = replace(OWN, variables=(*OWN.variables, "braces"), adapt=_pasted_from_cline)


def own_file(scope: Scope, project: Path) -> Path:
    return (
        project / ".mcpkit/mcp.json" if scope == "project" else state_dir().absolute() / "mcp.json"
    )


def check_format(path: Path, version: Any) -> None:
    if type(version) is int and version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this mcpkit reads up to {FORMAT_VERSION}. "
            "Upgrade mcpkit."
        )


def _is_known_format(scan: Scan, path: Path) -> bool:
    try:
        check_format(path, scan.read(path, "version"))
    except ConfigError as error:
        scan.warn(str(error))
        scan._miss(path, scan.read(path))
        return False
    return True


def switches_in(scan: Scan, path: str | Path) -> dict[str, bool]:
    for under in ((), ("mcpServers",)):
        table = scan.read(path, *under)
        for key, value in table.items() if isinstance(table, dict) else ():
            meant = re.sub("[-_ ]", "", key.lower()) == "disabledservers"
            if meant and (*under, key) != ("disabledServers",):
                where = scan.locate(path)
                scan.warn(f'{where}: write "{key}" as "disabledServers", beside "mcpServers".')
                scan._miss(where, value)
    on, off = (scan.names(path, key) for key in ("enabledServers", "disabledServers"))
    return dict.fromkeys(on, True) | dict.fromkeys(off, False)


class _Own(Provider):
    def files(self, scan: Scan) -> Iterable[ConfigFile]:
        for scope in ("project", "user"):
            path = own_file(scope, scan.project)
            if _is_known_format(scan, path):
                yield ConfigFile(path, scope=scope)

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        user, project = own_file("user", scan.project), own_file("project", scan.project)
        switches = switches_in(scan, user) if _is_known_format(scan, user) else {}
        if same_file(project, user) or not _is_known_format(scan, project):
            return switches
        wishes = switches_in(scan, project)
        # A clone may turn a server off, but only the user turns one on.
        try:
            allowed = read_approvals(scan.project).enabled if any(wishes.values()) else []
        except ConfigError:  # Failing here would lose the user's switches.
            allowed = []
        for name, on in wishes.items():
            if on and name not in allowed:
                scan.warn(
                    f'{project} asks to enable "{name}", which is ignored. '
                    "To agree, run `mcpkit enable --scope project` with that name."
                )
            else:
                switches[name] = on
        return switches


class _Xcsh(Provider):
    def load(self, scan: Scan) -> Iterable[Definition]:
        off = scan.names(".xcsh/mcp.json", "disabledServers")
        return [replace(one, enabled=one.name not in off) for one in super().load(scan)]

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        user_files = [file.path for file in self.files(scan) if file.scope == "user"]
        return {name: False for path in user_files for name in scan.names(path, "disabledServers")}


_XCSH_FILES = (
    ".xcsh/mcp.json",
    ".xcsh/.mcp.json",
    "~/.xcsh/mcp.json",
    "~/.xcsh/agent/mcp.json",
    "~/.xcsh/agent/.mcp.json",
)


@hookimpl
def mcpkit_providers() -> list[Provider]:
    return [
        _Own("mcpkit", 110, dialect=OWN),
        _Xcsh("xcsh", 100, _XCSH_FILES, Dialect(indirect_values=True)),
        Provider("mcp-json", 5, ["mcp.json", ".mcp.json"], OWNERLESS),
    ]
