"""Changes single values in a config file and leaves every other byte alone."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcpkit.discovery import documents
from mcpkit.errors import ConfigError
from mcpkit.support.files import locked, write_atomically

_GAP = re.compile(r"[\s,:]*")


class Draft:
    """A file's text with changes applied. A value of None removes its key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.text, self.encoding = documents.read_text(path) or ("", "utf-8")
            self.value = documents.parse(path, self.text)
            if not isinstance(self.value, dict):
                raise ConfigError(f"{path} does not hold an object.")
        except ConfigError as error:
            raise ConfigError(f"{error} Repair it first; nothing was written.") from None

    def get(self, *keys: str) -> Any:
        return documents.dig(self.value, keys)

    def set(self, keys: Sequence[str], value: Any) -> None:
        if value is None and self.get(*keys) is None:
            return
        for depth in range(1, len(keys)):
            if not isinstance(self.get(*keys[:depth]), dict | None):
                raise ConfigError(
                    f'"{keys[depth - 1]}" in {self.path} is not an object. '
                    "Repair it first; nothing was written."
                )
        table = expected = dict(self.value)
        for key in keys[:-1]:
            table[key] = dict(table.get(key) or {})
            table = table[key]
        table.pop(keys[-1], None)
        if value is not None:
            table[keys[-1]] = json.loads(json.dumps(value))
        if documents.is_toml(self.path, self.text):
            # Among dotted keys, a table's header would swallow the lines after it.
            attempts = [_set_toml(self.text, keys, value, inline) for inline in (False, True)]
        else:
            attempts = [_set_json(self.text, keys, value)]
        for text in attempts:
            with suppress(ConfigError):
                if _canonical(documents.parse(self.path, text)) == _canonical(expected):
                    self.text, self.value = text, expected
                    return
        raise ConfigError(
            f"{self.path} is laid out in a way that mcpkit cannot change safely. "
            "Edit it by hand; nothing was written."
        )


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


@contextmanager
def editing(path: Path, *, private: bool, dry_run: bool = False) -> Iterator[Draft]:
    """Edit under the file's lock. `private` is for a new file; an old one keeps its mode."""
    with nullcontext() if dry_run else locked(path):
        draft = Draft(path)
        before = draft.text
        yield draft
        if draft.text != before and not dry_run:
            # A lone surrogate, from undecodable arguments, becomes its JSON escape.
            data = draft.text.encode(draft.encoding, "backslashreplace")
            write_atomically(path, data, private=private and not path.exists())


def nested(keys: Sequence[str], value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value


def _set_toml(text: str, keys: Sequence[str], value: Any, inline: bool) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    table: Any = document
    while len(keys) > 1 and keys[0] in table:
        table, keys = table[keys[0]], keys[1:]
    if value is None:
        del table[keys[0]]
    elif inline:
        table[keys[0]] = tomlkit.inline_table().append(keys[0], nested(keys[1:], value))[keys[0]]
    else:
        table[keys[0]] = nested(keys[1:], value)
    changed = tomlkit.dumps(document)
    return re.sub(r"\r?\n", "\r\n", changed) if "\r\n" in text else changed


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object that opens there, and where it closes."""

    def next_token(position: int) -> int:
        gap = _GAP.match(plain, position)
        return gap.end() if gap else position

    decode = json.JSONDecoder().raw_decode
    members = []
    start = next_token(opening + 1)
    while plain[start] != "}":
        key, after_key = decode(plain, start)
        value_start = next_token(after_key)
        _, end = decode(plain, value_start)
        members.append(_Member(key, start, value_start, end))
        start = next_token(end)
    return members, start


def _set_json(text: str, keys: Sequence[str], value: Any) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    bare = documents.without_comments(text)
    if not bare.strip():
        comments = text.rstrip() + newline if text.strip() else ""
        return _set_json(comments + "{}" + newline, keys, value)
    plain = documents.without_trailing_commas(bare)
    indented = re.search(r'^([ \t]+)"', plain, re.MULTILINE)
    step = indented[1] if indented else "  "

    def render(value: Any, depth: int) -> str:
        lines = json.dumps(value, indent=step, ensure_ascii=False)
        return lines.replace("\n", newline + step * depth)

    opening, depth = plain.index("{"), 0
    while True:
        members, closing = _members(plain, opening)
        member = next((m for m in reversed(members) if m.key == keys[depth]), None)
        depth += 1
        if member is None or depth == len(keys) or plain[member.value_start] != "{":
            break
        opening = member.value_start
    if value is None:
        # Again, since a repeated key would otherwise bring an older value to light.
        return _set_json(_cut(text, bare, members, member), keys, None) if member else text
    rendered = render(nested(keys[depth:], value), depth)
    if member:
        return text[: member.value_start] + rendered + text[member.end :]
    end = members[-1].end if members else opening + 1
    has_comma = "," in bare[end:closing]
    return "".join(
        [
            text[:end] + ("," if members and not has_comma else "") + text[end:closing].rstrip(),
            f"{newline}{step * depth}{render(keys[depth - 1], 0)}: {rendered}",
            "," if members and has_comma else "",
            newline + step * (depth - 1) + text[closing:],
        ]
    )


def _cut(text: str, bare: str, members: list[_Member], member: _Member) -> str:
    """Remove a member and one comma. Comments around it stay."""
    before, after = text[: member.start], text[member.end :]
    if comma := re.match(r"\s*,", bare[member.end :]):
        after = after[: comma.end() - 1] + after[comma.end() :]
    elif len(members) > 1:
        at = bare.rindex(",", 0, member.start)
        before = before[:at] + before[at + 1 :]
    rest_of_line = re.match(r"[ \t]*\r?\n", after)
    if rest_of_line and before.rstrip(" \t").endswith("\n"):
        return before.rstrip(" \t") + after[rest_of_line.end() :]
    return before + after
