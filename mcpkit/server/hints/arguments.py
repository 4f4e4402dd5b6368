"""Checks a call's arguments, and words what is wrong so that a model can put it right."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from typing import Any, Protocol

from pydantic_core import SchemaError, SchemaValidator, ValidationError, to_json

from mcpkit.errors import McpkitError
from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import Place, choices, subschemas
from mcpkit.protocol.uritemplate import is_json_array
from mcpkit.server.hints.core_schemas import failing_fast, rehearsal
from mcpkit.server.hints.mistyped import decoded_text, mended
from mcpkit.server.hints.oversights import Oversight, Oversights, paths
from mcpkit.server.hints.plain_types import plain_arguments
from mcpkit.server.hints.publishing import READS, published
from mcpkit.server.hints.signature import Signature
from mcpkit.support.text import quoted, shorten, suggestion

MAX_PROBLEMS = 8
# pydantic lists all of its findings or none, at about a kilobyte each.
MAX_FINDINGS = 10_000
LARGE_BYTES = 32 * 1024
HUGE_BYTES = 256 * 1024


class ArgumentError(McpkitError):
    """The arguments do not fit. Its text is for the caller."""


class Arguments(Protocol):
    schema: Json

    def check(self, arguments: Json) -> dict[str, Any]:
        """The function's keyword arguments. Raises ArgumentError."""


class TypedArguments:
    """Arguments that type hints describe."""

    def __init__(
        self, signature: Signature, descriptions: Mapping[str, str], ignore_extra: bool = False
    ) -> None:
        found: tuple[Json, Any] | None
        found = plain_arguments(signature.arguments, descriptions, ignore_extra)
        if found is None:
            from mcpkit.server.hints.parameters import described_arguments

            found = described_arguments(signature, descriptions, ignore_extra)
        self._exact_schema, self._core = found
        self._root = Place(self._exact_schema)
        self._oversights = Oversights(self._root, MAX_PROBLEMS + 1)
        self.schema = published(self._exact_schema)
        self.properties: Json = self.schema["properties"]

    @cached_property
    def _has_classes(self) -> bool:
        return any(READS in part for part in subschemas(self._exact_schema))

    @cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(self._core)

    @cached_property
    def _large_validator(self) -> SchemaValidator:
        return SchemaValidator(failing_fast(self._core))

    @cached_property
    def _rehearsal(self) -> SchemaValidator:
        with suppress(SchemaError):  # A definition may have gone with the code around it.
            return SchemaValidator(rehearsal(self._core))
        return SchemaValidator({"type": "any"})

    def check(self, arguments: Json, *, mend: bool = True) -> dict[str, Any]:
        """The function's keyword arguments. What fits as it stands is never mended.

        Raises:
            ArgumentError: If the arguments do not fit.
        """
        # Through JSON, so that strict types work and the function gets values of its own.
        data = to_json(arguments)
        # pydantic would read true as 1, and `delete(id=true)` must not delete the first note.
        booleans = data.find(b"true") >= 0 or data.find(b"false") >= 0
        found = self._oversights.find(arguments, booleans) if booleans or self._has_classes else []
        try:
            if len(data) >= HUGE_BYTES:
                self._rehearsal.validate_json(data)
            validator = self._validator if len(data) < LARGE_BYTES else self._large_validator
            values: dict[str, Any] = validator.validate_json(data)
        except ValidationError as error:
            if mend and to_json(better := mended(arguments, self._root)) != data:
                return self.check(better, mend=False)
            problems = [*_overlooked(arguments, found), *_problems(error, self._root)]
            raise ArgumentError(_listed(problems)) from None
        if found:
            raise ArgumentError(_listed(_overlooked(arguments, found)))
        return values

    def check_text(self, arguments: Json) -> dict[str, Any]:
        """The same for arguments that can only be text, where a list may be written `1,2`."""
        prepared = dict(arguments)
        for name, value in arguments.items():
            if isinstance(value, str) and self.takes_list(name) and not is_json_array(value):
                value = [item.strip() for item in value.split(",")] if value else []
            if isinstance(value, list) and self.takes_list(name):
                place = self._root.at(name)
                value = [decoded_text(item, place.at(index)) for index, item in enumerate(value)]
            prepared[name] = value
        return self.check(prepared)

    def takes_list(self, name: str) -> bool:
        """Whether this argument can be a list, and cannot be text."""
        place = self._root.at(name)
        return place.takes("array") and not place.takes("string")


