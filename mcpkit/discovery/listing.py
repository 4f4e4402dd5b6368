"""Entries as people and scripts see them. Nothing here is expanded."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcpkit.discovery.entry import Entry, definition_of, overlays_of
from mcpkit.discovery.overlays import needs_approval
from mcpkit.discovery.servers import Discovery
from mcpkit.discovery.variables import PLACEHOLDER, TABLES, may_be_indirect, named_inputs
from mcpkit.support.text import for_system, shorten

HEADINGS = ("NAME", "STATE", "TRANSPORT", "TARGET", "PROVIDER", "SCOPE", "FILE")
HIDDEN = "***"
# What a setting such as USE_AUTH holds. Whatever its name suggests, this is no secret.
SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off", "1", "0", "none", "null")

SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|api.?key|credential(?!id)|cookie|authorization"
    r"|(?<![a-z])(key|pass|pwd|pat|auth|dsn)(?![a-z])"
)
# Such as TOKEN_URL, AUTH_TYPE and MAX_TOKENS.
_SETTING_NAME = re.compile(r"(?i)(ur[il]|type|mode|method|limit|tokenfile)$|max\w{0,20}.?tokens$")
_VARIABLE_NAME = re.compile(r"[A-Z]+(_[A-Z\d]+)+")
_USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
# In a review, what could end a host name or drive a shell stays in sight.
_HARMLESS_USERINFO = re.compile(r"(?<=://)[^/\s?#\\;|&`$()<>'\"]+(?=@)")
_QUERY_VALUE = re.compile(r"(?<==)[^&#\s]+")


def listing_json(found: Discovery) -> dict[str, Any]:
    """What `mcpkit list --json` prints."""

    def row(entry: Entry) -> dict[str, Any]:
        return {
            "name": entry.name,
            "transport": entry.transport,
            "command": entry.written.get("command"),
            "args": entry.written.get("args", []),
            "url": entry.written.get("url"),
            "enabled": entry.enabled,
            "trusted": entry.trusted,
            "provider": entry.provider,
            "scope": entry.scope,
            "path": str(entry.path),
        }

    return {
        "servers": [row(entry) for entry in found.servers],
        "shadowed": [row(entry) for entry in found.shadowed],
        "warnings": list(found.warnings),
    }


def listing_rows(found: Discovery) -> list[list[str]]:
    """Rows under `HEADINGS`. Each shadowed entry follows the one that took its name."""
    losers: dict[str, list[Entry]] = {}
    for entry in found.shadowed:
        losers.setdefault(entry.name, []).append(entry)

    def row(entry: Entry, state: str) -> list[str]:
        place = _short_path(entry.path, found.project)
        return [
            entry.name,
            state,
            entry.transport,
            _target(entry),
            entry.provider,
            entry.scope,
            place,
        ]

    rows = []
    for entry in (*found.servers, *found.invalid):
        state = "enabled" if entry.trusted else "untrusted"
        rows.append(
            row(entry, "invalid" if entry.problem else state if entry.enabled else "disabled")
        )
        rows += [row(loser, "shadowed") for loser in losers.get(entry.name, ())]
    return rows


def review(entry: Entry, found: Discovery) -> str:
    """All that approving an entry allows. Only literal secrets are left out."""
    lines = [f"{_show(entry.name)} from {entry.path}"]
    leading = {k: None for k in ("type", "command", "args", "url") if k in entry.written}
    for key, value in {**leading, **entry.written}.items():
        if key in TABLES:
            for name, item in entry.written[key].items():
                lines.append(f"  {key} {_show(name)}: {_reviewed(entry, key, name, item)}")
        elif key != "enabled" or not entry.enabled:
            shown = entry.enabled if key == "enabled" else masked(value, key)
            lines.append(f"  {_show(key)}: {_show(shown)}")
    for overlay in filter(needs_approval, overlays_of(entry)):
        lines.append(f"  {overlay.path} lays over it: {_show(masked(overlay.fields))}")
    for name, declared in named_inputs(definition_of(entry)).items():
        lines.append(f"  input {_show(name)}: {_show(declared)}")
    for other in found.shadowed:
        if other.name == entry.name and other.scope == "user":
            lines.append(f"  It takes the place of your own server of that name in {other.path}.")
    return "\n".join(lines)


def _reviewed(entry: Entry, key: str, name: str, value: Any) -> str:
    if (key, name) == ("auth", "credentialId"):
        return f"{_show(value)}, so it receives the token that you have stored under that id"
    if may_be_indirect(key, name) and entry.indirect_values and isinstance(value, str):
        if value.startswith("!"):
            return f"the output of the shell command {_show(value[1:])}"
        if value.isidentifier() and (
            for_system(value) in os.environ or _VARIABLE_NAME.fullmatch(value)
        ):
            return f"the value of your environment variable {_show(value)}, if it is set"
    shown = masked(value, "secret" if key == "headers" else name)
    if shown == HIDDEN != value:
        # A path may name a program, and is no secret.
        if re.match(r"(\.\.?|~)[/\\]", value):
            return _show(value)
        return f"{HIDDEN} ({len(value)} characters that may be a secret; the file has them)"
    return _show(shown)


def _show(value: Any) -> str:
    """On one line and with nothing invisible, so that no value can pass for another."""
    if isinstance(value, str) and value.isprintable() and value == value.strip() != "":
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value, default=str)


def masked(value: Any, name: str = "") -> Any:
    """A copy without the literal values that their names, or places in a URL, mark as secret."""
    if isinstance(value, Mapping):
        return {key: masked(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    if not isinstance(value, str):
        return value
    if SECRET_NAME.search(name) and not _SETTING_NAME.search(name):
        return _hide(value)
    value = _HARMLESS_USERINFO.sub(lambda found: _hide(found[0]), value)
    address, mark, query = value.partition("?")
    if name == "url":
        query = _QUERY_VALUE.sub(lambda found: _hide(found[0]), query)
    return address + mark + query


def _hide(text: str) -> str:
    """Keep a switch, and what could be more than a secret: a placeholder, or a command."""
    names = [found["dollar"] for found in PLACEHOLDER.finditer(text)]
    refers = any(name is None or name.isupper() or for_system(name) in os.environ for name in names)
    kept = not text or refers or text.startswith("!") or text.lower() in SWITCH_WORDS
    return text if kept else HIDDEN


def _without_login(text: str) -> str:
    text = _USERINFO.sub(lambda found: _hide(found[0]), text)
    return str(masked(text, "url")) if "://" in text else text


def literal_secrets(entry: Mapping[str, Any]) -> list[str]:
    """The names of the values that look like secrets written out."""
    tables: list[Any] = [entry.get(key) for key in ("env", "headers")]
    values = [pair for table in tables if isinstance(table, Mapping) for pair in table.items()]
    names = [name for name, value in values if masked(value, name) != value]
    url = str(entry.get("url", ""))
    query = (pair.partition("=") for pair in url.partition("?")[2].split("&"))
    if masked(url) != url or any(masked(value, name) != value for name, _, value in query):
        names.append("Part of the URL")
    return names


def _target(entry: Entry) -> str:
    if url := entry.written.get("url"):
        return shorten(_without_login(url), 100)
    words = [entry.written.get("command", "")]
    args = entry.written.get("args", [])
    for previous, word in zip(["", *args], args, strict=False):
        if previous.startswith("-") and "=" not in previous and SECRET_NAME.search(previous):
            word = _hide(word)
        elif (pair := re.match(r"([\w-]+)(=|: )(.+)", word)) and SECRET_NAME.search(pair[1]):
            word = pair[1] + pair[2] + _hide(pair[3])
        word = _without_login(word)
        words.append(shlex.quote(word) if " " in word else word)
    return shorten(" ".join(words), 100)


def _short_path(path: Path, project: Path) -> str:
    text = str(path)
    for folder, label in ((project, ""), (Path.home(), f"~{os.sep}")):
        if text.startswith(prefix := f"{folder}{os.sep}"):
            return label + text.removeprefix(prefix)
    return text
