"""A function that was written for a peer, as one that mcpkit serves."""

from __future__ import annotations

import functools
import inspect
import re
import typing
from collections.abc import Callable, Collection
from types import SimpleNamespace, UnionType
from typing import Any

from pydantic import PydanticSchemaGenerationError, TypeAdapter
from pydantic.fields import FieldInfo

import mcpkit
from mcpkit.compat.context import Context, current, is_context
from mcpkit.compat.gaps import PEER_PACKAGES, package_of, refuse_gaps_in
from mcpkit.compat.pausing import Call, WaitingRoom
from mcpkit.support.calling import call_off_loop

_NATIVE = "mcpkit_context"
# The peers' exceptions whose text is meant for the client.
_MEANT = ("ToolError", "ResourceError", "PromptError", "McpError", "MCPError")
# How a Context is written where it was imported only for type checkers.
_UNRESOLVED_CONTEXT = re.compile(r"""['"]?(Optional\[)?(\w+\.)*Context\b""")

Shape = Callable[[Any], tuple[Any, Callable[[Any], Any]]]


def name_of(fn: Any) -> str:
    inner = getattr(fn, "func", fn)
    return str(getattr(fn, "__name__", None) or getattr(inner, "__name__", type(inner).__name__))


def _source_of(fn: Any) -> Any:
    """The function that has the annotations and the docstring."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return fn if inspect.isroutine(fn) or inspect.isclass(fn) else fn.__call__


def _resolved(hint: Any, source: Any) -> Any:
    """The hint as an object. One that names a local stays text, for mcpkit to resolve."""
    if hint is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": hint})
    try:
        names = getattr(source, "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except Exception:
        return Context if _UNRESOLVED_CONTEXT.match(str(hint)) else hint


def _is_known(hint: Any) -> bool:
    if isinstance(hint, type) and hint not in (str, int, float, bool, type(None)):
        try:
            TypeAdapter(hint)
        except PydanticSchemaGenerationError:
            return False
    return True


def _sendable(hint: Any) -> Any:
    """The hint without those members of its unions, such as `memoryview`, that JSON never gives."""
    origin: Any
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        origin, kept = typing.Union, tuple(_sendable(part) for part in parts if _is_known(part))
        if str in kept:  # Text stays text, where pydantic would take whichever comes first.
            kept = tuple(part for part in kept if part is not bytes)
    elif origin in (list, set, tuple, dict, typing.Annotated):
        kept = tuple(map(_sendable, parts))
    else:
        return hint
    return origin[kept] if kept and kept != parts else hint


def _default_of(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty or (isinstance(default, FieldInfo) and default.is_required()):
        raise mcpkit.DefinitionError(f"exclude_args names {parameter.name!r}. Give it a default.")
    if isinstance(default, FieldInfo):
        return default.get_default(call_default_factory=True)
    return default


def _is_meant(error: Exception) -> bool:
    return any(
        cls.__name__ in _MEANT and package_of(cls) in PEER_PACKAGES for cls in type(error).__mro__
    )


def adapted(
    fn: Callable[..., Any],
    room: WaitingRoom,
    *,
    threaded: bool,
    hidden: Collection[str] = (),
    shape: Shape = lambda hint: (hint, lambda value: value),
) -> Callable[..., Any]:
    """A stand-in for `fn`, with its name, its docstring and the arguments that callers give.

    Args:
        fn: The author's function.
        room: Where it waits for answers.
        threaded: Whether a plain function runs in a worker thread.
        hidden: Parameters that keep their defaults, out of the caller's reach.
        shape: From its return type, the type to publish and what converts a value to that.
    """
    source, signature = _source_of(fn), inspect.signature(fn)
    code = inspect.unwrap(source)
    if unknown := set(hidden) - set(signature.parameters):
        raise mcpkit.DefinitionError(f"exclude_args names {min(unknown)!r}, which is no parameter.")
    fixed = {name: _default_of(signature.parameters[name]) for name in hidden}
    fixed |= fn.keywords if isinstance(fn, functools.partial) else {}
    shown, contexts = list[inspect.Parameter](), list[str]()
    for name, parameter in signature.parameters.items():
        if is_context(hint := _resolved(parameter.annotation, code)):
            contexts.append(name)
        elif name not in fixed:
            shown.append(parameter.replace(annotation=_sendable(hint)))
    refuse_gaps_in(code, contexts)
    returns, convert = shape(_resolved(signature.return_annotation, code))
    threaded = threaded and not inspect.iscoroutinefunction(source)

    async def stand_in(*positional: Any, **values: Any) -> Any:
        native = values.pop(_NATIVE)

        async def work(call: Call) -> Any:
            token = current.set(ctx := Context(call))
            given = values | fixed | dict.fromkeys(contexts, ctx)
            job = functools.partial(fn, *positional, **given)
            try:
                value = await (call_off_loop(job, is_async=False) if threaded else _on_loop(job))
                return convert(value)
            except Exception as error:
                if _is_meant(error):
                    raise mcpkit.ToolError(str(error)) from error
                raise
            finally:
                current.reset(token)

        return await room.run(native, work)

    functools.update_wrapper(stand_in, source, updated=())
    stand_in.__name__ = name_of(fn)
    stand_in.__doc__ = source.__doc__ if isinstance(fn, functools.partial) else fn.__doc__
    stand_in.__doc__ = stand_in.__doc__ or source.__doc__
    keyword = inspect.Parameter.KEYWORD_ONLY
    shown.append(inspect.Parameter(_NATIVE, keyword, annotation=mcpkit.Context))
    shown.sort(key=lambda parameter: parameter.kind)
    vars(stand_in)["__signature__"] = inspect.Signature(shown, return_annotation=returns)
    return stand_in


async def _on_loop(job: Callable[[], Any]) -> Any:
    try:
        value = job()
    except RuntimeError as error:
        if "running" in str(error) and "loop" in str(error):
            error.add_note("This plain def ran on the event loop. Pass run_in_thread=True.")
        raise
    return await value if inspect.isawaitable(value) else value
