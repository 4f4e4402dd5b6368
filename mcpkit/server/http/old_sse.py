"""The HTTP+SSE transport of 2024-11-05: one stream a client, which carries every reply."""

from __future__ import annotations

import os
from urllib.parse import quote

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, RequestId, cancelled_id, error_response
from mcpkit.protocol.names import INVALID_REQUEST
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Caller, principal
from mcpkit.server.http.exchange import Exchange, Interrupted
from mcpkit.server.http.hosting import Hosting
from mcpkit.server.http.options import Settings
from mcpkit.server.http.refusals import Refusal, busy, too_many_sessions
from mcpkit.server.legacy.session import Session

# The parameter of the URL that a client is told to post to.
SESSION_PARAMETER = "session_id"


class _Client:
    def __init__(self, stream: Exchange, caller: Caller, endpoint: Dispatcher) -> None:
        self.stream = stream
        self.owner = principal(caller.identity)
        self.listener = caller
        self.session = Session(endpoint)
        self.pushing = False
        self.calls: dict[RequestId, Exchange] = {}


class OldSse:
    """A session lasts as long as its stream, and only the process that holds that knows it."""

    def __init__(self, endpoint: Dispatcher, settings: Settings, hosting: Hosting) -> None:
        self._endpoint = endpoint
        self._limit = settings.max_sessions
        self._hosting = hosting
        self._clients: dict[str, _Client] = {}

    async def stream(self, exchange: Exchange, caller: Caller, path: str) -> None:
        """Serve a GET. `path` is where its client can reach this endpoint."""
        if len(self._clients) >= self._limit:
            raise too_many_sessions(self._limit)
        ending = anyio.Event()
        self._hosting.listen_until(exchange, ending.set)
        id = os.urandom(24).hex()
        self._clients[id] = client = _Client(exchange, caller, self._endpoint)
        try:
            address = f"{quote(path)}?{SESSION_PARAMETER}={id}"
            exchange.write(b"event: endpoint\ndata: %b\n\n" % address.encode())
            await exchange.run(self._hold, client, ending)
        finally:
            del self._clients[id]
            client.pushing = True  # Too late to begin.
            client.session.close()
            for call in list(client.calls.values()):
                call.interrupt()
        await exchange.end_stream()

    async def _hold(self, client: _Client, ending: anyio.Event) -> None:
        await ending.wait()
        client.session.close()
        with anyio.move_on_after(self._endpoint.shutdown_grace):
            while client.calls:  # Their replies have no other way out.
                await anyio.sleep(0.01)

    async def take(self, exchange: Exchange, message: Json, caller: Caller) -> None:
        """Serve a POST."""
        client = self._clients.get(caller.query[SESSION_PARAMETER])
        # Someone else's session looks like none at all.
        if client is None or client.owner != principal(caller.identity):
            raise Refusal(404, "That session has ended, or is another replica's. Connect again.")
        if "method" in message and "id" in message:
            return await self._answer(client, exchange, message, caller)
        if (id := cancelled_id(message)) is None:
            client.session.accept(message)
        elif id in client.calls:
            client.calls[id].interrupt()
        return await exchange.reply(b"", 202)

    async def _answer(
        self, client: _Client, exchange: Exchange, message: Json, caller: Caller
    ) -> None:
        if (id := message["id"]) in client.calls:
            problem = "That id belongs to a request in flight. Use a new id for each."
            raise Refusal(400, ProtocolError(INVALID_REQUEST, problem))
        if client.stream.full:
            raise busy("Replies are waiting to be read from this session's stream.")
        caller.outbox, caller.query = client.stream, client.listener.query
        exchange.cancels = False
        with self._hosting.calls_for(message):
            client.calls[id] = exchange
            try:
                await exchange.reply(b"", 202)
                reply = await exchange.run(client.session.answer, message, caller)
                if client.session.version is not None and not client.pushing:
                    client.session.start_pushing(client.listener)
                    client.pushing = True
                client.stream.send(reply)
            except ProtocolError as error:  # There is no room for another listener.
                client.stream.send(error_response(id, error))
            except Refusal as refusal:
                client.stream.send(error_response(id, refusal.error))
            except Interrupted:
                if exchange.farewell is not None:
                    client.stream.send(error_response(id, exchange.farewell.error))
            finally:
                del client.calls[id]
