"""Rewrites an editor's entry as one of mcpkit's that does the same, or says why there is none."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.builtin import OWN
from mcpkit.discovery.documents import dig, map_strings
from mcpkit.discovery.entry import Entry, definition_of, read_entry
from mcpkit.discovery.fields import ENTRY_KEYS, read_fields, rule_lists
from mcpkit.discovery.listing import SECRET_NAME, literal_secrets, masked
from mcpkit.discovery.provider import Definition
from mcpkit.discovery.spelling import HARMLESS_KEYS
from mcpkit.discovery.variables import PLACEHOLDER, TABLES, expand_home, may_be_indirect
from mcpkit.errors import ConfigError
from mcpkit.support.text import quoted

# Keys of an editor's own that decide how a server is reached, confined or approved.
_WEIGHTY = re.compile(r"(?i)approval|auth|sandbox|permi|environment|^target|^remote$|^tcp$")
_EDITOR_VALUES = re.compile(r"workspace\w+|cwd|userHome|pathSeparator|/")
# What a key looks like, whatever it is called: a long run of letters with digits among them.
_OPAQUE = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}", re.ASCII)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


class CannotCarry(ConfigError):
    """Its text is the reason, which follows "because"."""


def carried(entry: Entry, *, into_project: bool) -> dict[str, Any]:
    """The entry for mcpkit's file, with the restrictions that lay outside it written in."""
    source = definition_of(entry)
    _check_movable(entry)
    fields = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in entry.written.items()
        if key == "description" or key not in (*HARMLESS_KEYS, "sandbox", "sandboxEnabled")
    }
    fields = map_strings(fields, lambda text: PLACEHOLDER.sub(lambda m: _ours(m, source), text))
    if fields["enabled"]:
        del fields["enabled"]
    if sandbox := _sandbox(entry):
        fields["sandbox"] = sandbox
    fields = _with_rules(fields, source)
    _check_values(fields, source)
    if into_project and (secret := next(_secrets(fields), None)):
        raise CannotCarry(
            f"{secret} may be a secret, which must not be copied into a project's file; "
            "put it in an environment variable"
        )
    ours = Definition("", fields, source.path, dialect=OWN)
    if problem := read_entry("mcpkit", ours, Path()).problem:
        raise CannotCarry(f"mcpkit could not use it ({problem.rstrip('.')})")
    return fields


