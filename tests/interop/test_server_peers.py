"""Other people's clients against the notes example, over stdio and HTTP."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers import MCPKIT, NODE_PROJECT, ROOT, mcp1_python, node, node_bin, node_env
from tests.server.http.helpers import running

NOTES = [*MCPKIT, "run", str(ROOT / "examples" / "notes.py")]
TOOLS = ["create", "delete", "list", "search"]


@pytest.fixture(params=["stdio", "http"])
def target(request):
    if request.param == "stdio":
        yield NOTES
        return
    with running([*NOTES, "--transport", "http", "--port", 0]) as server:
        yield [server.url]
    assert server.final_log.splitlines() == [f"notes is serving at {server.url}"]


def output_of(command, **options):
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=100, **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("kind", ["v1", "legacy", "modern"])
@pytest.mark.parametrize("language", ["typescript", "python"])
def test_official_clients(language, kind, target):
    if language == "typescript":
        node_bin("conformance")  # Skips the test if the npm packages are absent.
        driver = [node(), NODE_PROJECT / "drive_notes.mjs"]
    else:
        python = mcp1_python() if kind == "v1" else sys.executable
        driver = [python, Path(__file__).with_name("drive_notes.py")]
    found = [{"id": 1, "title": "milk", "body": "two pints"}]
    assert output_of([*driver, kind, *target]) == {
        "errors": [],
        "tools": TOOLS,
        "id": 1,
        # Only 2026-07-28 lets structured content be a list, so this shows which era was spoken.
        "found": found if kind == "modern" else {"result": found},
        "read": "# milk\n\ntwo pints",
        "prompt": "Suggest how to make this note clearer:\n\n# milk\n\ntwo pints",
        "questions": ["Delete note 1, 'milk'?"] * 2,
        "deletes": ["Not deleted.", "Deleted note 1."],
        "left": [],
    }


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector(era, target, tmp_path):
    entry = {"type": "http", "url": target[0]}
    if target is NOTES:
        kept = {"NOTES_DB": str(tmp_path / "notes.db")}
        entry = {"command": NOTES[0], "args": NOTES[1:], "env": kept}
    (config := tmp_path / "config.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))
    inspector = [*node_bin("mcp-inspector"), "--cli", "--config", config, "--server", "notes"]
    inspector += ["--protocol-era", era, "--connect-timeout", "90000", "--method"]

    def inspect(arguments):
        return output_of([*inspector, *arguments.split()], env=node_env())

    assert [tool["name"] for tool in inspect("tools/list")["tools"]] == TOOLS
    created = inspect("tools/call --tool-name create --tool-arg title=milk")
    assert created["structuredContent"]["id"] == 1
    # It cannot answer a question, and so cannot delete.
    delete = ["tools/call", "--tool-name", "delete", "--tool-arg", "id=1"]
    refused = subprocess.run([*inspector, *delete], input=b"", capture_output=True, env=node_env())
    assert b"elicitation" in refused.stdout + refused.stderr
    assert inspect("resources/read --uri notes://1")["contents"][0]["text"] == "# milk\n\n"
