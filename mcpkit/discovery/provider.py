"""What a discovery plugin declares: which files a tool keeps, and how it reads them."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mcpkit.discovery import documents
from mcpkit.errors import ConfigError
from mcpkit.support.text import printable

Scope: TypeAlias = Literal["project", "user"]
Keys: TypeAlias = tuple[str, ...]

_USUAL_KEYS: tuple[Keys, ...] = (
    ("mcpServers",),
    ("servers",),
    ("mcp_servers",),
    ("mcp-servers",),
    ("context_servers",),
    ("mcp.servers",),
    ("mcp", "servers"),
    ("mcp", "mcpServers"),
    ("mcp",),
)
_CONNECTING = ("command", "url", "serverUrl", "httpUrl", "transport")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Where a tool's format differs from the others. Every known spelling of a field is read.

    Args:
        keys: Where the servers are, each as a path of keys. New ones go under the first.
        lenient: Also look under other tools' keys, in arrays and in a file with no wrapper.
        timeout_unit: The unit of an entry's `timeout`.
        min_timeout: A smaller `timeout` is ignored, with a warning.
        bare_url: The transport of a `url` that has no type.
        variables: Forms to expand beside `${V}`, `${V:-default}` and `${env:V}`.
        indirect_values: `env` and header values may be `!command` or a variable's name.
        partial_entries: An entry with no command or URL amends the weaker one of its name.
        adapt: Rewrites an entry before it is read. It may raise `ConfigError` to refuse it.
        render: Turns `command`, `args` and `env` into an entry, for `mcpkit install`.
    """

    keys: Sequence[Keys] = (("mcpServers",),)
    lenient: bool = False
    timeout_unit: Literal["ms", "s"] = "ms"
    min_timeout: float = 0
    bare_url: str = "http"
    variables: Collection[Literal["editor", "input", "file", "dollar", "braces"]] = ()
    indirect_values: bool = False
    partial_entries: bool = False
    adapt: Callable[[dict[str, Any]], dict[str, Any]] = dict
    render: Callable[[dict[str, Any]], dict[str, Any]] = dict


@dataclass(frozen=True)
class ConfigFile:
    """A place where servers may be defined.

    Args:
        path: Relative for a project's file. A user's file is absolute, or starts with `~`,
            `{app}` (the system's folder for application settings) or `{config}` (`~/.config`).
        dialect: For a file that differs from the provider's others.
        install: The name under which `mcpkit install --into` writes to this file.
        scope: Overrides what `path` implies.
    """

    path: str | Path
    dialect: Dialect | None = None
    _: KW_ONLY
    install: str | None = None
    scope: Scope | None = None

    def __post_init__(self) -> None:
        if self.scope is None:
            own = str(self.path).startswith(("~", "{app}", "{config}")) or Path(self.path).anchor
            object.__setattr__(self, "scope", "user" if own else "project")


@dataclass(frozen=True)
class Definition:
    """One entry as its source holds it. `enabled` and `deny_tools` come from outside it."""

    name: str
    fields: Any = field(repr=False)
    path: Path
    scope: Scope = "project"
    _: KW_ONLY
    dialect: Dialect = field(default=Dialect(), repr=False)
    inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    enabled: bool = True
    deny_tools: Sequence[str] = ()


