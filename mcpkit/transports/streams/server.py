"""Serves one client on a byte stream: concurrent requests, cancellation and an orderly end.

Requests wait in a queue for a slot. Each then runs in a task and a context of its own. An idle
connection has the next task ready, so that a request does not wait for one to be set up.
"""

from __future__ import annotations

import contextvars
import logging
from collections import OrderedDict
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.bulk import parse_bounded
from mcpkit.protocol.framing import LineFramer
from mcpkit.protocol.messages import Json, MessageError, RequestId, cancelled_id, error_response
from mcpkit.protocol.names import BUSY, INTERNAL_ERROR, INVALID_REQUEST
from mcpkit.support.backend import declare_backend
from mcpkit.support.loop import Background, Promise, Waiter, spawn, waiter_factory, wake
from mcpkit.transports.base import CrashHandler, Endpoint
from mcpkit.transports.streams.outbox import STREAM_ERRORS, StreamOutbox
from mcpkit.transports.streams.pipes import PipeStream

if TYPE_CHECKING:
    from anyio.abc import ByteStream

log = logging.getLogger("mcpkit.server")

# Reading pauses while this much input waits for its turn.
MAX_QUEUED_BYTES = 1024 * 1024
# If no slot comes free for this long, reading goes on: what would free one may be unread.
JAM_SECONDS = 1.0
# After the end of input, how long the client may take none of its replies.
STALL_SECONDS = 30.0
# How long cancelled requests get to tidy up, and last replies to leave, at the end.
_LAST_SECONDS = 1.0
# Listeners have a limit of their own, and a ping asks whether a busy server is alive.
_NEED_NO_SLOT = ("subscriptions/listen", "ping")
_REFUSAL_BYTES = 512
_CANCELLED = ProtocolError(INTERNAL_ERROR, "The server cancelled this request.")


async def serve_stream(
    endpoint: Endpoint, stream: ByteStream, *, on_crash: CrashHandler | None = None
) -> None:
    """Serve newline-delimited MCP on `stream` until its input ends, then close it.

    If this is cancelled, the requests in flight still get the server's grace period.

    Args:
        endpoint: What `Transport.serve` was given, or `server.endpoint`.
        stream: Any anyio byte stream.
        on_crash: Told of each unexpected exception in an author's function.
    """
    async with endpoint.running():
        connection = _Connection(endpoint, stream, on_crash)
        job = Background(connection.run)
        try:
            await job.wait()
        finally:
            connection.hurry()
            with anyio.CancelScope(shield=True):
                await job.wait()
                await anyio.aclose_forcefully(stream)


class _Call:
    """A request, or the refusal of a message. It has a `scope` once it has begun."""

    __slots__ = ("message", "scope", "size")

    def __init__(self, message: Json | MessageError, size: int) -> None:
        self.message, self.size = message, size
        self.scope: anyio.CancelScope | None = None


class _Queue:
    """Calls in the order of their arrival. Those that need no slot pass those that lack one."""

    def __init__(self, slots: int) -> None:
        self.free_slots = slots
        self.size = 0
        self._all: OrderedDict[_Call, None] = OrderedDict()
        self._slotless: OrderedDict[_Call, None] = OrderedDict()

    def ready(self) -> int:
        """How many could begin now."""
        return min(len(self._all), self.free_slots + len(self._slotless)) if self._all else 0

    def add(self, call: _Call, needs_slot: bool) -> None:
        self._all[call] = None
        self.size += call.size
        if not needs_slot:
            self._slotless[call] = None

    def remove(self, call: _Call) -> None:
        del self._all[call]
        self._slotless.pop(call, None)
        self.size -= call.size

    def take(self) -> tuple[_Call, bool]:
        """The next call that is ready, and whether it has taken a slot."""
        call = next(iter(self._all if self.free_slots else self._slotless))
        needs_slot = call not in self._slotless
        self.free_slots -= needs_slot
        self.remove(call)
        return call, needs_slot

    def clear(self) -> None:
        self._all.clear()
        self._slotless.clear()
        self.size = 0


