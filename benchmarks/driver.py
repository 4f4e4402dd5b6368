"""A raw JSON-RPC driver. Requests are encoded before the clock starts, and every reply is checked
after it stops, so that the driver's own work is not charged to the server."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from time import perf_counter

import psutil

HERE = Path(__file__).parent
MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
INFO = {"name": "driver", "version": "1"}
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": INFO,
}
# A server that is still running after this long is killed, which fails the run.
LIFETIME = 900


def contender(name) -> list[str]:
    return [sys.executable, str(HERE / "contender.py"), name]


def request(id, method, era=MODERN, **params) -> bytes:
    params |= {"_meta": META} if era == MODERN else {}
    return (
        json.dumps({"id": id, "jsonrpc": "2.0", "method": method, "params": params}).encode()
        + b"\n"
    )


def call(id, name, **arguments) -> bytes:
    return request(id, "tools/call", name=name, arguments=arguments)


def opening(era) -> list[bytes]:
    """What a client sends first. Only the first message is answered."""
    if era == MODERN:
        return [request(0, "server/discover")]
    asked = {"protocolVersion": era, "capabilities": {}, "clientInfo": INFO}
    initialized = b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n'
    return [request(0, "initialize", era, **asked), initialized]


def order(number) -> dict:
    lines = [{"sku": "tea", "count": 2, "price": 4.25}, {"sku": "milk", "count": 1, "price": 2.5}]
    return {"order": {"customer": f"c{number}", "lines": lines}}


def value(result):
    """A call's structured content, which the peers wrap when it is not an object."""
    assert not result.get("isError"), result
    assert result["content"][0]["text"]
    content = result["structuredContent"]
    return content.get("result", content) if isinstance(content, dict) else content


def results(lines) -> list[dict]:
    """The results of requests that were numbered from 0, in that order."""
    replies = {reply["id"]: reply["result"] for reply in map(json.loads, lines)}
    return [replies[number] for number in range(len(lines))]


class Child:
    def __init__(self, argv, cwd=None):
        self.process = subprocess.Popen(
            argv,
            bufsize=2**20,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._limit = threading.Timer(LIFETIME, self.process.kill)
        self._limit.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._limit.cancel()
        self.process.kill()
        self.process.communicate()

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def send(self, data: bytes):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def begin(self, era):
        first, *rest = opening(era)
        self.one_by_one([first])
        self.send(b"".join(rest))

    def one_by_one(self, requests) -> tuple[float, list[dict]]:
        """Seconds for each request, and the results."""
        send, receive, lines = self.send, self.process.stdout.readline, []
        began = perf_counter()
        for each in requests:
            send(each)
            lines.append(receive())
        return (perf_counter() - began) / len(requests), results(lines)
