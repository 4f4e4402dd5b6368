import json
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import anyio

from mcpkit import ServerConfig
from mcpkit.check.report import Report
from mcpkit.check.run import Check
from tests.check.raw_server import Raw, serve_http
from tests.peers import run_cli

RAW = [sys.executable, "-S", str(Path(__file__).with_name("raw_server.py"))]


def check(config, timeout=60, backend="asyncio", **options):
    report = Report()
    anyio.run(Check(config, report, timeout, **options).run, backend=backend)
    return report.to_json()


def raw(*faults):
    return ServerConfig(command=RAW[0], args=[*RAW[1:], *faults])


@contextmanager
def raw_url(*faults):
    with serve_http(Raw(faults)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()


def cli(*arguments, **options):
    done = run_cli("check", "--json", *arguments, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (1 if report["errors"] else 0)
    return report


def rules(report, severity=None):
    return {f["rule"] for f in report["findings"] if severity in (None, f["severity"])}


def messages(report):
    return "\n".join(finding["message"] for finding in report["findings"])


def logged(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
