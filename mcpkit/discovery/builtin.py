"""The built-in providers, registered through the same hook as a third party's."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.approvals import read_approvals
from mcpkit.discovery.documents import same_file
from mcpkit.discovery.overlays import is_overlay
from mcpkit.discovery.provider import (
    USUAL_KEYS,
    ConfigFile,
    Definition,
    Dialect,
    Provider,
    Scope,
    bare_table,
)
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.spelling import FAINT, FILE_KEYS, nearest, strays, unknown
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


def project_folders(scan: Scan) -> list[Path]:
    """The folders, nearest first, that have a project's file of mcpkit's."""
    user = own_file("user", scan.project)
    paths = {folder: own_file("project", folder) for folder in scan.folders()}
    return [f for f, path in paths.items() if os.path.lexists(path) and not same_file(path, user)]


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
        scan.doubt(path, scan.read(path))
        return False
    return True


def switches_in(scan: Scan, path: str | Path) -> dict[str, bool]:
    for under in ((), ("mcpServers",)):
        table = scan.read(path, *under)
        for key, value in table.items() if isinstance(table, dict) else ():
            meant = nearest(key, FILE_KEYS) == "disabledServers"
            if meant and (*under, key) != ("disabledServers",):
                where = scan.locate(path)
                scan.warn(f'{where}: write "{key}" as "disabledServers", beside "mcpServers".')
                scan.doubt(where, value)
    on, off = (scan.names(path, key) for key in ("enabledServers", "disabledServers"))
    return dict.fromkeys(on, True) | dict.fromkeys(off, False)


def check_file_keys(scan: Scan, path: Path, *, own: bool) -> None:
    """Warn of misspelt top-level keys."""
    document = scan.read(path)
    if not isinstance(document, dict) or bare_table(document):
        return
    known = (*FILE_KEYS, "description", *(keys[0] for keys in USUAL_KEYS))
    for key, meant in strays(document, known):
        if own and key in ("sandbox", "overrides", "allowTools", "denyTools", "toolRules"):
            scan.warn(f'{path}: "{key}" has no effect here. Move it into the entry of a server.')
            continue
        meant = meant or (nearest(key, known, FAINT) if own else None)
        # Slips for those two get a message of their own.
        if meant and nearest(key, known) not in ("disabledServers", "profiles"):
            scan.warn(f"{path}: {unknown(key, meant)}.")
            if own and isinstance(document[key], dict):  # It may hold overlays.
                scan.doubt(path, list(document[key]))


class OwnFiles(Provider):
    """mcpkit's files: the user's, and those of the project's folder and its parents."""

    def files(self, scan: Scan) -> Iterable[ConfigFile]:
        for scope, folder in self._places(scan):
            yield ConfigFile(own_file(scope, folder), scope=scope)

    def _places(self, scan: Scan) -> Iterator[tuple[Scope, Path]]:
        user = own_file("user", scan.project)
        for folder in scan.folders():
            path = own_file("project", folder)
            if not same_file(path, user) and _is_known_format(scan, path):
                yield "project", folder
        if _is_known_format(scan, user):
            yield "user", scan.project

    def definitions(self, scan: Scan) -> Iterator[Definition]:
        """Overlays included."""
        for one in super().load(scan):
            yield replace(one, folder=one.path.parents[1]) if one.scope == "project" else one

    def load(self, scan: Scan) -> Iterable[Definition]:
        return [one for one in self.definitions(scan) if not is_overlay(one)]

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        switches: dict[str, bool] = {}
        for scope, folder in reversed(list(self._places(scan))):
            path = own_file(scope, folder)
            check_file_keys(scan, path, own=True)
            wishes = switches_in(scan, path)
            switches |= wishes if scope == "user" else _granted(wishes, scan, folder)
        return switches


def _granted(wishes: dict[str, bool], scan: Scan, project: Path) -> dict[str, bool]:
    """A clone may turn a server off, but only the user turns one on."""
    try:
        allowed = read_approvals(project).enabled if any(wishes.values()) else []
    except ConfigError:  # Failing here would lose the user's switches.
        allowed = []
    refused = [name for name, on in wishes.items() if on and name not in allowed]
    for name in refused:
        scan.warn(
            f'{own_file("project", project)} asks to enable "{name}", which is ignored. '
            "To agree, run `mcpkit enable --scope project` with that name."
        )
    return {name: on for name, on in wishes.items() if name not in refused}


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
        OwnFiles("mcpkit", 110, dialect=OWN),
        _Xcsh("xcsh", 100, _XCSH_FILES, Dialect(indirect_values=True)),
        Provider("mcp-json", 5, ["mcp.json", ConfigFile(".mcp.json", upward=True)], OWNERLESS),
    ]
