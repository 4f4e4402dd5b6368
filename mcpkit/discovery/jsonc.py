"""Changes a value in JSON with comments, and leaves every other byte alone."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcpkit.discovery.documents import nested, without_comments, without_trailing_commas

_GAP = re.compile(r"[\s,:]*")
_ABSENT: Any = object()


class _Member(NamedTuple):
    """An object's member, or an array's item with its index as the key."""

    key: str | int
    start: int
    value_start: int
    end: int


def set_value(text: str, keys: Sequence[str], old: Any, new: Any) -> str:
    """The text with `old` replaced by `new`, or removed if that is None."""
    return _change(text, keys, old, _ABSENT if new is None else new)


def _change(text: str, keys: Sequence[Any], old: Any, new: Any) -> str:
    """Go member by member, so that the comments among them stay."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            text = _change(text, [*keys, key], old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        kept = 0
        for item in old:
            if kept < len(new) and _same(item, new[kept]):
                kept += 1
            else:
                text = _put(text, [*keys, kept], _ABSENT)
        for index in range(kept, len(new)):
            text = _put(text, [*keys, index], new[index])
    elif not _same(old, new):
        text = _put(text, keys, new)
    return text


def _same(one: Any, other: Any) -> bool:
    # Python takes true for 1.
    return bool(one == other) and repr(one) == repr(other)


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object or array that opens there, and where it closes."""

    def next_token(position: int) -> int:
        gap = _GAP.match(plain, position)
        return gap.end() if gap else position

    decode = json.JSONDecoder().raw_decode
    members: list[_Member] = []
    start = next_token(opening + 1)
    while plain[start] not in "]}":
        key, after_key = decode(plain, start) if plain[opening] == "{" else (len(members), start)
        value_start = next_token(after_key)
        _, end = decode(plain, value_start)
        members.append(_Member(key, start, value_start, end))
        start = next_token(end)
    return members, start


def _put(text: str, keys: Sequence[Any], value: Any) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    bare = without_comments(text)
    if not bare.strip():
        comments = text.rstrip() + newline if text.strip() else ""
        return _put(comments + "{}" + newline, keys, value)
    plain = without_trailing_commas(bare)
    indented = re.match(r'\s*\{\s*\n([ \t]++)"', plain)
    step = indented[1] if indented else "  "

    def render(value: Any, depth: int) -> str:
        lines = json.dumps(value, indent=step, ensure_ascii=False)
        return lines.replace("\n", newline + step * depth)

    opening, depth = plain.index("{"), 0
    while True:
        members, closing = _members(plain, opening)
        member = next((m for m in reversed(members) if m.key == keys[depth]), None)
        depth += 1
        if member is None or depth == len(keys) or plain[member.value_start] not in "[{":
            break
        opening = member.value_start
    in_array = plain[opening] == "["
    if value is _ABSENT:
        if member is None:
            return text
        text = _cut(text, bare, members, member)
        # Again, since a repeated key would otherwise bring an older value to light.
        return text if in_array else _put(text, keys, value)
    rendered = render(nested(keys[depth:], value), depth)
    if member:
        return text[: member.value_start] + rendered + text[member.end :]
    end = members[-1].end if members else opening + 1
    has_comma = "," in bare[end:closing]
    label = "" if in_array else f"{render(keys[depth - 1], 0)}: "
    return "".join(
        [
            text[:end] + ("," if members and not has_comma else "") + text[end:closing].rstrip(),
            f"{newline}{step * depth}{label}{rendered}",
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
