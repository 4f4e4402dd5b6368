"""The call behind a task: who may make one, what is saved of it, and how it is made again."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from mcpkit.errors import ProtocolError, ToolError
from mcpkit.protocol.messages import Json, encode, extensions_of
from mcpkit.protocol.names import MISSING_CAPABILITY, MODERN_VERSION, TASKS_EXTENSION
from mcpkit.server.core.request import Caller, Identity, Request, caller_of
from mcpkit.server.functions.home import Home
from mcpkit.server.functions.replay import Replay
from mcpkit.support.threads import ThreadPool

if TYPE_CHECKING:
    from mcpkit.transports.base import CrashHandler, Outbox

MAX_STEP_BYTES = 1024 * 1024

_SECRET_NAME = re.compile("auth|cookie|credential|jwt|key|passw|secret|session|signature|token")


def takes_tasks(request: Request) -> bool:
    declared = TASKS_EXTENSION in extensions_of(request.capabilities)
    return declared and request.protocol_version == MODERN_VERSION


def require_tasks(request: Request, what: str) -> None:
    if not takes_tasks(request):
        raise ProtocolError(
            MISSING_CAPABILITY,
            f"{what} needs a client of MCP {MODERN_VERSION} with the extension {TASKS_EXTENSION}.",
            {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}},
        )


class TaskReplay(Replay):
    """`on_step` is called, from any thread, when there is a new step to save."""

    def __init__(
        self, capabilities: Json, state: Json, responses: Json, on_step: Callable[[], object]
    ) -> None:
        super().__init__(capabilities, state, responses)
        self.steps = _Steps(self.steps, on_step)

    def input_required(self, request: Request, home: Home) -> Json:
        return {"inputRequests": self.pending}


class _Steps(dict[str, Any]):
    def __init__(self, steps: Json, on_step: Callable[[], object]) -> None:
        super().__init__(steps)
        self._on_step = on_step
        self._bytes = len(encode(steps))

    def __setitem__(self, key: str, value: Any) -> None:
        self._bytes += len(key) + len(encode(value))
        if self._bytes > MAX_STEP_BYTES:
            raise ToolError(
                f"The recorded steps exceed {MAX_STEP_BYTES:,} bytes. "
                "Record an id in ctx.once, not the data."
            )
        super().__setitem__(key, value)
        self._on_step()


def saved_call(request: Request) -> Json:
    """What a task keeps of the request that made it. Credentials are not written down."""
    identity, params = request.identity, request.params
    headers = {k: v for k, v in request.headers.items() if k != caller_of(request).key_header}
    return {
        "id": request.id,
        "params": {"arguments": params.get("arguments"), "_meta": request.meta},
        "responses": params.get("inputResponses") or {},
        "identity": identity and to_jsonable_python(_fields(identity), fallback=str),
        "headers": {k: v for k, v in headers.items() if not _SECRET_NAME.search(k)},
        "query": {k: v for k, v in request.query.items() if not _SECRET_NAME.search(k.lower())},
        "address": caller_of(request).address,
    }


def maker_of(call: Json) -> Identity | None:
    return Identity(**call["identity"]) if call["identity"] else None


def _fields(identity: Identity) -> Json:
    names = Identity.__dataclass_fields__
    return {name: getattr(identity, name) for name in names} | {"claims": dict(identity.claims)}


class TaskRequest(Request):
    """A saved call, made again."""

    __slots__ = ("replay", "threads")
    replay: TaskReplay

    def __init__(
        self, call: Json, tool: str, outbox: Outbox, on_crash: CrashHandler, threads: ThreadPool
    ) -> None:
        # Threads of their own, so that long tasks cannot starve plain calls.
        self.threads = threads
        params = call["params"] | {"name": tool}
        params["_meta"]["progressToken"] = "task"
        message = {"id": call["id"], "method": "tools/call", "params": params}
        caller = Caller(outbox, maker_of(call), call["headers"], call["address"], on_crash)
        caller.query = call.get("query", {})
        super().__init__(message, caller)
