"""One connection's traffic: matches replies to requests, times them, and routes the rest."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from math import inf
from time import monotonic
from typing import Any

import anyio

from mcpkit.client.callbacks import MAX_QUEUED_EVENTS, Callback, Callbacks, notify
from mcpkit.client.inputs import ANSWERERS, Inputs
from mcpkit.client.mending import Mender
from mcpkit.client.parties import Unanswered, party_in
from mcpkit.client.types import CallOptions, Direction, LogMessage, OnWire, Progress
from mcpkit.errors import (
    McpkitError,
    ProtocolError,
    RequestTimeoutError,
    TransportError,
    blame,
    timed_out,
)
from mcpkit.protocol.messages import Json, RequestId, decode, encode, error_object, optional
from mcpkit.protocol.names import BUSY, INTERNAL_ERROR, LEGACY_URL_REQUIRED
from mcpkit.support.clock import Clock, Timer
from mcpkit.support.loop import Background, Waiter, waiter_factory, wake
from mcpkit.support.text import printable, quoted, shorten
from mcpkit.transports.connection import Connection, cancellation, log, undelivered

MAX_OPEN_QUESTIONS = 100
# How long a log line may be from a call that another party gave up. A question always may.
LATE_LOG_SECONDS = 600.0
MAX_PAGES_SHOWN = 20
# The requests that run an author's code, which may report progress, log and ask.
WORK_METHODS = frozenset({"tools/call", "prompts/get", "resources/read"})
_OPENING_METHODS = ("initialize", "server/discover")
# Those that the client sends for its own sake, whose progress is nobody's concern.
_OWN_METHODS = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")


class Call:
    """A request in flight. `waiter` is woken when it ends or has events for its caller."""

    timer: Timer

    def __init__(self, id: int, method: str, options: CallOptions) -> None:
        self.id = id
        self.method = method
        self.options = options
        self.outcome: Json | BaseException | None = None
        self.events: deque[tuple[Callback, object]] | None = None
        self.questions: tuple[Background, ...] = ()
        self.waiter: Waiter | None = None

    def tell(self, callback: Callback, event: object) -> None:
        if self.events is None:
            self.events = deque(maxlen=MAX_QUEUED_EVENTS)
        self.events.append((callback, event))
        wake(self.waiter)


class Session:
    connection: Connection

    def __init__(
        self,
        label: str,
        clock: Clock,
        inputs: Inputs,
        defaults: CallOptions,
        callbacks: Callbacks,
        on_wire: OnWire | None,
    ) -> None:
        self.label = label
        self.clock = clock
        self.inputs = inputs
        self.defaults = defaults
        self.callbacks = callbacks
        self.mender = Mender(label)
        self._on_wire = on_wire
        self.lost: TransportError | None = None
        self.over = anyio.Event()
        self.new_waiter = waiter_factory()
        self.on_notification: Callable[[str, Json], None] = lambda method, params: None
        self.on_lost: Callable[[TransportError], None] = lambda error: None
        # Is given a request's method and params before it is sent again to a server that has
        # changed meanwhile. It raises to prevent that.
        self.before_resend: Callable[[str, Json], Awaitable[None]] = _no_objection
        self.unanswered = Unanswered()
        self._last_id = 0
        # The last reply that fitted no request, and the last request that it may have been for.
        self._stray = (0, "")
        self._calls: dict[RequestId, Call] = {}
        self._questions: dict[RequestId, Background] = {}
        self._asking: set[anyio.CancelScope] = set()

    def send(self, message: Json) -> None:
        self.connection.send(message)
        self.observe("send", message)

    def observe(self, direction: Direction, message: Json) -> None:
        """Show `on_wire` a copy of a message, so that it can neither change nor fail a call."""
        if self._on_wire is None:
            return
        try:
            result = self._on_wire(direction, decode(encode(message)))
        except Exception:
            log.exception("on_wire failed")
        else:
            if isinstance(result, Awaitable):
                self.callbacks.put(lambda pending: pending, result)

    def start(
        self, method: str, params: Json, options: CallOptions, stamp: Json | None = None
    ) -> Call:
        """Send a request, with `stamp` in its `_meta`. Pass the call to `finish` or `abandon`."""
        if self.lost:
            raise undelivered(self.lost)
        id = self._last_id = self._last_id + 1
        # Progress is asked for even with no callback, because it extends the timeout.
        progress = (
            method in WORK_METHODS
            or ("on_progress" in options and method not in _OWN_METHODS)
            or "progressToken" in params.get("_meta", ())  # Another's token may be a call's id.
        )
        if stamp or progress:
            meta = {**(stamp or {}), **params.get("_meta", {})}
            params = {**params, "_meta": meta | {"progressToken": id} if progress else meta}
        self.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        call = self._calls[id] = Call(id, method, options)
        call.timer = self.clock.start(
            options.get("timeout") or inf,
            lambda: self._expire(id),  # Not `call`: that cycle would be work for the collector.
            options.get("max_timeout") or 0,
        )
        return call

    async def finish(self, call: Call) -> Json:
        """Wait for the result, running the call's callbacks in the caller's own task."""
        try:
            while call.outcome is None or call.events:
                if call.events:
                    await notify(*call.events.popleft())
                    if call.outcome is not None and monotonic() > call.timer.ceiling:
                        break
                else:
                    call.waiter = self.new_waiter()
                    await call.waiter
        except BaseException:
            self.abandon(call, "The caller gave up.")
            raise
        if isinstance(call.outcome, dict):
            return call.outcome
        raise call.outcome

    async def ask(self, requests: Json, options: CallOptions) -> Json:
        """Answer a round of questions, one at a time because a person may be answering."""
        limit = options.get("max_timeout") or inf
        with anyio.move_on_after(limit) as scope:
            self._asking.add(scope)
            try:
                answers = {}
                for key, request in requests.items():
                    wire = request if isinstance(request, dict) else {}
                    method, params = str(wire.get("method")), optional(wire, "params", dict) or {}
                    answers[key] = await self.inputs.answer(method, params, options)
                return answers
            finally:
                self._asking.discard(scope)
        if self.lost:
            raise copy(self.lost)
        error = RequestTimeoutError(f"A question was open for {limit:g} s. Raise max_timeout.")
        error.limit, error.seconds = "max_timeout", limit
        error.reason = f"A question was open for {limit:g} s."
        raise error

    def abandon(self, call: Call, reason: str, error: BaseException | None = None) -> None:
        if call.outcome is not None:
            return
        call.events = None  # A slow callback must not keep the caller from the news.
        if call.method in WORK_METHODS and (party := party_in(call.options)) is not None:
            self.unanswered.add(call.id, party)
        self._settle(call, error or McpkitError(reason))
        notice = None if call.method in _OPENING_METHODS else cancellation(call.id, reason)
        with suppress(McpkitError):
            self.connection.cancel(call.id, notice)

    def _settle(self, call: Call, outcome: Json | BaseException) -> None:
        del self._calls[call.id]
        self.clock.stop(call.timer)
        call.outcome = outcome
        for question in call.questions:
            question.cancel()
        wake(call.waiter)

    def _expire(self, id: int) -> None:
        if not (call := self._calls.get(id)):
            return
        timer = call.timer
        stray = self._stray[1] if call.id <= self._stray[0] else ""
        if timer.deadline <= monotonic():
            error = timed_out(self.label, f"answer {call.method}", "timeout", timer.seconds, stray)
        else:
            limit = call.options.get("max_timeout") or timer.seconds
            error = timed_out(self.label, f"finish {call.method}", "max_timeout", limit, stray)
        self.abandon(call, "The request timed out.", error)

    def fail(self, id: RequestId, error: BaseException) -> None:
        if call := self._find(id):
            self._settle(call, error)

    def lose(self, error: TransportError) -> None:
        if self.lost is None:
            self.lost = error
            self.over.set()
            for call in list(self._calls.values()):
                own = copy(error)
                own.__cause__ = error.__cause__
                self._settle(call, own)
            for question in self._questions.values():
                question.cancel()
            for scope in self._asking:
                scope.cancel()
            self.on_lost(error)

    def stop(self) -> None:
        """Cancel all that is in flight, because the client is closing."""
        text = f"The connection to {self.label[0].lower()}{self.label[1:]} was closed."
        self.on_lost = lambda error: None
        for call in list(self._calls.values()):
            self.abandon(call, "The client is closing.", TransportError(text))
        self.lose(TransportError(text))

    def _find(self, id: Any) -> Call | None:
        return self._calls.get(id if type(id) is int else id_number(id))

    def receive(self, message: Json, related: RequestId | None) -> None:
        self.observe("receive", message)
        method, id = message.get("method"), message.get("id")
        if method is None:
            if call := self._find(id):
                if (result := message.get("result")) == []:  # As PHP writes an empty object.
                    result = {}
                if type(result) is not dict or message.get("error"):
                    result = self._error(message, call)
                self._settle(call, result)
            elif 0 <= id_number(id) <= self._last_id:
                self.unanswered.answered(id_number(id))
            else:
                said = f"the error {quoted(message['error'])}" if "error" in message else "a reply"
                text = f" Meanwhile it sent {said} with the id {quoted(id)}, which fits no request."
                self._stray = (self._last_id, text)
        elif isinstance(method, str) and not self.lost:
            params = optional(message, "params", dict) or {}
            if isinstance(id, int | str):
                self._asked(id, method, params, related)
            else:
                self._notified(method, params, related)

    def _error(self, message: Json, call: Call) -> McpkitError:
        if error := message.get("error"):
            return error_from_wire(error)
        return blame(self.label, TransportError(f"answered {call.method} with no result object."))

    def _suspects(self, related: RequestId | None) -> list[Call]:
        """The calls that a message may belong to. Only HTTP says which."""
        if related is not None:
            return [call] if (call := self._calls.get(related)) else []
        return [call for call in self._calls.values() if call.method in WORK_METHODS]

    def parties(self) -> set[object]:
        """All who may be meant by a question that names no call."""
        running = {party_in(call.options) for call in self._suspects(None)}
        return running | self.unanswered.parties()

    def _options_for(
        self, calls: list[Call], keys: tuple[str, ...], absent: set[object]
    ) -> CallOptions:
        """Never a guess: one caller must not be shown what was meant for another."""
        first = calls[0].options if calls else self.defaults
        agreed = all(call.options.get(key) == first.get(key) for call in calls for key in keys)
        return first if agreed and absent <= {party_in(first)} else self.defaults

    def _notified(self, method: str, params: Json, related: RequestId | None) -> None:
        if method == "notifications/progress":
            call = self._find(params.get("progressToken"))
            done = optional(params, "progress", (int, float))
            if call and done is not None:
                call.timer.restart()
                if on_progress := call.options.get("on_progress"):
                    total = optional(params, "total", (int, float))
                    call.tell(on_progress, Progress(done, total, optional(params, "message", str)))
        elif method == "notifications/message":
            calls = self._suspects(related)
            absent = self.unanswered.parties(LATE_LOG_SECONDS) if related is None else set()
            if on_log := self._options_for(calls, ("on_log",), absent).get("on_log"):
                level, logger = optional(params, "level", str), optional(params, "logger", str)
                tell = calls[0].tell if len(calls) == 1 else self.callbacks.put
                tell(on_log, LogMessage(level or "info", params.get("data"), logger))
        elif method == "notifications/cancelled":
            id = optional(params, "requestId", (int, str))
            if question := self._questions.get(id):
                question.cancel()
            elif (call := self._find(id)) and call.method == "subscriptions/listen":
                self._settle(call, {})
        else:
            self.on_notification(method, params)

    def _asked(self, id: RequestId, method: str, params: Json, related: RequestId | None) -> None:
        if method == "ping":
            self._reply(id, {})
        elif len(self._questions) >= MAX_OPEN_QUESTIONS or id in self._questions:
            self._reply(id, ProtocolError(BUSY, "The client has too many open requests."))
        else:
            calls = self._suspects(related) if method != "roots/list" or related else []
            absent = self.unanswered.parties() if related is None else set()
            options = self._options_for(calls, ANSWERERS, absent)
            task = Background(self._answer, id, method, params, options, calls)
            self._questions[id] = task
            if len(calls) == 1:
                calls[0].questions += (task,)

    async def _answer(
        self, id: RequestId, method: str, params: Json, options: CallOptions, calls: list[Call]
    ) -> None:
        for call in calls:  # The server is not the one who is slow.
            call.timer.holds += 1
        try:
            answer = await self.inputs.answer(method, params, options)
            self.send({"jsonrpc": "2.0", "id": id, "result": answer})
        except ProtocolError as error:
            self._reply(id, error)
        except McpkitError as error:
            self._reply(id, ProtocolError(INTERNAL_ERROR, "The client could not answer."))
            if len(calls) == 1:
                self.abandon(calls[0], "The client could not answer.", error)
            else:
                log.error("%s", error, exc_info=error)
        finally:
            del self._questions[id]
            for call in calls:
                call.timer.holds -= 1
                call.timer.restart()

    def _reply(self, id: RequestId, answer: Json | ProtocolError) -> None:
        body = {"result": answer} if isinstance(answer, dict) else {"error": error_object(answer)}
        with suppress(McpkitError):
            self.send({"jsonrpc": "2.0", "id": id, **body})


async def _no_objection(method: str, params: Json) -> None:
    pass


def id_number(id: Any) -> int:
    """Some servers turn 7 into "7" or 7.0. What is no number gives -1."""
    digits = str(id).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 20 else -1


def _pages_to_visit(data: Json, said: str) -> str:
    """The user can act on such an error only by opening the URLs in its data."""
    lines = []
    for page in (optional(data, "elicitations", list) or [])[:MAX_PAGES_SHOWN]:
        url = optional(page, "url", str) if isinstance(page, dict) else None
        if url and url not in said.split():
            why = shorten(optional(page, "message", str) or "")
            lines.append(" ".join(f"{why} The user must first open {url}".split()))
    return printable("".join(f"\n{line}" for line in lines))


def error_from_wire(error: Any) -> ProtocolError:
    wire = error if isinstance(error, dict) else {"message": str(error)}
    code = optional(wire, "code", int)
    text = printable(optional(wire, "message", str) or "The server gave no reason for its error.")
    if code == LEGACY_URL_REQUIRED:
        text += _pages_to_visit(optional(wire, "data", dict) or {}, text)
    return ProtocolError(INTERNAL_ERROR if code is None else code, text, wire.get("data"))
