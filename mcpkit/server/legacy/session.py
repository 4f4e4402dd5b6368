"""What a handshake established, put back into each request for the stateless core."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import anyio
from pydantic_core import from_json, to_json

from mcpkit.errors import ProtocolError
from mcpkit.protocol import messages
from mcpkit.protocol.messages import Json, present
from mcpkit.protocol.names import (
    CANCELLED,
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    HANDSHAKE_METHODS,
    INTERNAL_ERROR,
    LEGACY_VERSIONS,
    LIST_CHANGES,
    LOG_LEVEL_KEY,
    LOG_LEVELS,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    MODERN_VERSION,
    RESOURCE_UPDATED,
    VERSION_KEY,
)
from mcpkit.server.core.changes import MAX_SUBSCRIPTIONS, Change, Listener
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.failures import failure
from mcpkit.server.core.request import Caller, Request, invalid_params, member
from mcpkit.server.core.results import Result, decoded
from mcpkit.server.legacy import shapes
from mcpkit.server.legacy.outboxes import Acknowledgement, Notifications
from mcpkit.support.loop import Background, Promise
from mcpkit.support.text import quoted, shorten

if TYPE_CHECKING:
    from mcpkit.transports.base import Outbox

MAX_ROUNDS = 32
UNFIT = "The message has a number that is too large, or is nested too deeply."


class Session:
    """One handshake-era client. `version` is None until it has initialized.

    `excuse` is added to the error of a call that needs more than the client can be asked for.
    """

    def __init__(self, endpoint: Dispatcher, excuse: str = "") -> None:
        self._excuse = excuse
        self.version: str | None = None
        self.meet({}, None)
        # These revisions let a server log before the client has chosen a level.
        self.log_level = "info"
        self.subscriptions: set[str] = set()
        self._endpoint = endpoint
        self._listeners: set[Listener] = set()
        self._asked: dict[str, Promise[Json]] = {}
        self._closed = False

    def meet(self, capabilities: Json, client_info: Json | None) -> None:
        """Note what the client has said of itself."""
        self.capabilities, self.client_info = capabilities, client_info
        said = {CAPABILITIES_KEY: capabilities, CLIENT_INFO_KEY: client_info}
        # As JSON, so that each request has a copy of its own, which middleware may change.
        self._established = to_json(present(**said) | {VERSION_KEY: MODERN_VERSION})

    async def answer(self, message: Json, caller: Caller) -> bytes:
        """The encoded reply to a request. Only cancellation is raised."""
        try:
            return await self.succeed(message, caller)
        except ProtocolError as error:
            return messages.error_response(message["id"], error)

    async def succeed(self, message: Json, caller: Caller) -> bytes:
        """The same, except that an error is raised, as ProtocolError."""
        method = message["method"]
        try:
            params = member(message, "params", dict, {})
            if method not in HANDSHAKE_METHODS:
                return await self._rounds(message, params, caller)
            if method == "initialize":
                result = await self._initialize(message, params, caller)
            elif method == "resources/subscribe":
                result = await self._subscribe(message, member(params, "uri", str), caller)
            else:
                result = self._locally(method, params)
            return messages.response(message["id"], result)
        except ProtocolError as error:
            if error.code == MISSING_CAPABILITY and self._excuse:
                error = ProtocolError(error.code, f"{error.message} {self._excuse}", error.data)
            if error.code == MISSING_CAPABILITY and method == "tools/call":
                return messages.response(message["id"], failure(error.message))
            raise shapes.error(method, error) from None

    def _locally(self, method: str, params: Json) -> Json:
        """The methods that have no counterpart in 2026-07-28, and so meet no middleware."""
        if method == "logging/setLevel":
            if params.get("level") not in LOG_LEVELS:
                raise invalid_params(f'"level" must be one of {", ".join(LOG_LEVELS)}.')
            self.log_level = params["level"]
        elif method == "resources/unsubscribe":
            self.subscribe(self.subscriptions - {member(params, "uri", str)})
        return {}

    async def _initialize(self, message: Json, params: Json, caller: Caller) -> Json:
        requested = member(params, "protocolVersion", str)
        params = _copy(params)
        version = requested if requested in LEGACY_VERSIONS else LEGACY_VERSIONS[0]
        declared = member(params, "capabilities", dict, {})
        info = member(params, "clientInfo", dict, {})
        named = {key: str(info.get(key, "")) for key in ("name", "version")}
        self.meet(shapes.client_capabilities(declared, version), info | named if info else None)
        try:
            found = await self._stand_in(message, "server/discover", {}, caller, version)
        except ProtocolError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            found = self._endpoint.discovery  # Middleware refuses it, to make clients shake hands.
        self.version = version
        return present(
            protocolVersion=version,
            capabilities=shapes.server_capabilities(found.get("capabilities", {}), version),
            serverInfo=shapes.server_info(self._endpoint.info, version),
            instructions=found.get("instructions"),
        )

    async def _subscribe(self, message: Json, uri: str, caller: Caller) -> Json:
        if len(self.subscriptions | {uri}) > MAX_SUBSCRIPTIONS:
            raise invalid_params(f"The limit is {MAX_SUBSCRIPTIONS} subscriptions. End one.")
        heard = Acknowledgement()
        inner = caller.through(heard)
        inner.end()  # The stream closes as soon as it is granted, since the session has its own.
        params = {"notifications": {"resourceSubscriptions": [uri]}}
        await self._stand_in(message, "subscriptions/listen", params, inner, self.version)
        if uri not in heard.granted:
            raise invalid_params(f"{quoted(uri)} is not a resource that you may read.")
        self.subscribe(self.subscriptions | {uri})
        return {}

    async def _stand_in(
        self, message: Json, method: str, params: Json, caller: Caller, version: str | None
    ) -> Json:
        """Make the request of 2026-07-28 that does the job of `message`."""
        params = _copy(params | {"_meta": self._meta(message.get("params") or {})})
        modern = {"id": message["id"], "method": method, "params": params}
        request = Request(modern, caller, version or LEGACY_VERSIONS[0])
        try:
            return decoded(await self._endpoint.handle(request))
        except BaseException as error:
            outcome = self._endpoint.recover(error, request)
        assert isinstance(outcome, ProtocolError)  # Only a tool's failure is a result.
        raise outcome

    def _meta(self, params: Json) -> Json:
        """A request's `_meta`, with what the handshake established."""
        own = member(params, "_meta", dict, {})
        return {**own, **from_json(self._established), LOG_LEVEL_KEY: self.log_level}

    def _modern(self, params: Json) -> Json:
        """A request's parameters as 2026-07-28 has them, before any question is answered."""
        params = {**params, "_meta": self._meta(params)}
        params.pop("requestState", None)
        params.pop("inputResponses", None)
        return params

    async def _rounds(self, message: Json, params: Json, caller: Caller) -> bytes:
        """Make the request, and again with the answers for as long as it has questions."""
        version, endpoint = self.version or LEGACY_VERSIONS[0], self._endpoint
        kept = to_json(params)  # Middleware may change what one round is given.
        params, outbox = self._modern(params), caller.outbox
        if "progressToken" in params["_meta"]:
            outbox = Notifications(outbox, version)
        inner = caller.through(outbox)
        try:
            for _ in range(MAX_ROUNDS):
                request = Request({**message, "params": params}, inner, version)
                try:
                    result = await endpoint.handle(request)
                    if not isinstance(result, dict) or result.get("resultType") != "input_required":
                        return self._reply(request, result)
                except BaseException as error:
                    if isinstance(outcome := endpoint.recover(error, request), ProtocolError):
                        raise outcome from None
                    return self._reply(request, outcome)
                questions = (result.get("inputRequests") or {}).items()
                answers = {key: await self.ask(each, caller.outbox) for key, each in questions}
                resumed = present(inputResponses=answers, requestState=result.get("requestState"))
                params = self._modern(from_json(kept)) | _copy(resumed)
        finally:
            inner.end()  # Whatever was held for an answer will get none now.
        raise ProtocolError(
            INTERNAL_ERROR, f"The call still had questions after {MAX_ROUNDS} rounds."
        )

    def _reply(self, request: Request, result: Result) -> bytes:
        tool = self._endpoint.registry.features["tools"].get(str(request.params.get("name")))
        schema = tool.definition.get("outputSchema") if tool else None
        old = shapes.encoded(request.method, result, request.protocol_version, schema)
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (to_json(request.id), old)

    async def ask(self, question: Json, outbox: Outbox) -> Json:
        # Random, so that no two replicas choose the same id.
        id = f"ask-{os.urandom(12).hex()}"
        params = shapes.question(question, id, self.version or LEGACY_VERSIONS[0])
        timeout = self._endpoint.limits.answer_timeout
        self._asked[id] = asked = Promise[Json]()
        if self._closed:
            asked.resolve({"error": "the connection ended"})
        else:
            outbox.send(messages.request(id, question["method"], params))
        reply: Json = {"error": f"no answer came in {timeout:g} s"}
        try:
            with anyio.move_on_after(timeout):
                reply = await asked.wait()
        finally:
            del self._asked[id]
            if not asked.done:
                outbox.send(messages.notification(CANCELLED, {"requestId": id}))
        if not isinstance(answer := reply.get("result"), dict):
            error = reply.get("error")
            reason = shorten(str(error.get("message") if isinstance(error, dict) else error))
            raise ProtocolError(MISSING_CAPABILITY, f"The client could not be asked: {reason}.")
        return answer

    def accept(self, message: Json) -> bool:
        """Take a response or a notification, and say whether a question was waiting for it."""
        if "method" not in message and (asked := self._asked.get(str(message.get("id")))):
            asked.resolve(message)
            return True
        return False

    def _followed(self) -> list[Change]:
        lists: list[Change] = [(method, None) for method in LIST_CHANGES.values()]
        return lists + [(RESOURCE_UPDATED, uri) for uri in self.subscriptions]

    def subscribe(self, uris: set[str]) -> None:
        self.subscriptions = uris
        for listener in self._listeners:
            self._endpoint.changes.follow(listener, self._followed())

    def start_pushing(self, caller: Caller) -> Background:
        """Send changes from this moment until the task is cancelled or the session closes."""
        listen = {"id": 0, "method": "subscriptions/listen", "params": {"_meta": self._meta({})}}
        request = Request(listen, caller, self.version or LEGACY_VERSIONS[0])
        listening = ExitStack()
        listener = listening.enter_context(self._endpoint.changes.listener(self._followed()))
        self._listeners.add(listener)
        listening.callback(self._listeners.discard, listener)

        async def push() -> None:
            with listening:
                await listener.deliver(
                    caller.outbox, partial(self._endpoint.access.may_hear, request)
                )

        return Background(push)

    def close(self) -> None:
        """No more messages will come from the client."""
        self._closed = True
        for asked in self._asked.values():
            asked.resolve({"error": "the connection ended"})
        for listener in self._listeners:
            listener.end()


def _copy(params: Json) -> Json:
    try:
        copy: Json = messages.decode(messages.encode(params))
    except ValueError:  # 1e999 is read as infinity, which cannot be written.
        raise invalid_params(UNFIT) from None
    return copy
