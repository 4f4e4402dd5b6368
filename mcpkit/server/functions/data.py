"""Arrays, tables, database rows and binary data as plain values, importing none of their libraries.

Each is known by the methods that its library documents.
"""

from __future__ import annotations

import copy
import dataclasses
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from functools import lru_cache
from math import isfinite, isinf, isnan
from typing import Any

from mcpkit.protocol.messages import Json

_SCALARS = frozenset({str, int, bool, type(None)})
# pandas' marks of a missing value, of which the second passes for a datetime.
_MISSING = ("NAType", "NaTType")
# numpy, Arrow, polars, pandas, SQLAlchemy's rows and mapped classes, and other drivers' rows.
_SIGNS = ("tolist", "to_pylist", "to_dicts", "to_list", "iloc", "_asdict", "__mapper__", "keys")


class UnwritableError(ValueError):
    """A value has no JSON form. The text shows none of it, so the caller may be told."""


def is_data_class(cls: Any) -> bool:
    """Whether instances of `cls` are among what `plain` converts."""
    return (
        isinstance(cls, type)
        and not issubclass(cls, dict | tuple)
        and cls.__module__ != "collections.abc"
        and any(hasattr(cls, sign) for sign in _SIGNS)
    )


@lru_cache(maxsize=1024)  # A model's class is slow to say that it lacks an attribute.
def reader_of(cls: type) -> Callable[[Any], Any] | None:
    """What must read such a value before pydantic sees it, if anything.

    An iterator can be read only once, and a data frame would give only its columns.
    """
    if issubclass(cls, Iterator):
        return list
    return plain if hasattr(cls, "columns") and is_data_class(cls) else None


def plain(value: Any, other: Callable[[Any], Any] = lambda value: value) -> Any:
    """A copy of `value` that pydantic can write. `other` sees each object of no plain type first.

    Raises:
        UnwritableError: If it holds an iterator, of which an earlier attempt may have taken items.
    """
    if type(value) in _SCALARS:
        return value
    if type(value) not in (dict, list, float):
        value = other(value)
    if isinstance(value, float):
        return float(value) if isfinite(value) else _spelt(value)
    if isinstance(value, dict):
        return {_key(key): plain(item, other) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [plain(item, other) for item in value]
        return value._make(items) if hasattr(value, "_make") else items
    if isinstance(value, bytes | bytearray | memoryview):
        return _writable(bytes(value))
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, Iterator):
        raise UnwritableError("it holds an iterator that cannot be read again, and needs a list")
    if hasattr(type(value), "model_fields"):
        with suppress(Exception):  # Its own serializers know best.
            value.model_dump_json(warnings="error")
            return value
        return value.model_copy(update={name: plain(item, other) for name, item in value})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(twin, field.name, plain(getattr(value, field.name), other))
        return twin
    unpacked = _unpacked(value)
    return value if unpacked is value else plain(unpacked, other)


def converted(value: Any) -> Any:
    """The same, for an object that pydantic has just found no way to write.

    Raises:
        UnwritableError: If it is of no kind that is known here either.
    """
    if (found := plain(value)) is value:
        raise UnwritableError(type(value).__name__)
    return found


def by_name(row: Any) -> Any:
    """A named tuple as a dict; any other value as it is."""
    return row._asdict() if hasattr(row, "_asdict") else row


def with_infinities(sent: Any, meant: Any) -> Any:
    """`sent`, with text for each null that pydantic wrote where `meant` has an infinity."""
    if sent is None and isinstance(meant, float) and isinf(meant):
        return _spelt(meant)
    if type(sent) is dict and type(meant) is dict and len(sent) == len(meant):
        return dict(zip(sent, map(with_infinities, sent.values(), meant.values()), strict=True))
    if type(sent) is list and type(meant) is list and len(sent) == len(meant):
        return list(map(with_infinities, sent, meant))
    return sent


def _spelt(number: float) -> str | None:
    """NaN stands for no value. An infinity is one, so it must not become null."""
    return None if isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _writable(data: bytes) -> bytes:
    try:
        data.decode()
    except UnicodeDecodeError:
        return b64encode(data)
    return data


def _key(key: Any) -> Any:
    found = plain(key)
    return ",".join(map(str, found)) if isinstance(found, list) else found


def _unpacked(value: Any) -> Any:
    """One level of a library's object as built-in types; any other object as it is."""
    cls = type(value)
    if (package := cls.__module__.partition(".")[0]) == "numpy" and hasattr(value, "dtype"):
        return _array(value)
    if hasattr(cls, "iloc"):
        return _frame(value) if hasattr(cls, "columns") else _series(value)
    for method in ("to_pylist", "to_dicts", "tolist", "to_list"):
        if hasattr(cls, method):
            return getattr(value, method)()
    if hasattr(cls, "_fields") and hasattr(cls, "_asdict"):
        return _row(value._fields, value)
    if hasattr(cls, "__mapper__"):
        return {column.key: getattr(value, column.key) for column in cls.__mapper__.column_attrs}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(cls, "keys") and hasattr(cls, "__getitem__"):
        return _row(value.keys(), value)
    if hasattr(cls, "cursor_description"):  # pyodbc's rows.
        return _row((column[0] for column in value.cursor_description), value)
    if isinstance(value, MappingView | range):
        return list(value)  # type: ignore[arg-type]
    if package in ("numpy", "pandas") and hasattr(cls, "kind"):  # The type of a column.
        return str(value)
    if package == "pandas" and cls.__name__ in ("Period", "Interval"):
        return str(value)
    return value


def _array(array: Any) -> Any:
    kind, names = array.dtype.kind, array.dtype.names
    if names:
        return [*array] if array.ndim else {name: array[name] for name in names}
    if kind in "mM" and array.dtype.name.endswith("[ns]"):  # These would become bare integers.
        array = array.astype(array.dtype.name.replace("[ns]", "[us]"))
    if kind == "f" and array.dtype.itemsize > 8:  # Python has no float as long.
        array = array.astype(float)
    return array.tolist()


def _is_labelled(index: Any) -> bool:
    """Whether an index says more than which row of some table this once was."""
    return any(name is not None for name in index.names) or index.dtype.kind not in "iu"


def _frame(frame: Any) -> list[Json]:
    if _is_labelled(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    paths = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
    names = _distinct(".".join(str(step) for step in path if step != "") for path in paths)
    return [dict(zip(names, row, strict=True)) for row in frame.itertuples(False, None)]


def _series(series: Any) -> Any:
    if not _is_labelled(series.index):
        return series.tolist()
    return _row(map(_key, series.index), series.tolist())


def _row(names: Iterable[Any], values: Iterable[Any]) -> Json:
    return dict(zip(_distinct(map(str, names)), values, strict=True))


def _distinct(names: Iterable[str]) -> list[str]:
    """A join can give two columns one name. The second becomes `name_2`, so that none is lost."""
    given = list(names)
    taken, counts, found = set(given), dict[str, int](), []
    for name in given:
        unique = name
        while name in counts and unique in taken:
            counts[name] += 1
            unique = f"{name}_{counts[name]}"
        counts.setdefault(name, 1)
        taken.add(unique)
        found.append(unique)
    return found
