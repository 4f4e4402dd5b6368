"""A discovered server: what was written, where, and what it comes to."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.controls import Layer, combine
from mcpkit.discovery.documents import dig, read_text
from mcpkit.discovery.fields import (
    CONTROL_KEYS,
    ENTRY_KEYS,
    GUARD_KEYS,
    read_fields,
    structural_faults,
    transport_keys,
)
from mcpkit.discovery.overlays import needs_approval
from mcpkit.discovery.provider import Definition, Scope
from mcpkit.discovery.spelling import FAINT, HARMLESS_KEYS, OAUTH_KEYS, nearest, strays, unknown
from mcpkit.discovery.variables import TABLES, Expander, Input, Inputs, expand_home, may_be_indirect
from mcpkit.errors import ConfigError
from mcpkit.support.text import for_system
from mcpkit.transports.config import ServerConfig

# Their arguments name files of another system, whose home folder is not this one.
_ELSEWHERE = ("ssh", "wsl", "docker", "podman", "kubectl")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A configured server.

    Attributes:
        name: What its file calls it.
        provider: The name of the provider that found it, such as `"cursor"`.
        scope: `"project"`, which needs the user's approval, or `"user"`.
        path: The file that holds it.
        enabled: Whether it is turned on.
        trusted: Whether it is the user's own, or approved.
        written: Its fields in mcpkit's spelling, with placeholders unexpanded.
        config: The expanded form. None unless the entry is valid, trusted and not shadowed.
        problem: Why the entry cannot be used as it stands.
        warnings: What was ignored or left unresolved.
        unanswered: The inputs that nobody has supplied; see `resolved`.
        indirect_values: Whether its `env` and header values may be `!command` or a
            variable's name. Discovery leaves those for whoever connects.
        project: The folder that its relative paths start from.
    """

    name: str
    provider: str
    scope: Scope
    path: Path
    enabled: bool
    trusted: bool = False
    written: Mapping[str, Any] = field(repr=False)
    config: ServerConfig | None = None
    problem: str | None = None
    warnings: Sequence[str] = ()
    unanswered: Sequence[Input] = ()
    indirect_values: bool = False
    project: Path = field(repr=False)
    _definition: Definition = field(repr=False, compare=False)
    _overlays: Sequence[Definition] = field(default=(), repr=False, compare=False)
    _ignored: Sequence[str] = field(repr=False)
    _held: bool = field(default=False, repr=False)

    @property
    def transport(self) -> str:
        """The name of the transport that reaches it."""
        return str(self.written.get("type", "stdio"))

    def resolved(self, inputs: Inputs | None = None) -> Entry:
        """The entry expanded afresh. An untrusted one is only checked for unset variables.

        Args:
            inputs: Values for `${input:id}` by id, or a function that is asked for each.
        """
        if self.problem:
            return self
        active = self.trusted and self.enabled
        expander = Expander(self._definition, self.project, inputs, active=active)
        fields = expander.expand_entry(self.written)
        notes: list[str] = []
        try:
            overlays = [self._layer(one, inputs, expander) for one in self._overlays]
            own = Layer(fields, self.project, self._definition.scope == "user")
            controls = combine(own, overlays, notes.append, own=self.provider == "mcpkit")
        except ConfigError as error:
            others = "".join(f" See also {one.path}." for one in self._overlays)
            return replace(self, config=None, problem=invalid([str(error)]) + others)
        notes += [f"{text} is unresolved; {cure}" for text, cure in expander.unresolved.items()]
        if active and (env_file := fields.get("envFile")) and self.transport == "stdio":
            try:
                loaded = _read_env_file(self.project / expand_home(env_file), notes)
                fields["env"] = loaded | fields.get("env", {})
            except (ConfigError, ValueError) as error:
                notes.append(f'"envFile" is ignored: {str(error).rstrip(".")}')
        return replace(
            self,
            config=self._to_config(fields, controls) if self.trusted else None,
            warnings=[*self._ignored, *(notes if self.enabled else ())],
            unanswered=list(expander.unanswered.values()),
        )

    def _layer(self, overlay: Definition, inputs: Inputs | None, report: Expander) -> Layer:
        by_user, folder = overlay.scope == "user", overlay.folder or self.project
        approved = self.trusted and self.enabled and (by_user or needs_approval(overlay))
        expander = Expander(overlay, folder, inputs, active=approved)
        fields = expander.expand_entry(read_overlay(overlay))
        report.unresolved |= expander.unresolved
        report.unanswered |= expander.unanswered
        return Layer(fields, folder, by_user)

    def _to_config(self, fields: dict[str, Any], controls: dict[str, Any]) -> ServerConfig:
        command, args, cwd = fields.pop("command", None), fields.pop("args", []), None
        if command:
            command, *args = _words(command) + list(args)
            if Path(command).stem.lower() not in _ELSEWHERE:
                args = [expand_home(word) if word != "~" else word for word in args]
        if "cwd" in fields or self.transport not in ("http", "sse"):
            cwd = str(self.project / expand_home(fields.pop("cwd", "")))
        timeout, connect_timeout = (fields.pop(key, 0) for key in ("timeout", "connectTimeout"))
        lists = [fields.pop("passEnv", None), self._definition.dialect.pass_env]
        names = [name for names in lists for name in names or () if command]
        passed = {
            name: os.environ[key] for name in names if (key := for_system(name)) in os.environ
        }
        allow_tools = fields.get("allowTools")
        for key in ("type", "envFile", "sandboxEnabled", *CONTROL_KEYS):
            fields.pop(key, None)
        controls["deny_tools"] += self._definition.deny_tools
        controls["tool_rules"] += self._definition.tool_rules
        return ServerConfig(
            self.name,
            transport=self.transport,
            command=command,
            args=args,
            env=passed | fields.pop("env", {}),
            inherit_env=fields.pop("inheritEnv", True) and lists == [None, None],
            env_rules=[*fields.pop("envRules", ()), *self._definition.env_rules],
            cwd=cwd,
            url=fields.pop("url", None),
            headers=fields.pop("headers", {}),
            enabled=self.enabled,
            timeout=timeout / 1000 or None,
            connect_timeout=connect_timeout / 1000 or None,
            auth=fields.pop("auth", {}),
            oauth=fields.pop("oauth", {}),
            allow_tools=allow_tools,
            options=fields,
            _unresolved=self._commands(),
            **controls,
        )

    def _commands(self) -> list[str]:
        return [
            f"{table}.{name}"
            for table in (TABLES if self.indirect_values else ())
            for name, value in self.written.get(table, {}).items()
            if may_be_indirect(table, name) and str(value).startswith("!")
        ]


