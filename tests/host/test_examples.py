import json
import os
import subprocess
import sys

from tests.client.oauth.issuer import Site
from tests.host.helpers import MISSING, user_config
from tests.peers import ROOT


def run(example, *arguments, **env):
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    done = subprocess.run(
        command, input="", capture_output=True, text=True, timeout=110, env=os.environ | env
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_demo_shows_both_ends_and_leaves_nothing(home, project):
    shown = run("demo.py").stdout
    for part in ("2026-07-28", "notes://{id}", "review(id)", "Deleted note 2.", "error -32022"):
        assert part in shown
    assert "Milk and bread" in shown.rpartition("mcp_notes_search")[2]
    assert [*home.iterdir(), *project.iterdir()] == []


def test_the_agent_loop_against_a_scripted_model(home, project):
    from anthropic.types import Message, TextBlock, ToolUseBlock, Usage

    def use(id, name, **arguments):
        return ToolUseBlock(type="tool_use", id=id, name=name, input=arguments)

    turns = [
        [use("one", "mcp_notes_search", query="milk"), use("two", "mcp_notes_create", title="x")],
        [TextBlock(type="text", text="You have no notes.")],
    ]

    def model(request):
        usage = Usage(input_tokens=1, output_tokens=1)
        fixed = {"id": "m", "model": "scripted", "role": "assistant", "type": "message"}
        body = Message(**fixed, usage=usage, content=turns.pop(0)).to_json().encode()
        return 200, body, {"Content-Type": "application/json"}

    notes = {"command": sys.executable, "args": [str(ROOT / "examples" / "notes.py")]}
    user_config(home, notes=notes, gone=MISSING)
    with Site() as api:
        api.routes["/v1/messages"] = model
        done = run("agent.py", "Milk?", ANTHROPIC_BASE_URL=api.origin, ANTHROPIC_API_KEY="none")
    assert done.stdout == "You have no notes.\n" and "Without 'gone'" in done.stderr
    first, second = (json.loads(request.body) for request in api.requests)
    assert "mcp_notes_search" in [tool["name"] for tool in first["tools"]]
    found, refused = second["messages"][-1]["content"]
    assert (found["tool_use_id"], found["content"][0]["text"]) == ("one", "[]")
    assert refused["is_error"] and "not approved" in refused["content"][0]["text"]
