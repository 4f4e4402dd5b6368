import json
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from tests.client.helpers import eventually

SUBJECT = str(Path(__file__).with_name("subject.py"))
TINY = str(Path(__file__).with_name("tiny.py"))


def subject(*args, **fields):
    return {"command": sys.executable, "args": [SUBJECT, *args], **fields}


def tiny(*tools, **env):
    """A server that starts in milliseconds. See tiny.py for `env`."""
    values = {key.upper(): str(value) for key, value in env.items()}
    return {"command": sys.executable, "args": ["-S", TINY, *(tools or ["echo"])], "env": values}


def script(code, **fields):
    return {"command": sys.executable, "args": ["-S", "-c", code], **fields}


MUTE = script("import time; time.sleep(100)")
MISSING = {"command": "no-such-program-anywhere"}
CRASHING = script("import sys; sys.exit('cannot open the database')")


def configure(path, servers, key="mcpServers"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({key: servers}))
    return path


def user_config(home, **servers):
    return configure(home / ".mcpkit" / "mcp.json", servers)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def children(pid=None):
    """The live descendants of a process."""
    found = set()
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE:
                found.add(child.pid)
    return found


def names(tools):
    return [tool.name for tool in tools]


def until(check):
    anyio.run(eventually, check)