class Scan:
    """One run of discovery. Each file is parsed once, and a broken one becomes a warning."""

    def __init__(self, project: str | os.PathLike[str] | None = None) -> None:
        try:
            self.project = Path(project or ".").expanduser().resolve()
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"Cannot find the project folder: {error}.") from error
        self._warnings: dict[str, None] = {}
        self._documents: dict[Path, Any] = {}
        # The text of each broken file; None if not even that can be read.
        self._broken: dict[Path, str | None] = {}
        # What the provider now at work has asked for and could not be given, in the same form.
        self._missed: dict[Path, str | None] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def warn(self, text: str) -> None:
        self._warnings[printable(text).replace("\n", "\\n")] = None

    def locate(self, path: str | Path) -> Path:
        """The absolute form of a `ConfigFile`'s path."""
        home = Path.home()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        app = {
            "darwin": home / "Library/Application Support",
            "win32": Path(os.environ.get("APPDATA") or home / "AppData/Roaming"),
        }.get(sys.platform, config)
        first, _, rest = str(path).partition("/")
        root = {"~": home, "{app}": app, "{config}": config}.get(first)
        return root / rest if root else self.project / path

    def folders(self) -> list[Path]:
        """The project folder, then its parents up to the root of its git repository, if any."""
        chain = [self.project, *self.project.parents]
        top = next((n for n, folder in enumerate(chain) if os.path.lexists(folder / ".git")), 0)
        return chain[: top + 1]

    def read(self, path: str | Path, *keys: str) -> Any:
        """A JSON or TOML file's value under `keys`. None if it is missing or broken."""
        path = self.locate(path)
        if path not in self._documents:
            self._documents[path] = found = None
            try:
                if found := documents.read_text(path):
                    self._documents[path] = documents.parse(path, found[0], self.warn)
            except ConfigError as error:
                self.warn(str(error))
                if os.path.isfile(path):  # noqa: PTH113
                    self._broken[path] = found[0] if found else None
        if path in self._broken:
            self._missed[path] = self._broken[path]
        return documents.dig(self._documents[path], keys)

    def names(self, path: str | Path, *keys: str) -> list[str]:
        """The strings of a list in a file."""
        value = self.read(path, *keys)
        values = value if isinstance(value, list) else [value]
        odd = [name for name in values if not isinstance(name, str | None)]
        if isinstance(value, str) and "," in value:
            odd = values
        if odd:
            where = self.locate(path)
            self.warn(f'{where}: "{keys[-1]}" is not a list of names, such as ["a", "b"].')
            self._miss(where, odd)
        return [name for name in values if isinstance(name, str)]

    def _miss(self, path: Path, value: Any) -> None:
        """Note a part of a file that was not understood."""
        self._missed[path] = f"{self._missed.get(path, '')} {json.dumps(value, default=str)}"


class Provider:
    """A source of configured servers. Of two with one name, the higher `priority` wins.

    List `files` strongest first. Subclass it for files that move, or a source that is no file.
    """

    capability = "servers"

    def __init__(
        self,
        name: str,
        priority: int,
        files: Iterable[ConfigFile | str] = (),
        dialect: Dialect | None = None,
    ) -> None:
        self.name = name
        self.priority = priority
        self.dialect = dialect or Dialect()
        self._files = [ConfigFile(file) if isinstance(file, str) else file for file in files]

    def files(self, scan: Scan) -> Iterable[ConfigFile]:
        return self._files

    def load(self, scan: Scan) -> Iterable[Definition]:
        """Every definition, strongest first. It must not run or contact anything."""
        return _completed(
            [
                definition
                for file in self.files(scan)
                for definition in _definitions(
                    scan,
                    scan.locate(file.path),
                    file.scope or "project",
                    file.dialect or self.dialect,
                )
            ]
        )

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        """Names that the user has turned on or off, whichever provider defines them."""
        return {}


def _definitions(scan: Scan, path: Path, scope: Scope, dialect: Dialect) -> Iterator[Definition]:
    document = scan.read(path)
    if document is None:
        return
    places = dict.fromkeys([*dialect.keys, *(_USUAL_KEYS if dialect.lenient else ())])
    found = False
    for keys in places:
        table = documents.dig(document, keys)
        if isinstance(table, dict) and any(place[:-1] == keys for place in places):
            # "mcp" holds either the servers, or "servers" and the settings beside it.
            table = {n: e for n, e in table.items() if not _is_setting(n, e, dialect)} or None
        elif keys[:-1] in places and _is_entry(table):
            continue  # A server that is itself called "servers".
        if table is not None:
            found = True
            listed = documents.dig(document, (*keys[:-1], keys[-1].replace("servers", "inputs")))
            listed = listed if listed is not table else None
            inputs = inputs_by_id(document.get("inputs")) | inputs_by_id(listed)
            for name, entry in _entries(scan, path, keys[-1], table):
                yield Definition(name, entry, path, scope, dialect=dialect, inputs=inputs)
    if found:
        return
    if dialect.lenient and (table := bare_table(document)):
        inputs = inputs_by_id(documents.dig(document, ["inputs"]))
        for name, entry in _entries(scan, path, "servers", table):
            yield Definition(name, entry, path, scope, dialect=dialect, inputs=inputs)
    elif not isinstance(document, dict):
        scan.warn(f"{path} does not hold an object, and is ignored.")
    elif len(dialect.keys[0]) == 1:  # Otherwise the servers are one section of a larger file.
        for keys in (*_USUAL_KEYS, ()):
            if _is_all_servers(documents.dig(document, keys)):
                where = f'under "{".".join(keys)}"' if keys else "at the top level"
                scan.warn(
                    f"{path}: its tool ignores servers {where}, and so does "
                    f'mcpkit. Move them to "{".".join(dialect.keys[0])}".'
                )


