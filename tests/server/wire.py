"""Raw JSON-RPC to a server, in process or as a subprocess, with no client library in between."""

import json
import queue
import socket
import subprocess
import threading
from contextlib import asynccontextmanager, suppress
from itertools import count

import anyio
from anyio.abc import SocketStream

from mcpkit import Server
from mcpkit.plugin import serve_stream

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META = {VERSION: "2026-07-28", CAPABILITIES: {}}
ALL_QUESTIONS = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
YES = {"action": "accept", "content": {"confirm": True}}
PATIENCE = 60


def modern(id, method, meta=None, **params):
    params["_meta"] = META | (meta or {})
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"


def cancel(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def text(result):
    return "\n".join(block["text"] for block in result["content"])


def server_with(*sources, **options):
    server = Server("test", **options)
    server.add(*sources)
    return server


class Wire:
    """`others` gathers the messages that were not the awaited reply."""

    def __init__(self, stream):
        self.stream = stream
        self.meta = {}
        self.legacy = False
        self.others = []
        self.answers = []
        self._ids = count(1)
        self._buffer = b""

    async def send(self, *messages):
        await self.stream.send(b"".join(map(line, messages)))

    async def receive(self):
        with anyio.fail_after(PATIENCE):
            while b"\n" not in self._buffer:
                self._buffer += await self.stream.receive()
        first, _, self._buffer = self._buffer.partition(b"\n")
        return json.loads(first, parse_constant=lambda name: 1 / 0)

    async def reply(self, method, meta=None, **params):
        message = modern(next(self._ids), method, self.meta | (meta or {}), **params)
        if self.legacy:
            message["params"]["_meta"] = meta or {}
        await self.send(message)
        while (found := await self.receive()).get("id") != message["id"]:
            self.others.append(found)
            if "id" in found and "method" in found:
                await self.send({"jsonrpc": "2.0", "id": found["id"], **self.answers.pop(0)})
        return found

    async def result(self, method, meta=None, **params):
        reply = await self.reply(method, meta, **params)
        assert "result" in reply, reply
        return reply["result"]

    async def error(self, method, meta=None, **params):
        reply = await self.reply(method, meta, **params)
        assert "error" in reply, reply
        return reply["error"]

    async def call(self, name, /, **arguments):
        return await self.result("tools/call", name=name, arguments=arguments)

    async def tool(self):
        (only,) = (await self.result("tools/list"))["tools"]
        return only

    async def initialize(self, version="2025-11-25", capabilities=None):
        self.legacy = True
        info = {"name": "old", "version": "1"}
        return await self.result(
            "initialize", protocolVersion=version, capabilities=capabilities or {}, clientInfo=info
        )


def _connected_pair():
    # Over TCP, since anyio's UNIX streams can break the asyncio loop when they are cancelled.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = socket.create_connection(listener.getsockname()), listener.accept()[0]
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for buffer in socket.SO_SNDBUF, socket.SO_RCVBUF:  # Small, as a pipe's is.
            end.setsockopt(socket.SOL_SOCKET, buffer, 128 * 1024)
    return ends


@asynccontextmanager
async def wire(*sources, on_crash=None, **options):
    """Connect to a Server, or to one made of `sources`."""
    server = sources[0] if isinstance(sources[0], Server) else server_with(*sources, **options)
    near_end, far_end = [await SocketStream.from_socket(end) for end in _connected_pair()]

    async def serve():
        await serve_stream(server.endpoint, far_end, on_crash=on_crash)

    failure = None
    async with anyio.create_task_group() as group:
        group.start_soon(serve)
        async with near_end:
            try:
                yield Wire(near_end)
            except Exception as error:
                failure = error
    if failure:
        raise failure


class Process:
    """A stdio server as a real child."""

    def __init__(self, argv, folder, **options):
        self._log = folder / f"stderr-{id(self)}.txt"
        with self._log.open("wb") as log:
            self.child = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, **options
            )
        self._lines = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()
        with suppress(OSError):
            self.child.stdin.close()

    @property
    def stderr(self):
        return self._log.read_text()

    def send(self, *messages):
        self.child.stdin.write(b"".join(map(line, messages)))
        self.child.stdin.flush()

    def _pump(self):
        with self.child.stdout as output:
            for found in output:
                self._lines.put(found)
        self._lines.put(None)

    def receive(self):
        """The next message; None at the end of output. Nothing is read before the first call."""
        if self._lines is None:
            self._lines = queue.Queue()
            threading.Thread(target=self._pump, daemon=True).start()
        found = self._lines.get(timeout=PATIENCE)
        return found and json.loads(found)

    def call(self, name, /, **arguments):
        self.send(modern(name, "tools/call", name=name, arguments=arguments))
        return self.receive()["result"]

    def rest(self):
        messages = list(iter(self.receive, None))
        self.child.wait(PATIENCE)
        return messages

    def finish(self):
        self.child.stdin.close()
        return self.rest()
