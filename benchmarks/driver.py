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
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "driver", "version": "1"},
}
# A server that is still running after this long is killed, which fails the run.
LIFETIME = 900


def contenders() -> dict[str, list[str]]:
    python = {
        n: [sys.executable, str(HERE / "contender.py"), n] for n in ("mcpkit", "mcp", "fastmcp")
    }
    return python | {
        "typescript": [str(HERE.parent / ".tools/bin/node"), str(HERE / "contender.cjs")],
        "bare": [sys.executable, str(HERE / "contender.py"), "bare"],
    }


def request(id, method, **params) -> bytes:
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": {**params, "_meta": META}}
    return json.dumps(message).encode() + b"\n"


def call(id, name, **arguments) -> bytes:
    return request(id, "tools/call", name=name, arguments=arguments)


def value(result):
    """A call's structured content, which the peers wrap when it is not an object."""
    assert not result.get("isError"), result
    assert result["content"][0]["text"]
    content = result["structuredContent"]
    return content["result"] if isinstance(content, dict) else content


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

    def one_by_one(self, requests) -> tuple[float, list[dict]]:
        """Seconds for each request, and the results."""
        send, receive, lines = self.send, self.process.stdout.readline, []
        began = perf_counter()
        for each in requests:
            send(each)
            lines.append(receive())
        return (perf_counter() - began) / len(requests), results(lines)

    def all_at_once(self, requests) -> tuple[float, list[dict]]:
        """Seconds for all the requests, and the results."""
        writer = threading.Thread(target=self.send, args=[b"".join(requests)])
        began = perf_counter()
        writer.start()
        lines = [self.process.stdout.readline() for _ in requests]
        elapsed = perf_counter() - began
        writer.join()
        return elapsed, results(lines)
