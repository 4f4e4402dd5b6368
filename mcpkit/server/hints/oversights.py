"""Finds what pydantic would let by: a key that a class drops unread, and a boolean for a number.

pydantic's `extra="forbid"` cannot do the first. It also judges what validators and defaults
supply, refuses some keys that the schema publishes, and changes which member of a union wins.

All the values at one place of the schema are looked at together, a column at a time, which leaves
the work for each row of a long list to the interpreter's own loops.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from operator import methodcaller
from typing import Any, NamedTuple

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import Place, choices, properties, required
from mcpkit.server.hints.publishing import READS

# Takes objects or arrays, and gives what each of them has at one place.
Column = Callable[[list[Any]], Iterable[Any]]
# What was found in a value under a union, or a recursive union would take exponential time.
_Known = dict[tuple[int, object], list["Oversight"]]

_KINDS: dict[type, str] = {dict: "object", list: "array"}


class Oversight(NamedTuple):
    """`holder[key]` is wrong: an unknown key of `schema`, or without one, a misplaced boolean."""

    holder: Any
    key: int | str
    schema: Json | None = None


def members(holder: Any) -> Iterable[tuple[Any, Any]]:
    """The keys or indexes of an object or an array, each with its value."""
    return holder.items() if isinstance(holder, dict) else enumerate(holder)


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
            if isinstance(item, dict | list):
                visit(item, (*way, key))

    visit(arguments, ())
    return [(*ways[id(each.holder)], each.key) for each in found]


def _wants_number(place: Place) -> bool:
    return place.takes("integer", "number") and not place.takes("boolean")


class _Shape:
    """What one form, which is no union, says of an object or an array."""

    def __init__(self, place: Place, kind: type, shapes: _Shapes) -> None:
        self.place, self.schema, self._is_object = place, place.forms[0], kind is dict
        self._shapes = shapes
        named = properties(self.schema)
        closed = READS in self.schema and self.schema.get("additionalProperties") is False
        self.keys = {*named, *self.schema[READS]} if closed and self._is_object else None
        # A required field may come under a name that is not published.
        self._required = set(required(self.schema) if self.keys == named.keys() else ())
        self._tags = {
            # A null may be allowed though the schema leaves it out.
            name: [None, *choices(field)]
            for name, field in named.items()
            if isinstance(field, dict) and choices(field)
        }

    def has_tags_of(self, value: Json) -> bool:
        return all(value.get(name) in tags for name, tags in self._tags.items())

    def has_all_of(self, value: Json) -> bool:
        return self._required <= value.keys()

    @cached_property
    def _columns(self) -> list[tuple[Column, Place]]:
        """One for each member that is described by name or position, and one for all the rest."""
        place = self.place
        if self._is_object:
            own = [(partial(map, methodcaller("get", key)), place.at(key)) for key in place.names]
            return [*own, (partial(_other_members, place.names), place.other_members)]
        first = place.positions
        items = [(partial(_items, slice(n, n + 1)), place.at(n)) for n in range(first)]
        rest = partial(_items, slice(first, None)) if first else chain.from_iterable
        return [*items, (rest, place.at(first))]

    @cached_property
    def _nested(self) -> list[tuple[Column, Callable[[Any], bool], _Shape | _Union]]:
        """The members that can be an object or an array of which the schema says something."""
        return [
            (column, kind.__instancecheck__, self._shapes[place, kind])
            for column, place in self._columns
            for kind, name in _KINDS.items()
            if any(place.forms) and place.takes(name)
        ]

    @cached_property
    def _numbers(self) -> list[Column]:
        return [column for column, place in self._columns if _wants_number(place)]

    def search(self, holders: list[Any], booleans: bool, known: _Known) -> list[Oversight]:
        found: list[Oversight] = []
        if not (self.keys is None or all(map(self.keys.issuperset, holders))) or (
            booleans and self._has_boolean_for_number(holders)
        ):
            found += islice(_one_by_one(holders, self), self._shapes.most)
        for column, is_of_kind, inner in self._nested:
            if values := list(filter(is_of_kind, column(holders))):
                found += inner.search(values, booleans, known)
        return found

    def _has_boolean_for_number(self, holders: list[Any]) -> bool:
        return any(bool in map(type, column(holders)) for column in self._numbers)


def _other_members(named: Container[str], rows: list[Json]) -> Iterator[Any]:
    return (item for row in rows for name, item in row.items() if name not in named)


def _items(part: slice, rows: list[list[Any]]) -> Iterator[Any]:
    return chain.from_iterable(row[part] for row in rows)


class _Union:
    """A value is judged by the form that its keys point to; if they point to several, leniently."""

    def __init__(self, options: list[_Shape], most: int) -> None:
        self._options, self._most = options, most

    def search(self, holders: list[Any], booleans: bool, known: _Known) -> list[Oversight]:
        found: list[Oversight] = []
        certain: dict[_Shape, list[Any]] = {}
        for holder in holders:
            fitting = self._options
            if isinstance(holder, dict):
                fitting = [shape for shape in fitting if shape.has_tags_of(holder)]
                fitting = [shape for shape in fitting if shape.has_all_of(holder)] or fitting
            if len(fitting) == 1:
                certain.setdefault(fitting[0], []).append(holder)
            elif fitting and len(found) < self._most:
                if (visit := (id(holder), self)) not in known:
                    each = (shape.search([holder], booleans, known) for shape in fitting)
                    known[visit] = min(each, key=len)
                found += known[visit]
        for shape, group in certain.items():
            found += shape.search(group, booleans, known)
        return found


class _Shapes(dict[tuple[Place, type], _Shape | _Union]):
    """What stands at each place, as an object or as an array. Each is made on first use."""

    def __init__(self, most: int) -> None:
        self.most = most

    def __missing__(self, key: tuple[Place, type]) -> _Shape | _Union:
        place, kind = key
        options = [_Shape(each, kind, self) for each in place.options if each.takes(_KINDS[kind])]
        return self.setdefault(key, options[0] if len(options) == 1 else _Union(options, self.most))


class Oversights:
    """Searches arguments by their schema, for at most `most` oversights."""

    def __init__(self, root: Place, most: int) -> None:
        self._root, self._shapes = root, _Shapes(most)

    def find(self, arguments: Json, booleans: bool) -> list[Oversight]:
        """The oversights. `booleans` is False if the arguments are known to hold none."""
        shapes = self._shapes
        return shapes[self._root, dict].search([arguments], booleans, {})[: shapes.most]


def _one_by_one(holders: list[Any], shape: _Shape) -> Iterator[Oversight]:
    for holder in holders:
        for key, item in members(holder):
            if shape.keys is not None and key not in shape.keys:
                yield Oversight(holder, key, shape.schema)
            elif type(item) is bool and _wants_number(shape.place.at(key)):
                yield Oversight(holder, key)