def describe(error: ValidationError, schema: Json) -> str:
    """pydantic's findings as short plain lines."""
    return _listed(_problems(error, Place(schema)))


def _problems(error: ValidationError, root: Place) -> Iterable[str]:
    if error.error_count() > MAX_FINDINGS:
        yield f"{error.error_count():,} values do not fit. Send a few of them to see why."
        return
    for detail in error.errors(include_url=False)[: MAX_PROBLEMS * 4]:
        unknown = detail["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        steps, holder = _locate(detail["loc"], root, unknown)
        if detail["type"] == "missing":
            text = "is required."
        elif unknown:
            text = _not_known(str(detail["loc"][-1]), holder)
        else:
            text = detail["msg"].removeprefix("Input ").removeprefix("Value error, ").rstrip(".")
            text = shorten(text, 400) + _shown(detail["input"], steps, root) + "."
        yield _at(steps, text)


def _overlooked(arguments: Json, found: list[Oversight]) -> Iterable[str]:
    for steps, (holder, key, schema) in zip(paths(arguments, found), found, strict=True):
        if schema is None:
            yield _at(steps, f"should be a number (got {str(holder[key]).lower()}).")
        else:
            yield _at(steps, _not_known(str(key), schema))


def _listed(problems: Iterable[str]) -> str:
    lines = list(dict.fromkeys(problems))
    return "\n".join(lines[:MAX_PROBLEMS] + ["And more."] * (len(lines) > MAX_PROBLEMS))


def _at(steps: Sequence[int | str], text: str) -> str:
    path = "".join(f".{shorten(step, 60)}" if type(step) is str else f"[{step}]" for step in steps)
    return f"{path.removeprefix('.')}: {text}" if path else text


def _not_known(sent: str, holder: Json) -> str:
    if "properties" not in holder:
        return "is not a known argument."
    valid = list(holder["properties"])
    listed = f"Valid names: {', '.join(valid)}." if valid else "None are taken."
    return f"is not a known argument.{suggestion(sent, valid)} {listed}"


def _shown(value: Any, steps: Sequence[int | str], root: Place) -> str:
    place = reduce(Place.at, steps, root)
    if isinstance(value, dict | list) or place.is_secret:
        return ""
    return f" (got {quoted(value, 60) if value is not None else 'null'})"


def _locate(
    location: Sequence[int | str], place: Place, unknown: bool
) -> tuple[list[int | str], Json]:
    """The way to a finding without the labels of unions, and the schema that holds its end."""
    steps: list[int | str] = []
    holder: Json = {}
    for position, step in enumerate(location):
        options = [option for option in place.options if option.types != {"null"}]
        is_last_key = unknown and position == len(location) - 1
        if len(options) > 1 and isinstance(step, str) and not is_last_key:
            following = location[position + 1] if position + 1 < len(location) else None
            place = _labelled(options, step, following)
            continue
        steps.append(step)
        if isinstance(step, str):
            holder = options[0].forms[0] if len(options) == 1 else {}
        place = place.at(step)
    return steps, holder


def _labelled(options: list[Place], label: str, key: int | str | None) -> Place:
    """The member of a union that pydantic means by `label`, as far as a tag or next key shows."""
    tagged = (
        option
        for option in options
        if any(choices(form) == [label] for name in option.names for form in option.at(name).forms)
    )
    holding = (option for option in options if key in option.names)
    return next(tagged, None) or next(holding, Place({}))
