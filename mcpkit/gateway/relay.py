"""Passes one request to a server and its result back, whichever era each side speaks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mcpkit.client import Client
from mcpkit.client.parties import OnBehalf
from mcpkit.client.session import WORK_METHODS
from mcpkit.errors import McpkitError, ProtocolError, ToolError, TransportError
from mcpkit.gateway.held import HeldCall, HeldCalls, binding, refuse
from mcpkit.gateway.replies import LogRoute, party_of, send_progress
from mcpkit.gateway.sole import SoleClient
from mcpkit.host.link import Link
from mcpkit.protocol import names
from mcpkit.protocol.messages import Json, encode, extensions_of, optional, present
from mcpkit.server.core.failures import not_found
from mcpkit.server.core.request import Request, invalid_params, member, principal
from mcpkit.server.endpoint import ServerEndpoint

if TYPE_CHECKING:
    from mcpkit.server.core.sealing import Sealer

TASK_PREFIX = "gw."
TASK_ID_SECONDS = 30 * 24 * 3600
# These speak of the connection to the server, and a client would take them for its own.
_HOP_CODES = (
    *(names.PARSE_ERROR, names.INVALID_REQUEST, names.METHOD_NOT_FOUND, names.FORBIDDEN),
    *(names.HEADER_MISMATCH, names.UNSUPPORTED_VERSION),
)


class UnsentError(ToolError):
    """The server cannot have heard of the call."""


def for_client(error: McpkitError, request: Request | None = None) -> ProtocolError | ToolError:
    if isinstance(error, ToolError):
        return error
    if not isinstance(error, ProtocolError):
        unsent = isinstance(error, TransportError) and not error.may_have_arrived
        return (UnsentError if unsent else ToolError)(f"MCP error: {error}")
    if error.code in _HOP_CODES:
        return ProtocolError(names.INTERNAL_ERROR, error.message)
    if error.code == names.LEGACY_RESOURCE_NOT_FOUND:
        if request and request.method == "resources/read":
            return not_found(request.params["uri"])
        return ProtocolError(names.INVALID_PARAMS, error.message, error.data)
    if error.code in names.RESERVED_CODES and not _is_defined(error, request):
        return ProtocolError(names.INTERNAL_ERROR, error.message, error.data)
    return error


def _is_defined(error: ProtocolError, request: Request | None) -> bool:
    """Whether the server means by this reserved code what the client's revision does."""
    if error.code == names.LEGACY_URL_REQUIRED:
        return request is not None and request.protocol_version == "2025-11-25"
    explained = isinstance(error.data, dict) and "requiredCapabilities" in error.data
    return error.code == names.MISSING_CAPABILITY and explained