def definition_of(entry: Entry) -> Definition:
    """The entry as its source holds it."""
    return entry._definition  # noqa: SLF001


def overlays_of(entry: Entry) -> Sequence[Definition]:
    """What mcpkit's own files lay over the entry."""
    return entry._overlays  # noqa: SLF001


def is_held(entry: Entry) -> bool:
    """Whether its `problem` lies in another file than its own."""
    return entry._held  # noqa: SLF001


def read_entry(provider: str, definition: Definition, project: Path) -> Entry:
    """Read and validate a definition, without resolving anything."""
    ignored: list[str] = []
    written: dict[str, Any] = {}
    try:
        written = read_fields(definition.fields, definition.dialect, ignored.append)
        faults = _slips(written, ignored.append, own=provider in ("mcpkit", "config"))
        faults = faults or structural_faults(written)
    except ConfigError as error:
        faults = [str(error).rstrip(".")]
    except Exception as error:  # From a plugin's `adapt`, say. It must not cost the others.
        faults = [f"it cannot be read ({type(error).__name__})"]
    for key in ("timeout", "connectTimeout"):
        if 1 <= written.get(key, 0) < 1000 and dig(definition.fields, [key]) == written[key]:
            ignored.append(
                f'"{key}" counts milliseconds here; if {written[key]:g} seconds are meant, '
                f"write {written[key] * 1000:.0f}"
            )
    return Entry(
        name=definition.name,
        provider=provider,
        scope="user" if definition.scope == "user" else "project",
        path=Path(definition.path),
        enabled=definition.enabled and written.get("enabled", True),
        written=written,
        problem=invalid(faults) if faults else None,
        warnings=ignored,
        indirect_values=definition.dialect.indirect_values,
        project=definition.folder or project,
        _definition=definition,
        _ignored=ignored,
    )


def read_overlay(overlay: Definition) -> dict[str, Any]:
    """Its fields in mcpkit's spelling. Whatever is wrong with one is an error."""
    faults: list[str] = []
    fields = read_fields(overlay.fields, overlay.dialect, faults.append)
    if faults := _slips(fields, faults.append, own=True) + faults:
        raise ConfigError(faults[0].partition(", so ")[0])
    return fields


def _slips(written: Mapping[str, Any], warn: Callable[[str], None], *, own: bool) -> list[str]:
    """Warn of unknown keys, and return the faults: slips that would lift a restriction.

    In another tool's file a key may be that tool's, so only a close slip is mentioned.
    """
    faults = []
    declared = transport_keys(written)
    for key, meant in strays(written, (*ENTRY_KEYS, *(declared or ()), *HARMLESS_KEYS)):
        if own and meant in GUARD_KEYS:
            faults.append(unknown(key, meant))
        elif meant not in HARMLESS_KEYS:
            if own and declared is not None:
                meant = meant or nearest(key, (*ENTRY_KEYS, *declared), FAINT)
            if meant:
                warn(unknown(key, meant))
    for table in ("auth", "oauth"):
        for key, meant in strays(written.get(table, ()), OAUTH_KEYS):
            if own or meant:
                warn(unknown(key, meant, f'"{table}"'))
    return faults


def invalid(faults: Sequence[str]) -> str:
    return f"Invalid server config: {'; '.join(faults)}."


def _words(command: str) -> list[str]:
    """Split "npx -y x", which some tools accept, but never a path with a space in it."""
    first, _, rest = command.partition(" ")
    if rest and not {"/", "\\"} & {*first}:
        import shlex
        import shutil

        if not shutil.which(command):
            lexer = shlex.shlex(command, posix=True)
            lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
            try:
                return list(lexer) or [command]
            except ValueError:
                return [command]
    return [expand_home(command)]


def _read_env_file(path: Path, notes: list[str]) -> dict[str, str]:
    from dotenv.parser import parse_stream

    found = read_text(path)
    if found is None:
        raise ConfigError(f"{path} does not exist")
    statements = list(parse_stream(io.StringIO(found[0], newline=None)))
    if bad := next((one.original for one in statements if one.error), None):
        # A statement begins with the blank lines before it.
        line = bad.line + bad.string.removesuffix(bad.string.lstrip()).count("\n")
        notes.append(f"{path}, line {line}: what is not NAME=value is ignored")
    return {one.key: one.value for one in statements if one.key and one.value is not None}
