"""From a config file to the tools on offer, and from each back to its server."""

import json
import re
import sys

import pytest

from mcpkit import Host, ServerConfig
from tests.client.helpers import eventually, scripted
from tests.host.helpers import TINY, configure, lines, names, run_here, tiny, user_config
from tests.host.subject import build, only_handshake
from tests.peers import run_cli

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("project")]
LONG = ["read_" + "x" * 54 + ending for ending in "ab"]


async def test_names_that_were_cut_still_reach_their_own_tools():
    async with Host({"Team Docs.v3": ServerConfig(**tiny(*LONG))}) as host:
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names(host.tools))
        assert sorted([(await host.call(name)).text for name in names(host.tools)]) == LONG


def test_another_process_with_the_entries_reversed_gives_the_same_names(project):
    def exposed(run, entries):
        file = configure(project / "servers.json", dict(entries))
        tools = json.loads(run("tools", "--json", "--config", file).stdout)["tools"]
        return {tool["name"]: (tool["server"], tool["tool"]) for tool in tools}

    entries = [("Team Docs.v3", tiny(*LONG)), ("x", tiny("y_z", "Y-Z")), ("x_y", tiny("z"))]
    here = exposed(run_here, entries)
    assert len(here) == 5
    assert exposed(run_cli, entries[::-1]) == here


@pytest.mark.parametrize("wrap", [lambda server: server, only_handshake], ids=["modern", "legacy"])
async def test_a_removed_tool_leaves_the_catalogue(wrap):
    changes = []
    async with Host({"s": wrap(server := build())}, on_change=changes.append) as host:
        before = set(names(host.tools))
        server.remove("add")
        await eventually(lambda: changes)
        assert before - set(names(changes[-1])) == before - set(names(host.tools)) == {"mcp_s_add"}
        assert "Unknown tool" in (await host.call("mcp_s_add", {"a": 1})).text


async def test_variables_reach_the_process_and_the_wire_and_bad_entries_cost_only_themselves(
    home, project, monkeypatch
):
    env = {"A": "${KEY}", "B": "${env:KEY}", "C": "${ABSENT:-80}"}
    headers = {"X-A": "Key ${KEY}", "X-B": "${env:KEY}", "X-C": "${ABSENT:-80}"}
    user_config(
        home,
        unset={"command": "${ABSENT}"},
        malformed={"command": "a", "env": "A=${KEY}"},
        off=tiny(starts=project / "starts") | {"enabled": False},
        local={"command": "${PROGRAM}", "args": ["-S", TINY, "${ABSENT:-ping}"], "env": env},
        web={"url": "http://127.0.0.1:${env:WEB_PORT}/${ABSENT:-mcp}?k=${KEY}", "headers": headers},
    )
    routes = {"tools/list": lambda x: x.result(tools=[{"name": "ping", "inputSchema": {}}])}
    with scripted(routes, capabilities={"tools": {}}) as web:
        monkeypatch.setenv("KEY", "hunter2-hunter2")
        monkeypatch.setenv("PROGRAM", sys.executable)
        monkeypatch.setenv("WEB_PORT", str(web.server_port))
        async with Host.discover() as host:
            await host.wait()
            assert names(host.tools) == ["mcp_local_ping", "mcp_web_ping"]
            given = (await host.call("mcp_local_ping")).structured_content["env"]
            assert host.errors.keys() == {"unset", "malformed"}
            assert "variable ABSENT" in host.errors["unset"] and '"env"' in host.errors["malformed"]
            assert (await host.call("mcp_off_echo")).is_error
            assert "hunter2" not in repr(
                [host.errors, host.warnings, await host.command("/mcp list")]
            )
    assert [given[key] for key in env] == ["hunter2-hunter2", "hunter2-hunter2", "80"]
    (sent,) = web.got("tools/list")
    assert sent.path == "/mcp?k=hunter2-hunter2"
    assert [sent.headers[key] for key in headers] == [
        "Key hunter2-hunter2",
        "hunter2-hunter2",
        "80",
    ]
    assert lines(project / "starts") == []


def test_a_clones_server_starts_only_between_approval_and_the_next_edit(project, tmp_path):
    starts = tmp_path / "starts"
    file = configure(project / "mcp.json", {"s": tiny(starts=starts)})
    for words in ["list"], ["list", "--trust-all"], ["tools"], ["trust", "--yes"], ["list"]:
        done = run_here(*words)
        assert "mcp.json" in done.stdout + done.stderr
    assert lines(starts) == []
    assert list(project.iterdir()) == [file]
    assert run_here("call", "mcp_s_echo").stdout == "echo\n"

    configure(file, {"s": tiny("echo", "other", starts=starts)})
    assert "mcpkit trust" in run_here("call", "mcp_s_echo").stderr
    assert len(lines(starts)) == 1
