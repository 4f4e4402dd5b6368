"""Where a host's servers come from: the program, or config files that may change."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from mcpkit.client.settings import Target, config_for
from mcpkit.discovery.builtin import own_file
from mcpkit.discovery.entry import Entry, is_held
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.servers import (
    Discovery,
    discover,
    entry_from_dict,
    profile_layers,
    unreadable_files,
)
from mcpkit.discovery.variables import Inputs
from mcpkit.errors import ConfigError
from mcpkit.host.controls.pinfile import beside
from mcpkit.support.files import state_dir
from mcpkit.transports.config import ServerConfig

Source: TypeAlias = Entry | ServerConfig
Servers: TypeAlias = Mapping[str, "Target | Entry | Mapping[str, Any]"] | Iterable[Entry]

# The fields that only decide what is offered. An edit of these needs no new connection.
_CONTROLS = ("allow_tools", "deny_tools", "tool_rules", "overrides")


def with_controls_of(newer: ServerConfig, config: ServerConfig) -> ServerConfig:
    """`config`, but offering what `newer` does."""
    return replace(config, **{key: getattr(newer, key) for key in _CONTROLS})


def without_controls(config: ServerConfig) -> ServerConfig:
    return with_controls_of(ServerConfig(), config)


def same_launch(old: Source | None, new: Source | None) -> bool:
    """Whether a connection made for one definition would do for the other."""
    if isinstance(old, Entry) and isinstance(new, Entry):
        keys = ("enabled", "trusted", "problem", "provider", "indirect_values")
        alike = all(getattr(old, key) == getattr(new, key) for key in keys)
        return alike and same_launch(old.config, new.config)
    if isinstance(old, ServerConfig) and isinstance(new, ServerConfig):
        return without_controls(old) == without_controls(new)
    return old is new


def by_name(servers: Servers) -> dict[str, Source]:
    """What a program has given to `Host`.

    Raises:
        ConfigError: It is neither servers by name nor discovered entries.
    """
    if isinstance(servers, Mapping) and all(isinstance(name, str) for name in servers):
        if list(servers) == ["mcpServers"] and isinstance(inner := servers["mcpServers"], Mapping):
            return by_name(inner)  # A README's whole snippet.
        return {name: _source(name, target) for name, target in servers.items()}
    entries = list(servers) if isinstance(servers, Iterable) else [servers]
    named: dict[str, Source] = {one.name: one for one in entries if isinstance(one, Entry)}
    if len(named) < len(entries):
        raise ConfigError(
            'Give the servers by name, as in Host({"notes": target}), '
            "or as a list of the entries that discover() found, each of another name."
        )
    return named


def _source(name: str, target: Any) -> Source:
    if isinstance(target, Entry):
        return target
    return entry_from_dict(name, target) if isinstance(target, Mapping) else config_for(target)


class Sources:
    """The servers that are `given`; or, with `where`, those that `discover(**where)` finds.

    Attributes:
        found: What was last discovered.
    """

    def __init__(self, given: Mapping[str, Source], where: dict[str, Any] | None = None) -> None:
        self.where = where
        self.found: Discovery | None = None
        # The last discovery that was made while mcpkit's own files were sound.
        self._applied: Discovery | None = None
        self._current = given
        # The files that have never been readable, and so have no part in what is running.
        self._never_read: set[Path] | None = None

    def read(self, inputs: Inputs | None) -> Mapping[str, Source]:
        """Each server's definition now; or as it was, if its file has become unreadable."""
        if self.where is None:
            return self._current
        # A function is asked later, and only for the servers that start.
        found = discover(**self.where, inputs=None if callable(inputs) else inputs)
        unreadable = set(unreadable_files(found))
        never_read = unreadable if self._never_read is None else self._never_read & unreadable
        broken = unreadable - never_read
        # Such a file may have had a say in any server.
        frozen = any(path.parent.name == ".mcpkit" or self._is_own(path) for path in broken)
        now = {entry.name: entry for entry in (*found.servers, *found.invalid)}
        kept = {
            name: old
            for name, old in self._current.items()
            if isinstance(old, Entry)
            and (old.path in broken or (broken and name in now and is_held(now[name])))
        }
        texts = [f"Servers stay as they were until {path} can be read." for path in sorted(broken)]
        notes = texts if kept or frozen else []
        self.found = replace(found, warnings=[*found.warnings, *notes])
        self._never_read = never_read
        if not frozen:
            self._current, self._applied = {**now, **kept}, found
        return self._current

    def profile(self, name: str) -> Sequence[Mapping[str, Any]]:
        """What each file says of a profile."""
        assert self._applied
        return profile_layers(self._applied, name)

    def pin_files(self, server: str) -> list[Path]:
        """Where a server may be pinned: the user's file, then the project's, nearest first."""
        entry = self._current.get(server)
        if not (isinstance(entry, Entry) and (self.where or os.path.lexists(entry.path))):
            return []  # The program has defined it, and not a file.
        if self.where and self.where["config"]:
            return [beside(self.where["config"])]
        if entry.provider == "config":
            return [beside(entry.path)]
        folders = Scan(self.where["project"] if self.where else entry.project).folders()
        files = [own_file("user", folders[0]), *(own_file("project", one) for one in folders)]
        return list(dict.fromkeys(map(beside, files)))

    def _is_own(self, path: Path) -> bool:
        assert self.where
        return path.parent == state_dir().absolute() or path == self.where["config"]

    def forget(self) -> None:
        """Have the next reading start afresh."""
        if self.where is not None:
            self._current, self._never_read = {}, None
