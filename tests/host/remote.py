"""The subject, served over HTTP on loopback from a thread."""

import asyncio
import contextvars
import socket
import threading
from contextlib import contextmanager, suppress

from mcpkit.server.auth import Auth, StaticTokens
from tests.host.subject import build


@contextmanager
def remote(server=None, token=None, **options):
    if token:
        options["auth"] = Auth(StaticTokens({token: "ann"}))
    listener, loop = socket.create_server(("127.0.0.1", 0)), asyncio.new_event_loop()
    serving = (server or build()).serve("http", sock=listener, **options)
    task = loop.create_task(serving, context=contextvars.Context())  # The test may run on trio.

    def serve():
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: loop):
            loop.run_until_complete(task)

    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(30)
