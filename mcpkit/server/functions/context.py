"""What a function can know about its request, and do beside returning."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from typing_extensions import TypeVar

from mcpkit.protocol.content import Message
from mcpkit.protocol.messages import Json, RequestId, notification, present
from mcpkit.protocol.names import LOG_LEVEL_KEY, LOG_LEVELS, LogLevel
from mcpkit.server.core.request import Identity
from mcpkit.server.functions.execution import Execution, Sent

if TYPE_CHECKING:
    from mcpkit.server.functions.questions import Question
    from mcpkit.server.server import Server

State = TypeVar("State", default=Any)
T = TypeVar("T")


class Context(Generic[State]):
    """Injected into any parameter annotated with it. `Context[T]` types `lifespan`."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._request = execution.request
        self._last_progress = float("-inf")

    @property
    def server(self) -> Server:
        """The server that has this function."""
        server: Server = self._execution.home.server
        return server

    @property
    def lifespan(self) -> State:
        """What the server's lifespan yielded."""
        state: State = self._execution.home.lifespan.value(self._execution.loop_thread)
        return state

    @property
    def request_id(self) -> RequestId:
        """The JSON-RPC id of this request."""
        return self._request.id

    @property
    def protocol_version(self) -> str:
        """The revision that the client speaks, such as "2025-11-25"."""
        return self._request.protocol_version

    @property
    def meta(self) -> Json:
        """The request's `_meta`."""
        return self._request.meta

    @property
    def capabilities(self) -> Json:
        """What the client declared that it can do, with its `extensions`."""
        return self._request.capabilities

    @property
    def client_info(self) -> Json | None:
        """The name and version that the client gives itself. Never proof of who is calling."""
        return self._request.client_info

    @property
    def identity(self) -> Identity | None:
        """Who is calling; None if nobody was authenticated."""
        return self._request.identity

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers, by lower-case name; empty on other transports."""
        return self._request.headers

    @property
    def query(self) -> Mapping[str, str]:
        """The decoded parameters of the URL's query; empty on other transports."""
        return self._request.query

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the result any more. A thread can check this, and stop."""
        return self._execution.ended

    def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Sent:
        """Report progress, if the client asked for it. A value that has not grown is skipped.

        Await it in an `async def`; in a plain `def`, just call it.

        Args:
            progress: How much is done, in any unit.
            total: How much there is to do, if that is known.
            message: What is going on, for a person.
        """
        token = self.meta.get("progressToken")
        if token is None or progress <= self._last_progress:
            return Sent()
        self._last_progress = progress
        params = present(progressToken=token, progress=progress, total=total, message=message)
        return self._execution.notify(notification("notifications/progress", params))

    def log(self, data: Any, level: LogLevel = "info", *, logger: str | None = None) -> Sent:
        """Send a log message, if this request asked for messages of that level.

        Await it in an `async def`; in a plain `def`, just call it.

        Args:
            data: Text, or any value that is fit for JSON.
            level: Its severity, from `"debug"` to `"emergency"`.
            logger: The part of the server that it comes from.

        Raises:
            ValueError: `level` is not one of the protocol's.
        """
        if level not in LOG_LEVELS:
            raise ValueError(f"level must be one of {', '.join(LOG_LEVELS)}")
        wanted = self.meta.get(LOG_LEVEL_KEY)
        if wanted is None or LOG_LEVELS.index(level) < LOG_LEVELS.index(wanted):
            return Sent()
        params = {**present(level=level, logger=logger), "data": data}
        return self._execution.notify(notification("notifications/message", params))

    def can_ask(self, kind: Literal["form", "url", "sampling", "roots"] = "form") -> bool:
        """Whether the client answers questions of this kind.

        Args:
            kind: `"form"`, `"url"`, `"sampling"` or `"roots"`.

        Raises:
            DefinitionError: `kind` is none of those.
        """
        from mcpkit.server.functions.questions import supports

        return supports(self._request.capabilities, kind)

    @overload
    def ask(
        self, message: str, answer: type[T], *, key: str | None = None, upfront: bool = False
    ) -> Question[T | None]: ...
    @overload
    def ask(
        self, message: str, answer: Any = str, *, key: str | None = None, upfront: bool = False
    ) -> Question[Any]: ...
    def ask(
        self, message: str, answer: Any = str, *, key: str | None = None, upfront: bool = False
    ) -> Question[Any]:
        """Ask the user to fill in a form. The answer is None if they decline.

        Await the result, or in a plain `def` call its `wait()`. The function stops here, and runs
        again from its start once the answer has come.

        Args:
            message: What the user is asked.
            answer: A flat model, a simple type such as `int` or a `Literal`, or a form schema as a
                dict.
            key: The question's name on the wire; by default one is made up.
            upfront: Lets a client that knows `key` send the answer before it is asked.

        Raises:
            DefinitionError: `answer` cannot be a form, or `upfront` has no `key`.
            ProtocolError: When awaited, if the client takes no such question or its answer does not
                fit.
        """
        from mcpkit.server.functions.questions import form

        return form(self._execution.recording(), message, answer, key, upfront)

    def confirm(self, message: str, *, key: str | None = None) -> Question[bool]:
        """Ask the user for a yes. Anything else is False.

        As with `ask`, the function runs again from its start once the answer has come.

        Args:
            message: What the user is asked to agree to.
            key: The question's name on the wire; by default one is made up.

        Raises:
            ProtocolError: When awaited, if the client takes no such question or its answer does not
                fit.
        """
        from mcpkit.server.functions.questions import confirmation

        return confirmation(self._execution.recording(), message, key)

    def ask_url(self, message: str, url: str, *, key: str | None = None) -> Question[bool]:
        """Ask the user to open a page. True means that they agreed to, not that they finished.

        Args:
            message: Why the user should go there.
            url: The page. Use one for secrets, which must never be typed into a form.
            key: The question's name on the wire; by default one is made up.

        Raises:
            ProtocolError: When awaited, if the client takes no such question or its answer does not
                fit.
        """
        from mcpkit.server.functions.questions import visit

        return visit(self._execution.recording(), message, url, key)

    def sample(
        self,
        messages: str | Sequence[str | Message],
        *,
        max_tokens: int = 1000,
        system: str | None = None,
        temperature: float | None = None,
        key: str | None = None,
    ) -> Question[Message]:
        """Ask the client's model for a reply.

        Args:
            messages: The conversation so far. Plain text is the user's.
            max_tokens: The most that the reply may take.
            system: A system prompt.
            temperature: How freely the model chooses its words.
            key: The question's name on the wire; by default one is made up.

        Raises:
            ProtocolError: When awaited, if the client takes no such question or its answer does not
                fit.
        """
        from mcpkit.server.functions.questions import sampling

        options = present(maxTokens=max_tokens, systemPrompt=system, temperature=temperature)
        return sampling(self._execution.recording(), messages, options, key)

    def roots(self, *, key: str | None = None) -> Question[list[str]]:
        """Ask for the URIs of the client's roots.

        Args:
            key: The question's name on the wire; by default one is made up.

        Raises:
            ProtocolError: When awaited, if the client takes no such question or its answer does not
                fit.
        """
        from mcpkit.server.functions.questions import roots

        return roots(self._execution.recording(), key)

    def gather(self, *questions: Question[Any]) -> Question[tuple[Any, ...]]:
        """Ask several questions in one round, and get their answers as a tuple.

        Args:
            *questions: What `ask`, `confirm` and the like return, not yet awaited.
        """
        from mcpkit.server.functions.questions import Together

        return Together(self._execution.recording(), questions)

    @overload
    def once(self, fn: Callable[..., Awaitable[T]], /, *args: Any) -> Question[T]: ...
    @overload
    def once(self, fn: Callable[..., T], /, *args: Any) -> Question[T]: ...
    def once(self, fn: Callable[..., Any], /, *args: Any) -> Question[Any]:
        """Run `fn(*args)` and record its result, so that a replay does not run it again.

        Await the result, or in a plain `def` call its `wait()`. It is recorded as JSON, and comes
        back as the return type that `fn` hints. Steps are known by function name and order.

        Args:
            fn: A plain or async function.
            *args: Its arguments. For keywords, use `functools.partial`.

        Raises:
            DefinitionError: `fn` is not a function, or its result cannot be recorded.
        """
        from mcpkit.server.functions.steps import Step

        execution = self._execution
        in_thread = execution.in_thread if execution.threaded else None
        return Step(execution.recording(), fn, args, in_thread)

    def run_async(self, fn: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        """From a plain `def`, run `fn(*args)` on the server's event loop, and wait for it.

        Args:
            fn: An async function.
            *args: Its arguments.

        Raises:
            DefinitionError: It was called on the event loop, which it would block.
            ToolError: The request ended first, so `fn` was cancelled.
        """
        from mcpkit.server.functions.from_thread import run_on_loop

        return run_on_loop(self._execution, fn, args)
