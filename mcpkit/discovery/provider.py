"""What a discovery plugin declares: which files a tool keeps, and how it reads them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mcpkit.discovery import documents
from mcpkit.discovery.scan import Scan

Scope: TypeAlias = Literal["project", "user"]
Keys: TypeAlias = tuple[str, ...]

USUAL_KEYS: tuple[Keys, ...] = (
    ("mcpServers",),
    ("servers",),
    ("mcp_servers",),
    ("mcp-servers",),
    ("context_servers",),
    ("mcp.servers",),
    ("amp.mcpServers",),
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
        pass_env: If given, a child inherits only these variables and the basic ones.
        values: Gives the tool's own value for the text inside `${...}`, or None. It is asked
            only for a trusted entry, and may raise `LookupError` with the cure.
        named: An entry that mcpkit writes also holds its name, under "name".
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
    pass_env: Collection[str] | None = None
    values: Callable[[str], str | None] | None = None
    named: bool = False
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
        upward: Look for a project's file in the parent folders too, up to the git root.
        tool: The name under which `mcpkit adopt` moves servers out of it; by default `install`.
    """

    path: str | Path
    dialect: Dialect | None = None
    _: KW_ONLY
    install: str | None = None
    scope: Scope | None = None
    upward: bool = False
    tool: str | None = None

    def __post_init__(self) -> None:
        if self.scope is None:
            own = str(self.path).startswith(("~", "{app}", "{config}")) or Path(self.path).anchor
            object.__setattr__(self, "scope", "user" if own else "project")


@dataclass(frozen=True)
class Definition:
    """One entry as its source holds it.

    Args:
        name: The server's name.
        fields: The entry as it was parsed, with its placeholders unexpanded.
        path: The file that holds it.
        scope: `"project"`, which needs the user's approval, or `"user"`.
        dialect: How its format differs from the usual one.
        inputs: The declarations of `${input:id}`, by id.
        enabled: False if something outside the entry turns it off.
        deny_tools: Globs of the tools that something outside the entry denies.
        tool_rules: Lists of globs from outside the entry; see `ServerConfig.tool_rules`.
        env_rules: Globs on the variables that it inherits; see `ServerConfig.env_rules`.
        stays: Why `mcpkit adopt` has to leave it with its tool, if it does.
        folder: The parent folder in which a project's file was found. Its servers start there.
    """

    name: str
    fields: Any = field(repr=False)
    path: Path
    scope: Scope = "project"
    _: KW_ONLY
    dialect: Dialect = field(default=Dialect(), repr=False)
    inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    enabled: bool = True
    deny_tools: Sequence[str] = ()
    tool_rules: Sequence[Sequence[str]] = ()
    env_rules: Sequence[str] = ()
    stays: str = ""
    folder: Path | None = None


class Provider:
    """A source of configured servers, such as one editor's files.

    Subclass it for files that move, or for a source that is no file.

    Args:
        name: What `mcpkit list` calls it.
        priority: Of two entries with one name, that of the higher provider wins.
        files: The places to read, strongest first.
        dialect: How their format differs from the usual one.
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
        """The places to read, strongest first.

        Args:
            scan: The search in progress, which has the project's folder and reads files.
        """
        return self._files

    def load(self, scan: Scan) -> Iterable[Definition]:
        """Every definition, strongest first. It must not run or contact anything.

        Args:
            scan: The search in progress, which has the project's folder and reads files.
        """
        return _completed(
            [
                replace(definition, folder=folder)
                for file, path, folder in places(self.files(scan), scan)
                for definition in _definitions(
                    scan, path, file.scope or "project", file.dialect or self.dialect
                )
            ]
        )

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        """Names that the user has turned on or off, whichever provider defines them.

        Args:
            scan: The search in progress, which has the project's folder and reads files.
        """
        return {}


def places(
    files: Iterable[ConfigFile], scan: Scan
) -> Iterator[tuple[ConfigFile, Path, Path | None]]:
    """Each file's path, and the parent folder that it lies in if any. The nearest comes first."""
    for upward, group in groupby(files, lambda file: file.upward and file.scope == "project"):
        run = list(group)
        yield from ((file, scan.locate(file.path), None) for file in run)
        for folder in scan.folders()[1:] if upward else ():
            yield from ((file, folder / file.path, folder) for file in run)


def _definitions(scan: Scan, path: Path, scope: Scope, dialect: Dialect) -> Iterator[Definition]:
    document = scan.read(path)
    if document is None:
        return
    tables = dict.fromkeys([*dialect.keys, *(USUAL_KEYS if dialect.lenient else ())])
    found = False
    for keys in tables:
        table = documents.dig(document, keys)
        if isinstance(table, dict) and any(place[:-1] == keys for place in tables):
            # "mcp" holds either the servers, or "servers" and the settings beside it.
            table = {n: e for n, e in table.items() if not _is_setting(n, e, dialect)} or None
        elif keys[:-1] in tables and _is_entry(table):
            continue  # A server that is itself called "servers".
        if table is not None:
            found = True
            listed = documents.dig(document, (*keys[:-1], keys[-1].replace("servers", "inputs")))
            listed = listed if listed is not table else None
            inputs = inputs_by_id(document.get("inputs")) | inputs_by_id(listed)
            for name, entry in _entries(scan, path, keys[-1], table):
                if documents.dig(entry, ["sandboxEnabled"]) and "sandbox" in document:
                    entry = {"sandbox": document["sandbox"]} | entry  # VS Code's, for the file.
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
        for keys in (*USUAL_KEYS, ()):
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


def item_name(entry: Any) -> str | None:
    """The name of an entry in a list."""
    name = next(filter(None, (documents.dig(entry, [key]) for key in ("name", "id", "uses"))), None)
    return name if isinstance(name, str) else None


def _entries(scan: Scan, path: Path, key: str, table: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(table, dict):
        yield from (pair for pair in table.items() if not _is_comment(*pair))
    elif isinstance(table, list):
        for number, entry in enumerate(table, 1):
            if name := item_name(entry):
                yield name, entry
            else:
                scan.warn(f'{path}: item {number} of "{key}" has no "name", and is ignored.')
    else:
        scan.warn(f'{path}: "{key}" is not an object, and is ignored.')
