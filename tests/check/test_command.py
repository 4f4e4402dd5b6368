"""The real command line: targets, output, exit status, and what is left behind."""

import json
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.check.helpers import RAW, cli, logged, messages, raw_url, rules
from tests.client.helpers import scripted
from tests.peers import MCPKIT, ROOT, free_port, run_cli

pytestmark = pytest.mark.usefixtures("project")

NOTES = ROOT / "examples" / "notes.py"
FUNCTIONS = '''
from mcpkit import Server, tool
print("Loading")
@tool(read_only=True)
def hello() -> str:
    """Say hello."""
    return "hello"
'''
SERVER = FUNCTIONS + 'server = Server("mine"); server.add(hello)\n'


def configure(path, **servers):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))


def entry(*faults, **more):
    return {"command": RAW[0], "args": [*RAW[1:], *faults], **more}


def assert_ended(log):
    for pid in {request["pid"] for request in logged(log)}:
        assert not psutil.pid_exists(pid)


def test_the_example_is_clean():
    done = run_cli("check", NOTES, "--strict", "--call", 'create {"title": "Milk"}')
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("notes 1.0 (2026-07-28, stdio): 4 tools")
    assert done.stdout.endswith("No problems found.\n")


def test_the_example_is_clean_over_http():
    command = [*MCPKIT, "run", str(NOTES), "--transport", "http", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(w for line in process.stderr for w in line.split() if "://" in w)
            report = cli(url, "--call", 'create {"title": "Milk"}', "--call", 'delete {"id": 1}')
        finally:
            process.kill()
    assert report["findings"] == []
    assert report["server"]["transport"] == "http"


@pytest.mark.parametrize(
    ("source", "suffix", "found"),
    [
        (FUNCTIONS, "", set()),
        (SERVER + "other = Server('other')", ":server", set()),
        (SERVER + 'if __name__ == "__main__": server.run("http")', "", set()),
        # This one runs itself, as an editor would run it, and so its print is on the wire.
        (
            SERVER + 'import sys; sys.stdout.flush()\nif __name__ == "__main__": server.run()',
            "",
            {"stray-stdout"},
        ),
    ],
    ids=["functions", "named", "serves-http", "runs-itself"],
)
def test_a_python_file(project, source, suffix, found):
    (project / "my server.py").write_text(source)
    report = cli(f"my server.py{suffix}")
    assert (rules(report), report["counts"]["tools"]) == (found, 1)


@pytest.mark.parametrize(
    "words", [[RAW[-1]], ["--", *RAW], [shlex.join(RAW)], ["--", RAW[-1], "--flag"]]
)
def test_a_script_or_a_command(words):
    report = cli(*words)
    assert (report["findings"], report["server"]["name"]) == ([], "raw")


def test_a_projects_server_needs_approval(project):
    log = project / "log"
    configure(project / ".mcpkit" / "mcp.json", mine=entry(f"log={log}", "colliding"))
    done = run_cli("check", "mine")
    assert (done.returncode, done.stdout, log.exists()) == (1, "", False)
    assert "mcpkit trust" in done.stderr
    assert "mcp_mine_get_item" in messages(cli("mine", "--trust-all"))
    assert cli("mine", "--config", ".mcpkit/mcp.json")["counts"]["tools"] == 5


def test_secrets_are_resolved_and_hidden(home):
    configure(home / ".mcpkit" / "mcp.json", mine=entry("banner", env={"TOKEN": "!echo s3cret-9"}))
    done = run_cli("check", "mine")
    assert "stray-stdout" in done.stdout
    assert "Starting with" in done.stdout
    for unwanted in ("s3cret", "echo", "None", "\x1b"):
        assert unwanted not in done.stdout + done.stderr


def test_credentials_reach_a_url():
    with raw_url("token=s3cret-9") as url:
        assert "Log in" in messages(cli(url))
        assert cli(url, "-H", "Authorization: Bearer s3cret-9")["findings"] == []
        run_cli("add", "far", "--url", url, "--token", "s3cret-9", "--scope", "user", check=True)
        assert cli("far")["findings"] == []


def test_warnings_fail_only_when_strict_and_rules_can_be_ignored():
    def status(*options):
        return run_cli("check", *options, "--", *RAW, "legacy", "unhinted").returncode

    lenient = ("--ignore", "handshake-only", "--ignore", "missing-hints")
    assert [status(), status("--strict"), status(*lenient, "--strict")] == [0, 1, 0]


def test_a_filtered_server_of_an_old_revision_passes():
    def initialize(x):
        if x.params["protocolVersion"] == "2024-11-05":
            x.result(protocolVersion="2024-11-05", capabilities={})
        else:
            error = {"code": -32602, "message": "No", "data": {"supported": ["2024-11-05"]}}
            x.reply(200, x.envelope(error=error))

    routes = {"server/discover": lambda x: x.reply(403), "initialize": initialize}
    with scripted(routes, modern=False) as server:
        done = run_cli("check", server.url)
    assert done.returncode == 0 and "(2024-11-05, http)" in done.stdout


def test_errors_lead_the_report():
    lines = run_cli("check", "--", *RAW, "legacy", "twins").stdout.splitlines()
    assert lines[0] == "error: duplicate-name" and "warning: handshake-only" in lines


def test_the_text_report():
    assert run_cli("check", "--", *RAW, "twins").stdout.splitlines()[:4] == [
        "error: duplicate-name",
        "  2 tools are called 'add'.",
        "  Fix: Rename or remove one of them: clients can reach only one.",
        "",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ([], 2, "TARGET"),
        (["x", "--ignore", "cache-hint"], 2, "Did you mean 'cache-hints'?"),
        (["x", "--ignore", "unreachable"], 2, "cannot be ignored"),
        (["x", "--call", "add {a: 1}"], 2, "JSON object"),
        (["x", "--timeout", "nan"], 2, "--timeout"),
        ([RAW[-1], "-H", "A: b"], 2, "for a URL"),
        (["missing.py"], 1, "missing.py does not exist"),
        (["nobody"], 1, "not configured"),
        (["nothing --key s3cret"], 1, '"nothing ..."'),
        (["python 'open"], 1, "cannot be read"),
        (["http://"], 1, 'needs a "url"'),
        (["off"], 1, "mcpkit enable"),
        (["broken"], 1, "Invalid server config"),
    ],
)
def test_wrong_input(home, arguments, status, text):
    configure(home / ".mcpkit" / "mcp.json", off=entry(enabled=False), broken={"type": "stdio"})
    done = run_cli("check", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert text in done.stderr


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (["--", "no-such-program"], "was not found"),
        (["--", sys.executable, "-c", "import nowhere"], "No module named 'nowhere'"),
        (["--timeout", "1", "--", *RAW, "mute"], "within 1 s"),
        (["--timeout", "1", "--", *RAW, "floods"], "within 1 s"),
        (["http://me:s3cret@127.0.0.1:PORT/mcp?key=s3cret"], "cannot be reached"),
    ],
)
def test_an_unreachable_target_is_a_finding(target, text):
    report = cli(*(word.replace("PORT", str(free_port())) for word in target))
    assert report["server"] is None
    assert "unreachable" in rules(report, "error")
    assert text in messages(report)
    assert "s3cret" not in json.dumps(report)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.needs("signals")
def test_a_signal_leaves_no_process(project, number):
    log = project / "log"
    command = [*MCPKIT, "check", "--", *RAW, "mute", "lingers", f"log={log}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        deadline = time.monotonic() + 90
        while not (log.exists() and log.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        process.send_signal(number)
        assert (process.wait(60), process.stdout.read()) == (128 + number, b"")
    assert_ended(log)


def test_a_server_that_will_not_exit_is_ended(project):
    log = project / "log"
    report = cli("--", *RAW, "legacy", "lingers", f"log={log}")
    assert rules(report) == {"handshake-only", "exit-at-eof"}
    assert_ended(log)


def test_a_files_path_starts_where_it_was_typed(project):
    (project / "mine.py").write_text(SERVER)
    (project / "elsewhere").mkdir()
    done = run_cli("check", "mine.py", "--project", "elsewhere", "--json")
    assert json.loads(done.stdout)["server"]["name"] == "mine"