class Relay:
    """`guarded` says that a first round is checked, so that a later one must prove it had one."""

    def __init__(
        self, endpoint: ServerEndpoint, link_of: Callable[[str], Link], guarded: Callable[[], bool]
    ) -> None:
        self.held = HeldCalls(endpoint.limits.answer_timeout)
        self.sole: SoleClient | None = None
        self._endpoint = endpoint
        self._link_of = link_of
        self._guarded = guarded

    def stray(self, link: Link, method: str, params: Json) -> Awaitable[Json]:
        """Answer a server's question that names no call."""
        return (self.sole or self.held).stray(link, method, params)

    async def connected(self, link: Link) -> Link:
        try:
            await link.ready()
        except McpkitError as error:
            raise for_client(error) from None
        return link

    async def forward(self, link: Link, request: Request, **own: Any) -> Json:
        """Send `request` on, with `own` in place of the members that name the gateway's things."""
        params = {**request.params, **own}
        # To the server all callers are one, so its state is tied to each here.
        sealed = self._guarded() or request.identity is not None
        try:
            if self.held.owns(state := params.get("requestState")):
                result = await self.held.resume(request)
            else:
                if sealed and state is not None:
                    del params["requestState"]
                    params |= self._endpoint.sealer.open(str(state), binding(request))
                result = await self._send(link, request, params)
        except McpkitError as error:
            raise for_client(error, request) from None
        kind = result.get("resultType")
        if kind == "task":
            result["taskId"] = self._handle(link, str(result.get("taskId")), request)
        elif kind == "input_required" and sealed and not self.held.owns(result.get("requestState")):
            theirs = present(requestState=result.get("requestState"))
            result["requestState"] = self._endpoint.sealer.seal(theirs, binding(request))
        elif result.get("isError"):
            result = link.secrets.redactor.value(result)
        if not isinstance(result.get("_meta", {}), dict):
            del result["_meta"]
        return result

    async def _send(self, link: Link, request: Request, params: Json) -> Json:
        method, redactor = request.method, link.secrets.redactor
        tool = params["name"] if method == "tools/call" else None
        params["_meta"] = meta = dict(params["_meta"])
        meta.pop("progressToken", None)
        level, party = meta.get(names.LOG_LEVEL_KEY), party_of(request)
        if logs := LogRoute(party, level, redactor) if level else None:
            logs.send_on(request)

        def straight(client: Client) -> Awaitable[Json]:
            progress = partial(send_progress, request, redactor)
            return client.request(
                method,
                params,
                answer=False,
                wait=False,
                on_progress=progress,
                on_log=logs,
                on_input=OnBehalf(party, refuse),
            )

        if (upstream := await link.ready()).protocol_version == names.MODERN_VERSION:
            try:
                return await link.use(straight, tool)
            except ProtocolError as error:
                if tool and (id := _task_in_doubt(error, upstream.capabilities)):
                    handle = self._handle(link, id, request)
                    message, data = error.message.replace(id, handle), {"taskId": handle}
                    raise ProtocolError(error.code, message, error.data | data) from None
                if not _wants_tasks(error):
                    raise
            # The tool runs only as a task, which the gateway follows for a client that cannot.
            extensions = {**extensions_of(request.capabilities), names.TASKS_EXTENSION: {}}
            meta[names.CAPABILITIES_KEY] = {**request.capabilities, "extensions": extensions}
        elif "requestState" in params:
            raise invalid_params('"requestState" is not from this gateway. Make the call afresh.')
        else:
            params.pop("task", None)
        call = HeldCall(link, request, logs)

        async def holding(client: Client) -> Json:
            if self.sole and method in WORK_METHODS:  # A list cannot stop to ask for roots.
                await self.sole.before_call(call, client)
            return await client.request(
                method,
                params,
                on_input=OnBehalf(party, call.ask),
                on_progress=call.progress,
                on_log=logs,
            )

        return await self.held.run(call, partial(link.use, holding, tool))

    @cached_property
    def _task_sealer(self) -> Sealer:
        from mcpkit.server.core.sealing import Sealer

        return Sealer(self._endpoint.state_keys, TASK_ID_SECONDS)

    def _handle(self, link: Link, id: str, request: Request) -> str:
        """A task's id as its caller alone can use it. It names the server, so nothing is kept."""
        owner = encode(principal(request.identity))
        return TASK_PREFIX + self._task_sealer.seal({"server": link.name, "id": id}, owner)

    async def task_request(self, request: Request, finish: Callable[[Link, Json], None]) -> Json:
        """`finish` treats a completed task's result as that of a plain call."""
        handle = member(request.params, "taskId", str)
        try:
            owner = encode(principal(request.identity))
            task = self._task_sealer.open(handle.removeprefix(TASK_PREFIX), owner)
            link = self._link_of(task["server"])
        except McpkitError:
            raise invalid_params("There is no such task. It may have expired.") from None
        params = {**request.params, "taskId": task["id"]}
        try:
            result = await link.use(lambda client: client.request(request.method, params))
        except McpkitError as error:
            raise for_client(error) from None
        outcome = optional(result, "result", dict)
        if outcome is None or outcome.get("isError"):
            result = link.secrets.redactor.value(result)
        if outcome is not None:
            finish(link, result["result"])
        return result | {"taskId": handle} if "taskId" in result else result


def _task_in_doubt(error: ProtocolError, capabilities: Json) -> str | None:
    """The id of a task that its server could not be sure of having queued."""
    has_tasks = names.TASKS_EXTENSION in extensions_of(capabilities)
    if has_tasks and error.code == names.INTERNAL_ERROR and isinstance(error.data, dict):
        id: str | None = optional(error.data, "taskId", str)
        return id
    return None


def _wants_tasks(error: ProtocolError) -> bool:
    needs = error.data if isinstance(error.data, dict) else {}
    for key in ("requiredCapabilities", "extensions"):
        needs = optional(needs, key, dict) or {}
    return error.code == names.MISSING_CAPABILITY and names.TASKS_EXTENSION in needs
