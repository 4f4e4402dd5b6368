"""A handshake-era server with no dependencies: `python tiny.py TOOL...`.

Each tool returns its name, its arguments and the environment. STARTS names a file that gets
each start's pid, GATE one that must exist before it answers, and DELAY is in seconds.
RESULT is JSON that every tool returns instead, and with NO_PING it does not know ping.
"""

import json
import os
import sys
import time
from pathlib import Path

env = os.environ
if "STARTS" in env:
    with Path(env["STARTS"]).open("a") as file:
        file.write(f"{os.getpid()}\n")
time.sleep(float(env.get("DELAY", 0)))
while "GATE" in env and not Path(env["GATE"]).exists():
    time.sleep(0.01)
if "NOISE" in env:
    print("noise", env[env["NOISE"]], flush=True)

about = env.get(env.get("DESCRIBE", ""), "A tool.")
tools = [{"name": n, "description": about, "inputSchema": {"type": "object"}} for n in sys.argv[1:]]
for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params")
    reply = {"error": {"code": -32601, "message": "Unknown"}}
    if method == "initialize":
        info = {"serverInfo": {"name": "tiny", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": {"protocolVersion": "2025-06-18", **info}}
    elif method == "tools/list":
        reply = {"result": {"tools": tools}}
    elif method == "ping" and "NO_PING" not in env:
        reply = {"result": {}}
    elif method == "tools/call":
        facts = {"tool": params["name"], "arguments": params["arguments"], "pid": os.getpid()}
        content = [{"type": "text", "text": params["name"]}]
        reply = {"result": {"content": content, "structuredContent": facts | {"env": dict(env)}}}
        if "RESULT" in env:
            reply = {"result": json.loads(env["RESULT"])}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
