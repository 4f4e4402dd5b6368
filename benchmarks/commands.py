"""The command lines, as whole processes, in a temporary home with ten configured servers."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

ROUNDS = 7
# Each command, and a word that its output must have. `discover` is FastMCP's `list`.
COMMANDS = {
    "help": {"mcpkit": (["--help"], "gateway"), "fastmcp": (["--help"], "discover")},
    "servers": {"mcpkit": (["list"], "server-9"), "fastmcp": (["discover"], "server-9")},
}


def measure() -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as home:
        servers = {f"server-{n}": {"command": "node", "args": [f"{n}.js"]} for n in range(10)}
        Path(home, ".claude.json").write_text(json.dumps({"mcpServers": servers}))
        env = {"PATH": os.environ["PATH"], "HOME": home, "FASTMCP_CHECK_FOR_UPDATES": "off"}

        def seconds(program, arguments, word):
            argv = [Path(sys.executable).with_name(program), *arguments]
            began = perf_counter()
            output = subprocess.check_output(argv, cwd=home, env=env, text=True, timeout=60)
            assert word in output, output
            return perf_counter() - began

        found = {}
        for title, pair in COMMANDS.items():
            rounds = [
                {n: seconds(n, *command) for n, command in pair.items()} for _ in range(ROUNDS)
            ]
            found[title] = {name: median(each[name] for each in rounds) for name in pair}
    return found