class _Connection:
    def __init__(
        self, endpoint: Endpoint, stream: ByteStream, on_crash: CrashHandler | None
    ) -> None:
        self._stream = stream
        self._grace = endpoint.shutdown_grace
        self._max_requests = endpoint.max_requests
        self._max_bytes = endpoint.max_message_bytes
        self._framer = LineFramer(self._max_bytes)
        send_nowait = stream.send_nowait if isinstance(stream, PipeStream) else None
        self._outbox = StreamOutbox(stream, self._on_room, send_nowait)
        self._peer = endpoint.open(self._outbox, on_crash)
        self._queue = _Queue(self._max_requests)
        # The requests that are owed a reply, and those that run, which may have been cancelled.
        self._open: dict[RequestId, _Call] = {}
        self._running: set[anyio.CancelScope] = set()
        self._tasks: dict[object, object] = {}
        # How many tasks are on their way to a call, and what wakes the one that stands by.
        self._unbegun = 0
        self._spare: Waiter | None = None
        self._ended = False
        self._jammed = False
        self._moved: Promise[None] | None = None
        self._reading = anyio.CancelScope()
        # The class for this event loop, which `anyio.CancelScope()` would look up for each call.
        self._new_scope = type(self._reading)
        self._last_start = 0.0
        self._hard_deadline = float("inf")

    async def run(self) -> None:
        declare_backend()
        # Each request runs in a copy of this, so that none sees another's context variables.
        self._context = contextvars.copy_context()
        try:
            with self._reading, suppress(anyio.EndOfStream, *STREAM_ERRORS):
                await self._read()
            if not self._reading.cancel_called:
                self._take(self._framer.finish())
            await self._finish()
        finally:
            self._cancel_all()
            self._outbox.abort()

    def hurry(self) -> None:
        self._reading.cancel()
        self._hard_deadline = monotonic() + self._grace

    async def _read(self) -> None:
        while True:
            if isinstance(self._stream, PipeStream):
                await self._stream.receive_while(self._feed)
            else:
                while self._feed(await self._stream.receive()):
                    pass
            while not self._has_room():
                self._moved = moved = Promise[None]()
                await moved.wait_at_most(JAM_SECONDS)
                if not (moved.done or self._queue.free_slots):
                    self._jammed = True

    def _has_room(self) -> bool:
        return self._queue.size <= MAX_QUEUED_BYTES or (self._jammed and not self._outbox.full)

    def _feed(self, chunk: bytes) -> bool:
        """Take in a chunk, and say whether there is room for more."""
        self._take(self._framer.feed(chunk))
        return self._has_room()

    def _take(self, lines: list[bytes | MessageError]) -> None:
        for line in lines:
            try:
                if isinstance(line, MessageError):
                    raise line
                message = parse_bounded(line, self._max_bytes)
                if "id" in message and "method" in message:
                    self._admit(message, len(line))
                else:
                    self._note(message)
            except MessageError as error:
                # A copy, since the traceback holds the whole line.
                refusal = MessageError(error.code, error.message, error.id)
                self._queue.add(_Call(refusal, _REFUSAL_BYTES), needs_slot=False)
        self._attend()

    def _admit(self, message: Json, size: int) -> None:
        id, needs_slot = message["id"], message["method"] not in _NEED_NO_SLOT
        if id in self._open:
            problem = "That id belongs to a request in flight. Use a new id for each."
            raise MessageError(INVALID_REQUEST, problem, id)
        if self._jammed and needs_slot and self._queue.size > MAX_QUEUED_BYTES:
            problem = f"The server has its limit of {self._max_requests:,} calls. Try again."
            raise MessageError(BUSY, problem, id)
        self._open[id] = call = _Call(message, size)
        self._queue.add(call, needs_slot)

    def _note(self, message: Json) -> None:
        if (id := cancelled_id(message)) is None:
            self._peer.accept(message)
        elif call := self._open.pop(id, None):
            if call.scope is None:
                self._queue.remove(call)
            else:
                call.scope.cancel()

    def _on_room(self) -> None:
        if self._outbox.broken:
            self._reading.cancel()
        self._attend()

    def _attend(self) -> None:
        """Find a task for each call that can begin."""
        ready = self._queue.ready()
        while self._unbegun < ready and not self._outbox.full:
            self._unbegun += 1
            if self._spare is None:
                self._start_task(has_call=True)
            else:
                wake(self._spare)
                self._spare = None

    def _start_task(self, has_call: bool) -> None:
        key = object()
        self._tasks[key] = spawn(self._context.copy(), self._serve_next, key, has_call)

    async def _serve_next(self, key: object, has_call: bool) -> None:
        """A task picks its call only now, since trio starts tasks in any order."""
        self._unbegun -= has_call
        outbox, queue, call, has_slot = self._outbox, self._queue, None, False
        try:
            with self._new_scope() as scope:
                if not (queue.size or self._spare or self._ended):
                    await self._stand_by()
                if outbox.full or not queue.ready():
                    return
                call, has_slot = queue.take()
                if has_slot:
                    self._last_start, self._jammed = monotonic(), False
                if self._moved is not None and (has_slot or self._has_room()):
                    self._moved.resolve(None)
                await self._serve(call, scope)
        except Exception:
            log.exception("A request failed")
        finally:
            del self._tasks[key]
            queue.free_slots += has_slot
            self._attend()
            is_idle = queue.free_slots == self._max_requests and not queue.size
            if call and is_idle and not (self._spare or self._ended):
                self._start_task(has_call=False)

    async def _stand_by(self) -> None:
        self._spare = spare = waiter_factory()()
        try:
            await spare
        finally:
            if self._spare is spare:  # It was cancelled, or the connection has ended.
                self._spare = None
            else:
                self._unbegun -= 1

    async def _serve(self, call: _Call, scope: anyio.CancelScope) -> None:
        if isinstance(message := call.message, MessageError):
            self._reply(error_response(message.id, message))
            return
        call.scope, id = scope, message["id"]
        self._running.add(scope)
        try:
            self._settle(id, call, await self._peer.answer(message))
        finally:
            self._running.discard(scope)
            if self._open.get(id) is call:  # An author's code has cancelled its own task.
                self._settle(id, call, error_response(id, _CANCELLED))

    def _settle(self, id: RequestId, call: _Call, reply: bytes) -> None:
        """Reply, unless the client has cancelled the call."""
        if self._open.get(id) is call:
            del self._open[id]
            self._reply(reply)

    def _reply(self, reply: bytes) -> None:
        """Replies that are ready together leave in one write."""
        if self._unbegun:
            self._outbox.send_soon(reply)
        else:
            self._outbox.send(reply)

    def _cancel_all(self) -> None:
        self._ended = True
        self._open.clear()
        self._queue.clear()
        wake(self._spare)  # It finds no call, and ends.
        for scope in list(self._running):
            scope.cancel()

    async def _finish(self) -> None:
        self._peer.close()
        outbox, ended = self._outbox, monotonic()
        pause = 0.0
        while (self._open or self._queue.size or outbox.unsent) and not outbox.broken:
            deadline = max(ended, self._last_start) + self._grace
            if outbox.unsent:
                deadline = max(deadline, outbox.last_sent + STALL_SECONDS)
            elif self._queue.ready():
                deadline = self._hard_deadline
            if monotonic() > min(deadline, self._hard_deadline):
                break
            await anyio.sleep(pause)
            pause = min(pause + 0.001, 0.02)
        error = ProtocolError(INTERNAL_ERROR, "The server shut down before this request finished.")
        for id in self._open:
            outbox.send_soon(error_response(id, error))
        self._cancel_all()
        with anyio.move_on_after(_LAST_SECONDS):
            while self._running or outbox.unsent:
                await anyio.sleep(0.005)
