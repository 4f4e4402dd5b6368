"""What the functions behind tools, resources and prompts have in common."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from mcpkit.errors import ProtocolError, ToolError
from mcpkit.protocol.messages import decode, encode, present
from mcpkit.server.core.failures import as_protocol_error
from mcpkit.server.core.feature import Feature
from mcpkit.server.core.request import Request, scope_set
from mcpkit.server.core.results import Result
from mcpkit.server.functions.decorators import Mark
from mcpkit.server.functions.execution import Execution
from mcpkit.server.functions.function import Function
from mcpkit.server.functions.home import Home
from mcpkit.server.functions.replay import InputNeeded
from mcpkit.server.hints.docstrings import split_docstring

Work = Callable[[dict[str, Any], Execution], Awaitable[Any]]

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class FunctionFeature(Feature):
    """A feature that an author's function serves."""

    def __init__(self, fn: Callable[..., Any], mark: Mark, home: Home) -> None:
        self.home = home
        self.options = options = dict(mark.options)
        self.function = Function(fn, mark.names, options.get("thread", True))
        self.signature = signature = self.function.signature
        self.source, self.label = fn, f"{signature.label}()"
        self.name: str = options.get("name", signature.name)
        self.scopes = scope_set(options.get("scopes", ()))
        self.tags = scope_set(options.get("tags", ()))
        self.timeout: float | None = options.get("timeout")
        prose, self.descriptions = split_docstring(signature.doc, signature.parameter_names)
        if self.timeout is not None and not (
            isinstance(self.timeout, int | float) and self.timeout > 0
        ):
            raise signature.error("its timeout must be a number of seconds above 0.")
        if mark.kind != "resource" and not _LEGAL_NAME.fullmatch(str(self.name)):
            raise signature.error(
                f"{self.name!r} is not a legal name. Pass name=, with 1 to 128 ASCII letters, "
                "digits, '_', '-' or '.'."
            )
        for stars, name in signature.variadic.items():
            if stars == "*" or "input_schema" not in options:
                raise signature.error(
                    f"parameter {stars}{name} has no schema. Name each parameter, "
                    f"or take one {'list' if stars == '*' else 'dict'}."
                )
        for option in ("name", "title", "description"):
            if not isinstance(options.get(option, ""), str):
                raise signature.error(f"its {option} must be a string.")
        self.definition = present(
            name=self.name,
            title=options.get("title"),
            description=options.get("description", prose),
        )

    def _define(self, **members: Any) -> None:
        try:
            icons = [icon.to_wire() for icon in self.options.get("icons", ())] or None
            extra = present(**members, icons=icons, _meta=self.options.get("meta"))
            self.definition = decode(encode(self.definition | extra))
        except (AttributeError, ValueError) as error:
            raise self.signature.error(
                f"an option cannot be sent ({error}). Use Icon for icons, and JSON for the rest."
            ) from error

    def run(
        self, values: dict[str, Any], request: Request, render: Callable[[Any], Result]
    ) -> Awaitable[Result]:
        """Call the function and render its value; or say which input it stopped for."""
        return self.perform(self.function.call, values, self.execution(request), render)

    def execution(self, request: Request) -> Execution:
        return Execution(request, self.home, self.options.get("thread", True))

    async def perform(
        self,
        work: Work,
        values: dict[str, Any],
        execution: Execution,
        render: Callable[[Any], Result],
    ) -> Result:
        request, value = execution.request, None
        if "requestState" in request.params or "inputResponses" in request.params:
            execution.recording()  # Refuses bad state before any of the author's code runs.
        try:
            if self.timeout is None:
                value = await work(values, execution)
            else:
                with anyio.move_on_after(self.timeout) as timer:
                    value = await work(values, execution)
                if timer.cancelled_caught:
                    raise ToolError(f"{self.name} timed out after {self.timeout:g} s.")
        except BaseException as error:
            if execution.replay is None or not _only_needs_input(error):
                raise
        finally:
            execution.end()
        if execution.replay is not None and execution.replay.pending:
            return execution.replay.input_required(request, self.home)
        return render(value)

    def explain(self, error: BaseException, request: Request) -> ProtocolError | ToolError:
        """What the client may be told of an exception. Cancellation is raised again."""
        masked = f"{self.name} failed unexpectedly."
        return self.home.masking.explain(error, request, self.label, masked)

    def protocol_error(self, error: BaseException, request: Request) -> ProtocolError:
        return as_protocol_error(self.explain(error, request))


def _only_needs_input(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.split(InputNeeded)[1] is None
    return isinstance(error, InputNeeded)
