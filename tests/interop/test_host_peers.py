"""Other tools' config files, other people's servers, and their clients in front of the gateway."""

import os
import sys
from pathlib import Path

import anyio
import pytest

from mcpkit import SyncClient, SyncHost
from mcpkit.client import Change
from tests.host.helpers import configure, subject, until, user_config
from tests.peers import MCPKIT, ROOT, mcp1_python, node_bin

SDK = str(Path(__file__).with_name("sdk_server.py"))


def entry(command, *args):
    return {"command": command, "args": list(args), "timeout": 90_000}


def test_claude_cursor_and_vscode_files_become_callable_tools(home, project):
    for plugin in ("claude", "cursor", "vscode"):
        pytest.importorskip(f"mcpkit_{plugin}")
    notes = entry(sys.executable, str(ROOT / "examples" / "notes.py"))
    configure(home / ".claude.json", {"notes": notes})
    configure(home / ".cursor/mcp.json", {"sdk": entry(sys.executable, SDK, "mcp2", "stdio")})
    everything = entry(*node_bin("mcp-server-everything"), "stdio")
    configure(project / ".vscode/mcp.json", {"everything": everything}, "servers")
    with SyncHost.discover(trust_all=True, connect_timeout=90) as host:
        host.wait()
        assert host.errors == {}
        host.call("mcp_notes_create", {"title": "Milk"})
        results = [
            host.call("mcp_notes_search", {"query": "milk"}),
            host.call("mcp_sdk_add", {"a": 2, "b": 3}),
            host.call("mcp_everything_get_sum", {"a": 2, "b": 3}),
        ]
        assert [result.provider for result in results] == ["claude", "cursor", "vscode"]
        assert "Milk" in results[0].text and "5" in results[1].text and "5" in results[2].text
        assert all(tool["strict"] for tool in host.tools.export("openai-responses", strict=True))


def test_a_new_client_reaches_old_servers_through_the_gateway(home, project):
    everything = entry(*node_bin("mcp-server-everything"), "stdio")
    user_config(home, all=everything, old=entry(mcp1_python(), SDK, "mcp1", "stdio"))
    changes, steps = [], []
    with SyncClient(
        [*MCPKIT, "gateway"],
        era="modern",
        timeout=90,
        on_change=changes.append,
        on_elicit=lambda question: {"name": "Ada"},
        on_sample=lambda params: "Paris",
    ) as client:
        assert client.call_tool("mcp_old_greet").text == "Hello, Ada"
        until(lambda: "mcp_all_get_roots_list" in [tool.name for tool in client.list_tools()])
        assert "Ada" in client.call_tool("mcp_all_trigger_elicitation_request").text
        assert "Paris" in client.call_tool("mcp_all_trigger_sampling_request", {"prompt": "?"}).text
        slow = ("mcp_all_trigger_long_running_operation", {"duration": 0.2, "steps": 2})
        client.call_tool(*slow, on_progress=steps.append)
        assert [step.progress for step in steps] == [1, 2]
        completion = client.complete("department", "E", prompt="mcp_all_completable_prompt")
        assert completion.values == ["Engineering"]
        assert client.read_resource("notes://note/7")[0].text == "note 7"
        link = client.call_tool("mcp_all_get_resource_links", {"count": 1}).content[-1]
        assert client.read_resource(link.uri)
        client.subscribe(uri := client.list_resources()[0].uri)
        client.call_tool("mcp_all_toggle_subscriber_updates")
        until(lambda: Change("resource", uri) in changes)
        client.call_tool("mcp_all_toggle_subscriber_updates")


def test_the_official_client_accepts_the_gateway(home, project):
    import mcp
    from mcp.types import ElicitResult

    async def on_elicit(context, params):
        content = {"name": "Ada"} if params.message == "Who?" else {"confirm": True}
        return ElicitResult(action="accept", content=content)

    async def use():
        command, *args = [*MCPKIT, "gateway"]
        launch = mcp.StdioServerParameters(command=command, args=args, env=dict(os.environ))
        async with mcp.Client(mcp.stdio_client(launch), elicitation_callback=on_elicit) as client:
            assert len((await client.list_tools()).tools) > 20
            for name in ("new", "old"):
                assert (await client.call_tool(f"mcp_{name}_add", {"a": 1})).content[0].text == "2"
                assert "Ada" in (await client.call_tool(f"mcp_{name}_greet")).content[0].text
                assert (await client.get_prompt(f"mcp_{name}_paint", {"colour": "red"})).messages
            for resource in (await client.list_resources()).resources:
                assert (await client.read_resource(resource.uri)).contents[0].uri == resource.uri

    user_config(home, new=subject(), old=subject("legacy"))
    anyio.run(use)
