"""Servers over HTTP, under wrk with 32 connections, on loopback."""

import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.driver import Child, call, contenders
from tests.peers import free_port

ROUNDS = 15
SECONDS = 1

SCRIPT = """
wrk.method = "POST"
wrk.body = [[BODY]]
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Accept"] = "application/json, text/event-stream"
wrk.headers["MCP-Protocol-Version"] = "2026-07-28"
wrk.headers["Mcp-Method"] = "tools/call"
wrk.headers["Mcp-Name"] = "TOOL"
function response(status, headers, body)
  if status ~= 200 or not body:find('"1234567"', 1, true) then print("WRONG " .. body) end
end
"""


def wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"Nothing listens on port {port}.")


def seconds_a_call(port, script):
    command = ["wrk", "-t1", "-c32", f"-d{SECONDS}s", "-s", script, f"http://127.0.0.1:{port}/mcp"]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert "WRONG" not in output, output[:1000]
    assert "Socket errors" not in output, output
    time.sleep(0.3)  # The requests still in flight must not fall on the next contender.
    return 1 / float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])


def measure(names=None) -> dict[str, dict[str, float]]:
    """Median seconds a call, by measure and contender."""
    if not shutil.which("wrk"):
        raise SystemExit("The HTTP benchmark needs wrk. On Debian: apt-get install wrk")
    servers = {name: (argv, []) for name, argv in contenders().items() if name in (names or [name])}
    servers |= {"app": servers["mcpkit"], "mcpkit": (servers["mcpkit"][0], ["run"])}
    with ExitStack() as stack:
        script = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "call.lua"
        ports = {}
        for name, (argv, rest) in servers.items():
            ports[name] = free_port()
            stack.enter_context(Child([*argv, str(ports[name]), *rest]))
            wait_for(ports[name])
        quick = medians("add", ports, script)
        app = quick.pop("app")
        del ports["app"]
        threaded = medians("add_in_thread", ports, script)
    return {"http": quick, "http app": quick | {"mcpkit": app}, "http in a thread": threaded}


def medians(tool, ports, script) -> dict[str, float]:
    body = call(1, tool, a=1234560, b=7).decode().strip()
    script.write_text(SCRIPT.replace("BODY", body).replace("TOOL", tool))
    rounds = [
        {name: seconds_a_call(port, script) for name, port in ports.items()}
        for _ in range(ROUNDS + 1)
    ][1:]
    return {name: median(each[name] for each in rounds) for name in ports}