def _completed(definitions: list[Definition]) -> list[Definition]:
    """Fill in partial entries. One that changes nothing is dropped."""
    weaker: dict[str, Definition] = {}
    completed = []
    for one in reversed(definitions):
        base = weaker.get(one.name)
        partial = isinstance(one.fields, dict) and one.fields.keys().isdisjoint(_CONNECTING)
        if one.dialect.partial_entries and partial and base and isinstance(base.fields, dict):
            usual = {"enabled": True} | base.fields
            if _amended(usual, one.fields) == usual:
                continue
            # Whatever a project had a hand in stays the project's, and needs approval.
            owner = base if one.scope == "user" and base.scope != "user" else one
            one = replace(owner, fields=_amended(_anchored(base), one.fields))
        weaker[one.name] = one
        completed.append(one)
    return completed[::-1]


def _amended(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    amended = fields | changes
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(fields.get(key), dict):
            amended[key] = fields[key] | value
    return amended


def _anchored(definition: Definition) -> Any:
    """Its fields, with each `{file:path}` still meaning the file beside its own."""
    start = f"{{file:{definition.path.parent}/"
    return documents.map_strings(
        definition.fields, lambda text: re.sub(r"\{file:(?![/~]|\w:)", lambda _: start, text)
    )


def _is_entry(value: Any) -> bool:
    marks = (*_CONNECTING, "type", "enabled", "disabled")
    return isinstance(value, dict) and any(
        isinstance(value.get(k), str | list | bool) for k in marks
    )


def _is_setting(name: str, value: Any, dialect: Dialect) -> bool:
    unlikely = dialect.lenient or name in ("servers", "timeout") or not isinstance(value, dict)
    return unlikely and not _is_entry(value)


def _is_comment(name: str, value: Any) -> bool:
    return name.startswith(("$", "//", "_", "#")) and not isinstance(value, dict)


def bare_table(document: Any) -> Any:
    """The servers of a file with no wrapper, less a `description` and the like; or None."""
    if isinstance(document, dict) and not isinstance(document.get("name"), str):
        document = {name: entry for name, entry in document.items() if isinstance(entry, dict)}
    return document if _is_all_servers(document) else None


def _is_all_servers(value: Any) -> bool:
    """Whether this is nothing but servers, unlike a manifest that happens to name a command."""
    if isinstance(value, dict):
        value = [entry for name, entry in value.items() if not _is_comment(name, entry)]
    return (
        isinstance(value, list)
        and all(isinstance(entry, dict) for entry in value)
        and any(key in entry for entry in value for key in _CONNECTING)
    )


def inputs_by_id(inputs: Any) -> dict[str, Any]:
    listed = inputs if isinstance(inputs, list) else ()
    return {str(one["id"]): one for one in listed if isinstance(one, dict) and "id" in one}


def _entries(scan: Scan, path: Path, key: str, table: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(table, dict):
        yield from (pair for pair in table.items() if not _is_comment(*pair))
    elif isinstance(table, list):
        for number, entry in enumerate(table, 1):
            name = documents.dig(entry, ["name"]) or documents.dig(entry, ["id"])
            if isinstance(name, str):
                yield name, entry
            else:
                scan.warn(f'{path}: item {number} of "{key}" has no "name", and is ignored.')
    else:
        scan.warn(f'{path}: "{key}" is not an object, and is ignored.')
