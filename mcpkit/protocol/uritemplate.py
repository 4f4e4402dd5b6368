"""RFC 6570 templates, read backwards: from a URI to its variables, in linear time."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import NamedTuple
from urllib.parse import unquote

from pydantic_core import from_json

MAX_URI_LENGTH = 8192

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_VARIABLE = re.compile(r"([A-Za-z_]\w*)(?:(\*)|:([1-9]\d{0,3}))?", re.ASCII)
# For each operator: what comes before its first value, and between values.
_SYNTAX = {
    "": ("", ","),
    "+": ("", ","),
    "#": ("#", ","),
    ".": (".", "."),
    "/": ("/", "/"),
    ";": (";", ";"),
}


class _Part(NamedTuple):
    """Literal text, then a value unless `name` is empty. The value ends at any of `stops`."""

    text: str
    name: str = ""
    stops: str = ""
    optional: bool = False
    separator: str = ","


class UriTemplate:
    """A parsed template. Raises ValueError for one that is malformed or cannot be matched."""

    def __init__(self, text: str) -> None:
        self.variables: list[str] = []
        self._parts: list[_Part] = []
        self._query: list[str] = []
        self._max_lengths: dict[str, int] = {}
        pieces = _EXPRESSION.split(text)
        self.literal_length = sum(map(len, pieces[::3]))
        for index in range(0, len(pieces), 3):
            self._add_literal(pieces[index])
            if index + 1 < len(pieces):
                self._add_expression(pieces[index + 1], pieces[index + 2])

    def _add_literal(self, text: str) -> None:
        if "{" in text or "}" in text:
            raise ValueError("its braces do not pair up")
        if text:
            self._parts.append(_Part(text))

    def _add_expression(self, operator: str, body: str) -> None:
        specs = body.split(",")
        for position, spec in enumerate(specs):
            if not (found := _VARIABLE.fullmatch(spec)):
                raise ValueError(f"{spec!r} is not a variable name")
            name, exploded, max_length = found.groups()
            if name in self.variables:
                raise ValueError(f"it uses {name!r} twice")
            self.variables.append(name)
            if max_length:
                self._max_lengths[name] = int(max_length)
            if operator in ("?", "&"):
                self._query.append(name)
                continue
            first, between = _SYNTAX[operator]
            lead = between if position else first
            stops = "" if operator == "#" else "?#" if operator == "+" else "/?#"
            if exploded:
                stops = stops.replace(between, "")
            elif len(specs) > 1 or operator == ";":
                stops += between
            if operator == ";":
                lead = between = f";{name}="
            elif not lead and self._parts and self._parts[-1].name:
                raise ValueError(f"nothing separates {name!r} from the variable before it")
            self._parts.append(_Part(lead, name, stops, bool(lead), between if exploded else ","))

    def match(self, uri: str, lists: Container[str] = ()) -> dict[str, str | list[str]] | None:
        """The variables in `uri`, each decoded once, or None. Those in `lists` are split first.

        Raises UnicodeDecodeError if an escape is not UTF-8.
        """
        if len(uri) > MAX_URI_LENGTH:
            return None
        uri, raw = self._take_query(uri) if self._query else (uri, {})
        if not self._match_parts(uri, raw):
            return None
        separators = {part.name: part.separator for part in self._parts}
        values: dict[str, str | list[str]] = {}
        for name, text in raw.items():
            values[name] = whole = unquote(text, errors="strict")
            if len(whole) > self._max_lengths.get(name, len(whole)):
                return None
            if name in lists and not is_json_array(whole):
                items = text.split(separators.get(name, ",")) if text else []
                values[name] = [unquote(item, errors="strict") for item in items]
        return values

    def _take_query(self, uri: str) -> tuple[str, dict[str, str]]:
        """Remove the query's variables, which may come in any order, from `uri`."""
        before, hash_mark, fragment = uri.partition("#")
        path, _, query = before.partition("?")
        found: dict[str, list[str]] = {}
        others = []
        for pair in filter(None, query.split("&")):
            name, _, value = pair.partition("=")
            if name in self._query:
                found.setdefault(name, []).append(value)
            else:
                others.append(pair)
        rest = "?" + "&".join(others) if others else ""
        return path + rest + hash_mark + fragment, {k: ",".join(v) for k, v in found.items()}

    def _match_parts(self, uri: str, raw: dict[str, str]) -> bool:
        parts = self._parts
        if parts and not parts[0].optional and not uri.startswith(parts[0].text):
            return False
        # starts[i] holds the positions from which parts[i:] can match the rest of the URI.
        starts = [{len(uri)}]
        for part in reversed(parts):
            starts.insert(0, _starts(part, uri, starts[0]))
        if 0 not in starts[0]:
            return False
        position = 0
        for index, part in enumerate(parts):
            begin = position + len(part.text)
            if not part.name:
                position = begin
                continue
            stops = (uri.find(stop, begin) for stop in part.stops)
            limit = min((stop for stop in stops if stop >= 0), default=len(uri))
            ends = [end for end in starts[index + 1] if begin < end <= limit]
            if ends and uri.startswith(part.text, position):
                # Greedy, but an optional part that is there gets its share: {name}{.extension}.
                following = parts[index + 1].text if index + 1 < len(parts) else ""
                position = max(ends, key=lambda end: (uri.startswith(following, end), end))
                raw[part.name] = uri[begin:position]
        return True


def is_json_array(text: str) -> bool:
    """Whether a list is written as JSON; `[draft],final` is two plain items."""
    try:
        return text.lstrip().startswith("[") and isinstance(from_json(text), list)
    except ValueError:
        return False


def _starts(part: _Part, uri: str, ends: set[int]) -> set[int]:
    begins = ends
    if part.name:
        begins, reachable = set(), False
        for position in range(len(uri) - 1, -1, -1):
            reachable = uri[position] not in part.stops and (reachable or position + 1 in ends)
            if reachable:
                begins.add(position)
    size = len(part.text)
    found = {at - size for at in begins if at >= size and uri.startswith(part.text, at - size)}
    return found | ends if part.optional else found