def under_overlay(fields: dict[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """One entry for a server and the overlay that already has its name."""
    laid = read_fields(overlay, OWN, lambda _: None)
    del laid["type"]
    if laid["enabled"]:
        del laid["enabled"]
    rules = rule_lists(laid.pop("toolRules", []))
    rules += [["!*", *laid.pop("allowTools")]] if "allowTools" in laid else []
    outside = Definition("", None, Path(), deny_tools=laid.pop("denyTools", ()), tool_rules=rules)
    return _with_rules(fields, outside) | laid


def variables_of(fields: Mapping[str, Any]) -> Iterator[str]:
    """The environment variables that the gateway needs in order to start this entry."""
    yield from fields.get("passEnv", ())
    for found in PLACEHOLDER.finditer(str(list(fields.values()))):
        name, has_default, _ = (found["body"] or "").removeprefix("env:").partition(":-")
        usable = name.isidentifier() and not _EDITOR_VALUES.fullmatch(name)
        if usable and (name in os.environ or not has_default):
            yield name


def _check_movable(entry: Entry) -> None:
    source = definition_of(entry)
    if entry.problem:
        raise CannotCarry(f"mcpkit cannot use it ({entry.problem.rstrip('.')})")
    if source.scope != "user" and not entry.trusted:
        raise CannotCarry("it came with the project and is not approved; run `mcpkit trust` first")
    if source.stays:
        raise CannotCarry(source.stays)
    if entry.enabled != entry.written["enabled"] or not source.enabled:
        raise CannotCarry("a setting outside its entry turns it on or off")
    theirs = [key for key in entry.written if key not in ENTRY_KEYS and _WEIGHTY.search(key)]
    theirs += [key for key in ("headersHelper", "bearer_token") if key in source.fields]
    theirs += ["tools"] if "approval" in str(entry.written.get("tools")) else []
    if theirs:
        raise CannotCarry(f"only its editor knows how to honour {quoted(theirs[0])}")


def _ours(found: re.Match[str], source: Definition) -> str:
    """A placeholder in the form that mcpkit's own files have."""
    form, forms = found.lastgroup or "body", source.dialect.variables
    text = found[form]
    kind, _, rest = text.partition(":")
    if form != "body" and form not in forms:
        return found[0]
    if form == "dollar":  # Any other is a shell's, and is meant for the child.
        return f"${{{text}}}" if text.isupper() or text in os.environ else found[0]
    if kind == "file" and (form == "braces" or "file" in forms):
        path = rest if expand_home(rest) != rest else (source.path.parent / rest).as_posix()
        return f"${{file:{path}}}"
    if kind in ("input", "command", "config", "file") or text.startswith("{"):
        raise CannotCarry(f"only its editor has the value of {found[0]}")
    return f"${{{text}}}"


def _sandbox(entry: Entry) -> dict[str, Any] | None:
    alone = replace(entry, trusted=True, _overlays=()).resolved()
    if not alone.config:
        raise CannotCarry(f"mcpkit cannot use it ({str(alone.problem).rstrip('.')})")
    if not (sandbox := alone.config.sandbox):
        return None
    if dig(entry.written, ["sandbox", "network", "allowedDomains"]) and not sandbox["network"]:
        raise CannotCarry("its sandbox allows some domains, and mcpkit's allows all or none")
    if not shutil.which("bwrap"):
        raise CannotCarry("it has a sandbox, and mcpkit needs bubblewrap to confine it")

    def portable(text: str) -> str:
        """What followed the workspace still does, and what named a fixed folder still does."""
        path, named = Path(text), str(entry.written.get("sandbox", ""))
        fixed = text != str(entry.project) and expand_home(text) in named.replace(
            "~", str(Path.home())
        )
        inside = path.is_relative_to(entry.project) and not fixed
        return path.relative_to(entry.project).as_posix() if inside else text

    return {**sandbox, **{key: list(map(portable, sandbox[key])) for key in ("read", "write")}}


def _with_rules(fields: dict[str, Any], source: Definition) -> dict[str, Any]:
    lists = {
        "denyTools": [*fields.get("denyTools", ()), *source.deny_tools],
        "toolRules": [*rule_lists(fields.get("toolRules", [])), *map(list, source.tool_rules)],
    }
    if "command" in fields:
        lists["envRules"] = [*fields.get("envRules", ()), *source.env_rules]
        if source.dialect.pass_env is not None:
            lists["passEnv"] = [*fields.get("passEnv", ()), *source.dialect.pass_env]
            fields = fields | {"inheritEnv": False}
    return fields | {key: values for key, values in lists.items() if values}


def _check_values(fields: Mapping[str, Any], source: Definition) -> None:
    """In mcpkit's files a value may be a command or a variable's name. Theirs is plain text."""
    for table in () if source.dialect.indirect_values else TABLES:
        for name, value in fields.get(table, {}).items():
            special = isinstance(value, str) and (value.startswith("!") or value in os.environ)
            if special and may_be_indirect(table, name):
                raise CannotCarry(
                    f"mcpkit would take the value of {quoted(name)} for a command or a variable"
                )


def _secrets(fields: Mapping[str, Any]) -> Iterator[str]:
    """Names what may be a secret. In doubt it is one: the server only stays where it is."""
    yield from literal_secrets(fields)
    for table in TABLES:
        for name, value in fields.get(table, {}).items():
            text = PLACEHOLDER.sub("", str(value))
            header = table == "headers" and name.lower() not in _PLAIN_HEADERS and text == value
            if header or masked(value, name) != value or _OPAQUE.search(text):
                yield name
    words = [*str(fields.get("command", "")).split(), *fields.get("args", ())]
    for previous, word in zip(["", *words], words, strict=False):
        pair = re.match(r"([\w-]+)(?:=|: ?)(.+)", word)
        name, value = (pair[1], pair[2]) if pair else (previous * previous.startswith("-"), word)
        named = SECRET_NAME.search(name) and masked(value, name) != value
        opaque = not {"/", "\\"} & {*word} and _OPAQUE.search(PLACEHOLDER.sub("", word))
        if named or opaque or ("://" in word and masked(word, "url") != word):
            yield "an argument"
    address = PLACEHOLDER.sub("", fields.get("url", "")).partition("://")[2]
    if _OPAQUE.search(address.partition("/")[2]):
        yield "part of its URL"
    defaults = (m["body"] or "" for m in PLACEHOLDER.finditer(str(list(fields.values()))))
    for name, _, default in (text.partition(":-") for text in defaults):
        if masked(default, name) != default:
            yield f"the default of {name}"
