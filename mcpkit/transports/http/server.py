"""Serving the Streamable HTTP app with uvicorn."""

from __future__ import annotations

import errno
import os
import socket
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

import anyio
import uvicorn

from mcpkit.errors import ConfigError
from mcpkit.support.backend import declare_backend
from mcpkit.support.loop import Background, asyncio_loop
from mcpkit.support.text import quoted
from mcpkit.transports.base import Endpoint
from mcpkit.transports.http.connection import (
    FIRST_REQUEST_SECONDS,
    MAX_HEAD_BYTES,
    AsgiApp,
    Gate,
    gate_class,
    gated,
)

HOST, PORT = "127.0.0.1", 8000
# Longer than proxies and clients keep an idle connection, so that none is closed as it is reused.
IDLE_SECONDS = 75
_BACKLOG = 2048
_TICK_SECONDS = 0.01


def listen(host: str = HOST, port: int = PORT) -> socket.socket:
    if type(port) is not int or not 0 <= port <= 65535:
        raise ConfigError(f"The port must be a number from 0 to 65535, not {quoted(port)}.")
    try:
        found = socket.getaddrinfo(str(host).strip("[]"), port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])
        # With its protocol stated, asyncio turns Nagle's algorithm off for each connection.
        listener = socket.socket(family, kind, protocol)
        try:
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen(_BACKLOG)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {port} is already in use on {host}. "
                "Stop what is using it, or choose another with --port or port=."
            ) from None
        raise ConfigError(
            f"Cannot listen on {quoted(host)}, port {port}: {getattr(error, 'strerror', error)}. "
            "Choose another host or port."
        ) from None
    return listener


async def _close_idle(gates: set[Gate]) -> None:
    """uvicorn never gives up on a client that dawdles over its headers, or takes no reply."""
    while True:
        await anyio.sleep(IDLE_SECONDS)
        for gate in list(gates):
            gate.drop_if_idle()


async def _stop_accepting(server: uvicorn.Server, gates: set[Gate]) -> None:
    """Close the listener, and wait until each connection has either a request or gone."""
    with anyio.move_on_after(FIRST_REQUEST_SECONDS, shield=True):
        try:
            # asyncio accepts in two turns, and drops a connection if the listener closes between.
            await anyio.sleep(_TICK_SECONDS)
        finally:
            for listener in server.servers:
                listener.close()
        while True:
            for gate in gates:
                if not gate.leaving:
                    gate.leave()
            await anyio.sleep(_TICK_SECONDS)
            if all(gate.leaving and not gate.idle for gate in gates):
                return


async def _disconnect(gates: set[Gate]) -> None:
    try:
        with anyio.move_on_after(1, shield=True):  # For the last bytes to leave.
            while gates:
                await anyio.sleep(_TICK_SECONDS)
    finally:
        for gate in list(gates):
            gate.transport.abort()


def _configured(app: AsgiApp, gates: set[Gate]) -> uvicorn.Config:
    protocol: Any = partial(gate_class(), gates)
    config = uvicorn.Config(
        gated(app),
        interface="asgi3",
        http=protocol,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
    )
    config.load()
    return config


async def serve(
    endpoint: Endpoint,
    *,
    host: str = HOST,
    port: int = PORT,
    sock: socket.socket | None = None,
    _announce: Callable[[str], object] = lambda text: print(text, file=sys.stderr, flush=True),
    **options: Any,
) -> None:
    """Serve until cancelled; then stop listening, and give calls in flight the grace period."""
    if asyncio_loop() is None:
        raise ConfigError(
            "uvicorn runs on asyncio only. On trio, serve `server.asgi()` with Hypercorn."
        )
    if not isinstance(sock, socket.socket | None):
        raise ConfigError("sock must be a listening socket. For a descriptor: socket(fileno=N).")
    if host != HOST:  # Whoever is told to connect there must be let in.
        name, public = str(host).strip("[]"), options.get("public", ())
        public = public if isinstance(public, Iterable) and type(public) is not str else [public]
        options["public"] = [*public, f"[{name}]" if ":" in name else name]
    declare_backend()  # Requests inherit it, and anyio then need not work it out for each.
    app = endpoint.asgi(**options)
    gates: set[Gate] = set()
    config = _configured(app, gates)
    # `Server.serve` would take the process's signals, so its steps are taken here.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with closing(sock or listen(host, port)) as listener:
        try:
            async with app.lifespan():
                await server.startup([listener])
                reaper = Background(_close_idle, gates)
                try:
                    name, port = listener.getsockname()[:2]
                    url = f"http://{f'[{name}]' if ':' in name else name}:{port}{app.path}"
                    _announce(f"{endpoint.name} is serving at {url}")
                    await server.main_loop()
                finally:
                    reaper.cancel()
                    await _stop_accepting(server, gates)
        finally:
            await _disconnect(gates)
