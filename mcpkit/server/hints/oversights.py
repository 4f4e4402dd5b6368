"""Finds what pydantic would let by: a key that a class drops unread, and a boolean for a number.

pydantic's `extra="forbid"` cannot do the first. It also judges what validators and defaults
supply, refuses some keys that the schema publishes, and changes which member of a union wins.

All the values at one place of the schema are looked at together, a column at a time, which leaves
the work for each row of a long list to the interpreter's own loops.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import Place, choices, properties, required
from mcpkit.server.hints.publishing import READS

# A member's name or index. None stands for all those that are not described one by one.
Key = int | str | None

_KINDS: dict[type, str] = {dict: "object", list: "array"}


class Oversight(NamedTuple):
    """`holder[key]` is wrong: an unknown key of `schema`, or without one, a misplaced boolean."""

    holder: Any
    key: int | str
    schema: Json | None = None


def members(holder: Any) -> Iterable[tuple[Any, Any]]:
    """The keys or indexes of an object or an array, each with its value."""
    return holder.items() if type(holder) is dict else enumerate(holder)


def paths(arguments: Json, found: list[Oversight]) -> list[tuple[int | str, ...]]:
    """The way from `arguments` to each oversight."""
    wanted = {id(each.holder) for each in found}
    ways: dict[int, tuple[int | str, ...]] = {}

    def visit(holder: Any, way: tuple[int | str, ...]) -> None:
        if id(holder) in wanted:
            ways[id(holder)] = way
        for key, item in members(holder):
            if len(ways) == len(wanted):
                return
            if type(item) in _KINDS:
                visit(item, (*way, key))

    visit(arguments, ())
    return [(*ways[id(each.holder)], each.key) for each in found]


def _wants_number(place: Place) -> bool:
    return place.takes("integer", "number") and not place.takes("boolean")


class _Shape:
    """What one form, which is no union, says of an object or an array."""

    def __init__(self, place: Place, kind: type) -> None:
        self.place, self.schema, self._is_object = place, place.forms[0], kind is dict
        named = properties(self.schema)
        closed = READS in self.schema and self.schema.get("additionalProperties") is False
        self.keys = {*named, *self.schema[READS]} if closed and self._is_object else None
        # A required field may come under a name that is not published.
        self.required = set(required(self.schema) if self.keys == named.keys() else ())
        self._tags = {
            # A null may be allowed though the schema leaves it out.
            name: [None, *choices(field)]
            for name, field in named.items()
            if isinstance(field, dict) and choices(field)
        }

    def has_tags_of(self, value: Json) -> bool:
        return all(value.get(name) in tags for name, tags in self._tags.items())

    @cached_property
    def _places(self) -> list[tuple[Key, Place]]:
        place = self.place
        own = place.names if self._is_object else range(place.positions)
        rest = place.other_members if self._is_object else place.at(place.positions)
        return [*((key, place.at(key)) for key in own), (None, rest)]

    @cached_property
    def nested(self) -> list[tuple[Key, Place, type]]:
        """The members that can be an object or an array of which the schema says something."""
        return [
            (key, place, kind)
            for key, place in self._places
            for kind, name in _KINDS.items()
            if any(place.forms) and place.takes(name)
        ]

    @cached_property
    def _numbers(self) -> list[Key]:
        return [key for key, place in self._places if _wants_number(place)]

    def has_boolean_for_number(self, holders: list[Any]) -> bool:
        return any(bool in map(type, self.column(holders, key)) for key in self._numbers)

    def column(self, holders: list[Any], key: Any) -> Iterable[Any]:
        """What each of `holders` has under `key`."""
        if self._is_object:
            if key is not None:
                return map(dict.get, holders, repeat(key))
            named = self.place.names
            return [item for row in holders for name, item in row.items() if name not in named]
        if key is not None:
            return [row[key] for row in holders if key < len(row)]
        first = self.place.positions
        return chain.from_iterable((row[first:] for row in holders) if first else holders)


class Oversights:
    """Searches arguments by their schema, for at most `most` oversights."""

    def __init__(self, root: Place, most: int) -> None:
        self._root, self._most = root, most
        self._shapes: dict[tuple[Place, type], list[_Shape]] = {}

    def find(self, arguments: Json, booleans: bool) -> list[Oversight]:
        """The oversights. `booleans` is False if the arguments are known to hold none."""
        return self._among([arguments], dict, self._root, booleans, {})[: self._most]

    def _among(
        self, holders: list[Any], kind: type, place: Place, booleans: bool, known: dict[Any, Any]
    ) -> list[Oversight]:
        if (shapes := self._shapes.get((place, kind))) is None:
            options = [option for option in place.options if option.takes(_KINDS[kind])]
            shapes = self._shapes[place, kind] = [_Shape(option, kind) for option in options]
        if len(shapes) == 1:
            return self._within(holders, shapes[0], booleans, known)
        found: list[Oversight] = []
        certain: dict[_Shape, list[Any]] = {}
        for holder in holders:
            fitting = shapes
            if kind is dict:
                fitting = [shape for shape in shapes if shape.has_tags_of(holder)]
                fitting = [shape for shape in fitting if shape.required <= holder.keys()] or fitting
            if len(fitting) == 1:
                certain.setdefault(fitting[0], []).append(holder)
            elif fitting and len(found) < self._most:
                # Remembered, or a recursive union would take exponential time.
                if (visit := (id(holder), place)) not in known:
                    each = (self._within([holder], shape, booleans, known) for shape in fitting)
                    known[visit] = min(each, key=len)
                found += known[visit]
        for shape, group in certain.items():
            found += self._within(group, shape, booleans, known)
        return found

    def _within(
        self, holders: list[Any], shape: _Shape, booleans: bool, known: dict[Any, Any]
    ) -> list[Oversight]:
        found: list[Oversight] = []
        unknown = shape.keys is not None and not all(map(shape.keys.issuperset, holders))
        if unknown or (booleans and shape.has_boolean_for_number(holders)):
            found += islice(_one_by_one(holders, shape), self._most)
        for key, place, kind in shape.nested:
            if inner := [value for value in shape.column(holders, key) if type(value) is kind]:
                found += self._among(inner, kind, place, booleans, known)
        return found


def _one_by_one(holders: list[Any], shape: _Shape) -> Iterator[Oversight]:
    for holder in holders:
        for key, item in members(holder):
            if shape.keys is not None and key not in shape.keys:
                yield Oversight(holder, key, shape.schema)
            elif type(item) is bool and _wants_number(shape.place.at(key)):
                yield Oversight(holder, key)
