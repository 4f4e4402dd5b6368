"""A stdio server that misbehaves on request: `python raw_server.py MANNER [DELAY]`.

MANNER says how it takes the probe. Each tool is one kind of trouble.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time

MANNER = sys.argv[1]
MODERN = MANNER in ("modern", "dual", "locking")
SLEEPER = [sys.executable, "-c", "import time; time.sleep(100)"]
FORM = {
    "message": "Who?",
    "requestedSchema": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}},
    },
}
seen, waiting = [], {}
lock = threading.Lock()


def write(data):
    with lock:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def refuse(id, code, data=None):
    send(id=id, error={"code": code, "message": "Refused", "data": data})


def tick(id, token, times, pause):
    for step in range(times):
        send(method="notifications/progress", params={"progressToken": token, "progress": step})
        time.sleep(pause)
    send(id=id, result=text("ticked"))


def call(id, name, arguments, params):
    if name == "echo":
        send(id=id, result=text(arguments))
    elif name == "seen":
        send(id=id, result=text(seen))
    elif name == "env":
        send(id=id, result=text({**os.environ, "cwd": os.getcwd(), "pid": os.getpid()}))  # noqa: PTH109
    elif name == "emit":
        write(arguments["data"].replace("ID", str(id)).encode("latin-1"))
    elif name == "tick":
        token = params["_meta"]["progressToken"]
        threading.Thread(target=tick, args=[id, token], kwargs=arguments, daemon=True).start()
    elif name == "spawn":
        child = subprocess.Popen(SLEEPER, start_new_session=arguments["detach"])
        send(id=id, result=text(child.pid))
    elif name == "die":
        print("first\nlast \x1b[31mwords", file=sys.stderr, flush=True)
        os._exit(7)
    elif name == "freeze":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        send(id=id, result=text(os.getpid()))
        time.sleep(100)
    elif name == "ask" and not MODERN:
        waiting[f"q{id}"] = id
        send(id=f"q{id}", method=arguments.get("method", "elicitation/create"), params=FORM)
    elif name == "ask" and "inputResponses" in params and not arguments.get("again"):
        assert params["requestState"] == "state"
        send(id=id, result=text(params["inputResponses"]["q"]))
    elif name == "ask":
        asked = {"q": {"method": arguments.get("method", "elicitation/create"), "params": FORM}}
        result = {"resultType": "input_required", "inputRequests": asked, "requestState": "state"}
        send(id=id, result=result)


def probed(id):
    tied = MANNER == "locking" and any(m.get("method") == "initialize" for m in seen)
    if MODERN and not tied:
        send(id=id, result={"supportedVersions": ["2026-07-28"], "capabilities": {}})
    elif MANNER == "exits":
        sys.exit(1)
    elif MANNER == "empty":
        send(id=id, result={})
    elif MANNER == "anonymous":
        refuse(None, -32600)
    elif MANNER == "older":
        refuse(id, -32022, {"supported": ["2025-06-18"]})
    elif MANNER == "future":
        refuse(id, -32022, {"supported": ["2099-01-01"]})
    elif MANNER != "silent":
        refuse(id, -32602)


time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)
for line in sys.stdin.buffer:
    message = json.loads(line)
    seen.append(message)
    id, method, params = message.get("id"), message.get("method"), message.get("params")
    if method == "server/discover":
        probed(id)
    elif method == "initialize" and MANNER == "modern":
        refuse(id, -32601)
    elif method == "initialize":
        info = {"name": "raw", "version": "1"}
        version = "1999-01-01" if MANNER == "ancient" else params["protocolVersion"]
        send(id=id, result={"protocolVersion": version, "capabilities": {}, "serverInfo": info})
    elif method == "tools/call":
        call(id, params["name"], params["arguments"], params)
    elif method is None and id in waiting:
        send(id=waiting.pop(id), result=text(message.get("result") or message["error"]))
    elif method and id is not None:
        refuse(id, -32601)
