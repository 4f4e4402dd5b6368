"""The questions that a function can put to the client, and how their answers are read."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Generic, TypeVar

from pydantic_core import ValidationError, to_json

from mcpkit.errors import DefinitionError, ProtocolError
from mcpkit.protocol.content import Message, content_from_wire
from mcpkit.protocol.messages import Json, decode, encode
from mcpkit.protocol.names import MISSING_CAPABILITY
from mcpkit.server.core.request import invalid_params
from mcpkit.server.functions.replay import InputNeeded, Replay, digest
from mcpkit.server.hints.arguments import describe
from mcpkit.server.hints.schema import adapter_for, json_schema

T = TypeVar("T", covariant=True)

# For each kind of question: its method, and the capability that it needs.
_KINDS: dict[str, tuple[str, Json]] = {
    "form": ("elicitation/create", {"elicitation": {}}),
    "url": ("elicitation/create", {"elicitation": {"url": {}}}),
    "sampling": ("sampling/createMessage", {"sampling": {}}),
    "roots": ("roots/list", {"roots": {}}),
}
_CONFIRMATION = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Confirm"}},
    "required": ["confirm"],
}
_FORM_FORMATS = ("email", "uri", "date", "date-time")
AWAIT_IT = "Await it, or call .wait() in a plain def."
# Inside a step, what its names start with. A replay skips it, which must not renumber the rest.
in_step = ContextVar("in_step", default="")


class Question(Generic[T]):
    """An answer to come. Await it; in a plain `def`, call `wait()`."""

    def __init__(self, replay: Replay, resolve: Callable[[], T]) -> None:
        self._replay = replay
        self._resolve = resolve

    def wait(self) -> T:
        return self._resolve()

    async def _awaited(self) -> T:
        return self.wait()

    async def _sparing_steps(self) -> T:
        try:
            return await self._awaited()
        except InputNeeded:
            # A step in another task would go unrecorded, and so run again.
            while self._replay.running and not in_step.get():
                await next(iter(self._replay.running)).wait()
            raise

    def __await__(self) -> Generator[Any, None, T]:
        return self._sparing_steps().__await__()

    # Otherwise a forgotten `await` would count as a yes, or be written down as the answer.
    def __bool__(self) -> bool:
        raise TypeError(f"This question was never asked. {AWAIT_IT}")

    def __str__(self) -> str:
        raise TypeError(f"This question was never asked. {AWAIT_IT}")


def supports(capabilities: Json, kind: str) -> bool:
    if kind not in _KINDS:
        raise DefinitionError(f"ctx.can_ask takes one of {', '.join(_KINDS)}, not {kind!r}.")
    declared = capabilities.get(next(iter(_KINDS[kind][1])))
    if not isinstance(declared, dict):
        return False
    if kind == "form":
        return "form" in declared or "url" not in declared
    return kind != "url" or "url" in declared


def _question(
    replay: Replay,
    kind: str,
    params: Json,
    read: Callable[[Json], T],
    key: str | None,
    upfront: bool = False,
) -> Question[T]:
    method, needs = _KINDS[kind]
    question = decode(encode({"method": method, "params": params}))
    name = replay.unique(in_step.get() + (key or f"{kind}-{digest(question)[:8]}"))

    def resolve() -> T:
        if not supports(replay.capabilities, kind):
            raise ProtocolError(
                MISSING_CAPABILITY,
                f"This call needs a client with the capability {to_json(needs).decode()}.",
                {"requiredCapabilities": needs},
            )
        response = replay.answer(name, question, upfront)
        if response is None:
            raise InputNeeded
        try:
            return read(response)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise invalid_params(f"The answer to {name!r} does not fit: {problem}") from None

    return Question(replay, resolve)


class Together(Question[tuple[Any, ...]]):
    def __init__(self, replay: Replay, questions: Sequence[Question[Any]]) -> None:
        self._replay = replay
        self._questions = questions

    def wait(self) -> tuple[Any, ...]:
        answers = []
        for question in self._questions:
            with suppress(InputNeeded):
                answers.append(question.wait())
        return self._whole(answers)

    async def _awaited(self) -> tuple[Any, ...]:
        answers = []
        for question in self._questions:
            with suppress(InputNeeded):
                answers.append(await question._awaited())  # noqa: SLF001 - of its base class
        return self._whole(answers)

    def _whole(self, answers: list[Any]) -> tuple[Any, ...]:
        if len(answers) < len(self._questions):
            raise InputNeeded
        return tuple(answers)


def _accepted(response: Json) -> bool:
    if response["action"] not in ("accept", "decline", "cancel"):
        raise ValueError('"action" must be accept, decline or cancel.')
    return bool(response["action"] == "accept")


def _form_params(message: str, schema: Json) -> Json:
    return {"mode": "form", "message": message, "requestedSchema": schema}


def confirmation(replay: Replay, message: str, key: str | None) -> Question[bool]:
    # A field to tick, because some clients accept a form with no fields unseen.
    def read(response: Json) -> bool:
        content = response.get("content")
        return _accepted(response) and isinstance(content, dict) and content.get("confirm") is True

    return _question(replay, "form", _form_params(message, _CONFIRMATION), read, key)


def form(
    replay: Replay, message: str, answer: Any, key: str | None, upfront: bool
) -> Question[Any]:
    if upfront and key is None:
        raise DefinitionError("ctx.ask(upfront=True) needs a key for the client to answer under.")
    if isinstance(answer, list | tuple | set):
        raise DefinitionError('ctx.ask takes a type. For choices, write Literal["a", "b"].')
    schema, convert = _given_form(answer) if isinstance(answer, dict) else _typed_form(answer)

    def read(response: Json) -> Any:
        return convert(response.get("content") or {}) if _accepted(response) else None

    return _question(replay, "form", _form_params(message, schema), read, key, upfront)


def _given_form(schema: Json) -> tuple[Json, Callable[[Json], Any]]:
    from mcpkit.server.hints.handwritten import checker

    problems = checker(schema)

    def convert(content: Json) -> Json:
        if found := problems(content):
            raise ValueError(found)
        return content

    return schema, convert


@lru_cache(maxsize=256)
def _typed_form(answer: Any) -> tuple[Json, Callable[[Json], Any]]:
    adapter = adapter_for(answer)
    schema = json_schema(adapter, "validation")
    single = "properties" not in schema
    fields = {"value": schema} if single else schema["properties"]
    published = {
        "type": "object",
        "properties": {name: _form_field(answer, name, field) for name, field in fields.items()},
        "required": ["value"] if single else schema.get("required", []),
    }

    def convert(content: Json) -> Any:
        try:
            return adapter.validate_json(to_json(content["value"] if single else content))
        except ValidationError as error:
            raise ValueError(describe(error, schema)) from None

    return published, convert


def _form_field(answer: Any, name: str, field: Json) -> Json:
    field = {
        key: value for key, value in field.items() if key != "format" or value in _FORM_FORMATS
    }
    if len(real := [o for o in field.get("anyOf", ()) if o != {"type": "null"}]) == 1:
        del field["anyOf"]
        return _form_field(answer, name, real[0] | field)
    items = field.get("items", {})
    choices = field.get("type") == "array" and items.get("type") == "string" and "enum" in items
    if not choices and field.get("type") not in ("string", "number", "integer", "boolean"):
        raise DefinitionError(
            f"Cannot ask for {getattr(answer, '__name__', answer)}: a form cannot show {name!r}. "
            "Use text, numbers, booleans, choices or lists of choices."
        )
    return field


def visit(replay: Replay, message: str, url: str, key: str | None) -> Question[bool]:
    return _question(replay, "url", {"mode": "url", "message": message, "url": url}, _accepted, key)


def sampling(
    replay: Replay, messages: str | Sequence[str | Message], options: Json, key: str | None
) -> Question[Message]:
    def read(response: Json) -> Message:
        content = response["content"]
        block = content_from_wire(content[0] if isinstance(content, list) else content)
        return Message(block, response["role"])

    turns = [messages] if isinstance(messages, str) else messages
    wire = [(turn if isinstance(turn, Message) else Message(turn)).to_wire() for turn in turns]
    return _question(replay, "sampling", {"messages": wire, **options}, read, key)


def roots(replay: Replay, key: str | None) -> Question[list[str]]:
    def read(response: Json) -> list[str]:
        return [str(root["uri"]) for root in response["roots"]]

    return _question(replay, "roots", {}, read, key)
