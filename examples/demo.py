"""A tour of both ends, with real subprocesses and a temporary home: `make demo`."""

import inspect
import json
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import notes

from mcpkit import SyncClient, SyncHost
from mcpkit.client import Question

NOTES = [sys.executable, notes.__file__]


def step(title: str) -> None:
    print(f"\n== {title}")


def show(text: object) -> None:
    print(textwrap.indent(str(text).rstrip(), "   "), flush=True)


def agree(question: Question) -> bool:
    show(f"   the server asks: {question.message} (yes)")
    return True


def one_server() -> None:
    with SyncClient(NOTES, on_elicit=agree) as client:
        step("Discovery: notes.py runs as a subprocess, over stdio")
        show(f"{client.server_info.name} {client.server_info.version}")
        show(f"revision:     {client.protocol_version}")
        show(f"capabilities: {', '.join(client.capabilities)}")
        show(f"instructions: {client.instructions}")

        step("Tools")
        for tool in client.list_tools():
            signature = f"{tool.name}({', '.join(tool.input_schema['properties'])})"
            show(f"{signature:22}{tool.description}")

        step("Tool calls")
        calls: list[tuple[str, dict[str, object]]] = [
            ("create", {"title": "Shopping", "body": "Milk and bread"}),
            ("create", {"title": "Scrap"}),
            ("search", {"query": "milk"}),
            ("search", {"query": "milk", "limt": 1}),
            ("delete", {"id": 2}),
        ]
        for name, arguments in calls:
            show(f"{name} {json.dumps(arguments)}")
            result = client.call_tool(name, arguments)
            show(f"   {'error' if result.is_error else 'result'}: {result.text}")

        step("Resource templates and resources")
        for template in client.list_resource_templates():
            show(f"{template.uri_template:22}{template.description}")
        for resource in client.list_resources():
            show(f"{resource.uri:22}{client.read_resource(resource.uri)[0].text!r}")

        step("Prompts")
        for prompt in client.list_prompts():
            signature = f"{prompt.name}({', '.join(one.name for one in prompt.arguments)})"
            show(f"{signature:22}{prompt.description}")


def unsupported_version() -> None:
    step("A request in a revision that the server does not speak")
    meta = {
        "io.modelcontextprotocol/protocolVersion": "1999-01-01",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}
    reply = subprocess.check_output(NOTES, input=json.dumps(request) + "\n", text=True, timeout=60)
    error = json.loads(reply)["error"]
    show(f"error {error['code']}: {error['message']}")
    show(f"data: {json.dumps(error['data'])}")


def mcpkit(*words: str) -> None:
    show(f"$ mcpkit {shlex.join(words)}")
    command = [sys.executable, "-m", "mcpkit", *words]
    show(subprocess.check_output(command, text=True, timeout=60))
    print()


def every_server() -> None:
    step("From a decorated function...")
    show(inspect.getsource(notes.search).partition("\n\n")[0] + '"""')

    step("...to a configured server...")
    mcpkit("add", "notes", "--env", "NOTES_DB=notes.db", "--", *NOTES)
    mcpkit("tools")
    mcpkit("call", "mcp_notes_create", "title=Shopping", "body=Milk and bread")

    step("...to an agent's tool")
    with SyncHost.discover(patience=30) as host:
        show('host.call("mcp_notes_search", {"query": "milk"})')
        result = host.call("mcp_notes_search", {"query": "milk"})
        show(f"   {result.text}")
        show('host.command("/mcp test notes")')
        show(textwrap.indent(host.command("/mcp test notes"), "   "))
    if "Shopping" not in result.text:
        sys.exit("The note was not found.")


def main() -> None:
    start = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="mcpkit-demo-") as home:
        # With no plugins, no other tool's config is read, wherever that tool keeps it.
        os.environ.update(HOME=home, USERPROFILE=home, MCPKIT_PLUGINS="")
        for name in ("MCPKIT_HOME", "NOTES_DB"):
            os.environ.pop(name, None)
        (project := Path(home, "project")).mkdir()
        os.chdir(project)
        try:
            one_server()
            unsupported_version()
            every_server()
        finally:
            os.chdir(start)


if __name__ == "__main__":
    main()
