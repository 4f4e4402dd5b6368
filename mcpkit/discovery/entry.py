"""A discovered server: what was written, where, and what it comes to."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.documents import read_text
from mcpkit.discovery.fields import read_fields, structural_faults
from mcpkit.discovery.provider import Definition, Scope
from mcpkit.discovery.variables import Expander, Input, Inputs, expand_home
from mcpkit.errors import ConfigError
from mcpkit.transports.config import ServerConfig


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A configured server.

    Attributes:
        written: Its fields in mcpkit's spelling, with placeholders unexpanded.
        config: The expanded form. None unless the entry is valid, trusted and not shadowed.
        problem: Why the entry cannot be used as it stands.
        warnings: What was ignored or left unresolved.
        unanswered: The inputs that nobody has supplied; see `resolved`.
        indirect_values: Whether its `env` and header values may be `!command` or a
            variable's name. Discovery leaves those for whoever connects.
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
    _definition: Definition = field(repr=False, compare=False)
    _project: Path = field(repr=False)
    _ignored: Sequence[str] = field(repr=False)
    # Whether `problem` lies in another file than the entry's own.
    _held: bool = field(default=False, repr=False)

    @property
    def transport(self) -> str:
        return str(self.written.get("type", "stdio"))

    def resolved(self, inputs: Inputs | None = None) -> Entry:
        """The entry expanded afresh. An untrusted one is only checked for unset variables."""
        if self.problem:
            return self
        active = self.trusted and self.enabled
        expander = Expander(self._definition, self._project, inputs, active=active)
        fields = expander.expand_entry(self.written)
        notes = [f"{text} is unresolved; {cure}" for text, cure in expander.unresolved.items()]
        if active and (env_file := fields.get("envFile")) and self.transport == "stdio":
            try:
                loaded = _read_env_file(self._project / expand_home(env_file), notes)
                fields["env"] = loaded | fields.get("env", {})
            except (ConfigError, ValueError) as error:
                notes.append(f'"envFile" is ignored: {str(error).rstrip(".")}')
        return replace(
            self,
            config=self._to_config(fields) if self.trusted else None,
            warnings=[*self._ignored, *(notes if self.enabled else ())],
            unanswered=list(expander.unanswered.values()),
        )

    def _to_config(self, fields: dict[str, Any]) -> ServerConfig:
        command, args, cwd = fields.pop("command", None), fields.pop("args", []), None
        if command:
            command, *args = _words(command) + list(args)
        if command or "cwd" in fields:
            cwd = str(self._project / expand_home(fields.pop("cwd", "")))
        timeout, connect_timeout = (fields.pop(key, 0) for key in ("timeout", "connectTimeout"))
        for key in ("type", "enabled", "envFile"):
            fields.pop(key, None)
        return ServerConfig(
            self.name,
            transport=self.transport,
            command=command,
            args=args,
            env=fields.pop("env", {}),
            inherit_env=fields.pop("inheritEnv", True),
            cwd=cwd,
            url=fields.pop("url", None),
            headers=fields.pop("headers", {}),
            enabled=self.enabled,
            timeout=timeout / 1000 or None,
            connect_timeout=connect_timeout / 1000 or None,
            auth=fields.pop("auth", {}),
            oauth=fields.pop("oauth", {}),
            allow_tools=fields.pop("allowTools", None),
            deny_tools=[*fields.pop("denyTools", ()), *self._definition.deny_tools],
            options=fields,
        )


def read_entry(provider: str, definition: Definition, project: Path) -> Entry:
    """Read and validate a definition, without resolving anything."""
    ignored: list[str] = []
    written: dict[str, Any] = {}
    try:
        written = read_fields(definition.fields, definition.dialect, ignored.append)
        faults = structural_faults(written)
    except ConfigError as error:
        faults = [str(error).rstrip(".")]
    except Exception as error:  # From a plugin's `adapt`, say. It must not cost the others.
        faults = [f"it cannot be read ({type(error).__name__})"]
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
        _definition=definition,
        _project=project,
        _ignored=ignored,
    )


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
