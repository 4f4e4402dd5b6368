"""Real server processes, and raw requests for them."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from mcpkit.protocol.names import CAPABILITIES_KEY, MODERN_VERSION, VERSION_KEY
from tests.peers import MCPKIT

SAMPLE = Path(__file__).with_name("sample.py")
PROGRESS = {"progressToken": "p"}
BASE = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def refuses_connections(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


class Running:
    def __init__(self, process, file):
        self.process, self._file = process, file

    @property
    def log(self):
        return Path(self._file.name).read_bytes().decode()

    def logged(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return until(found)


@contextmanager
def running(command, env=None, **options):
    """Start a server that prints its URL, and stop it afterwards."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Path(folder, "log").open("ab") as file,
    ):
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=file,
            stderr=file,
            env=os.environ | (env or {}),
            **options,
        )
        server = Running(process, file)
        try:
            server.url = server.logged(r"(?:serving at|running on) (http://\S+)\s")[1]
            yield server
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                server.final_log = server.log


def sample(*flags, env=None, limits=None, **settings):
    env = {
        "SAMPLE_HTTP": json.dumps(settings),
        "SAMPLE_LIMITS": json.dumps(limits or {}),
        **(env or {}),
    }
    return running([*MCPKIT, "run", SAMPLE, "--transport", "http", "--port", 0, *flags], env)


def modern(method, capabilities=None, meta=None, headers=None, **params):
    """The arguments of a POST of revision 2026-07-28. A header given as None is left out."""
    params["_meta"] = {VERSION_KEY: MODERN_VERSION, CAPABILITIES_KEY: capabilities or {}}
    params["_meta"] |= meta or {}
    sent = BASE | {"mcp-protocol-version": MODERN_VERSION, "mcp-method": method}
    sent |= {"mcp-name": params.get("name", params.get("uri"))} | (headers or {})
    return {
        "json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
        "headers": {name: value for name, value in sent.items() if value is not None},
    }


def call(tool, /, headers=None, meta=None, **arguments):
    return modern("tools/call", name=tool, arguments=arguments, headers=headers, meta=meta)


def legacy(session, method, id=1, **params):
    body = {"jsonrpc": "2.0", "method": method, "params": params}
    return {"json": body if id is None else body | {"id": id}, "headers": session}


def handshake(http, url, version="2025-11-25", headers=None):
    """Open a session, and return the headers of its requests."""
    headers = BASE | (headers or {})
    hello = {"protocolVersion": version, "capabilities": {"elicitation": {}}}
    response = http.post(url, **legacy(headers, "initialize", **hello))
    assert response.status_code == 200, response.text
    id = response.headers["mcp-session-id"]
    return headers | {"mcp-session-id": id, "mcp-protocol-version": version}


def wire(request, body=None, length=None):
    body = json.dumps(request["json"]).encode() if body is None else body
    headers = {"host": "localhost", "content-length": length or len(body)} | request["headers"]
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body


def raw(url, request, *body):
    """A socket that has sent `request`."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", urlsplit(url).port))
    connection.sendall(wire(request, *body))
    return connection


def events(response):
    """Each event of a stream, as its id and its message, which is None for an empty one."""
    id = None
    for line in response.iter_lines():
        name, _, value = line.partition(":")
        if name == "id":
            id = value.strip()
        elif name == "data":
            yield id, json.loads(value) if value else None


def messages(response):
    return (message for _, message in events(response) if message)


def reply(response):
    """The last message of a response of either kind."""
    if response.headers["content-type"] == "application/json":
        return json.loads(response.read())
    return list(messages(response))[-1]


def text(response):
    return reply(response)["result"]["content"][0]["text"]


def about(http, url, headers=None):
    return reply(http.post(url, **call("about", headers)))["result"]["structuredContent"]


def seen(http, url, event):
    return about(http, url)["seen"].get(event, 0)
