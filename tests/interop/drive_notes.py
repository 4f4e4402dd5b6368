"""Drives the notes example with an official Python client, and prints what happened as JSON.

Usage: python drive_notes.py v1|legacy|modern URL | COMMAND...
"""

import json
import os
import sys
from contextlib import AsyncExitStack

import anyio
import mcp
from mcp.types import ElicitResult


async def main(kind, *target):
    report = {"errors": [], "questions": []}
    answers = [{"action": "decline"}, {"action": "accept", "content": {"confirm": True}}]

    async def answer(_, params):
        report["questions"].append(params.message)
        return ElicitResult(**answers.pop(0))

    async def wire(awaitable):
        return (await awaitable).model_dump(mode="json", by_alias=True)

    url = target[0] if target[0].startswith("http://") else None
    command = mcp.StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    async with AsyncExitStack() as stack:
        if kind == "v1":
            from mcp.client.streamable_http import streamable_http_client

            transport = streamable_http_client(url) if url else mcp.stdio_client(command)
            streams = await stack.enter_async_context(transport)
            client = mcp.ClientSession(*streams[:2], elicitation_callback=answer)
            await (await stack.enter_async_context(client)).initialize()
        else:
            mode = "legacy" if kind == "legacy" else "auto"
            client = mcp.Client(url or command, mode=mode, elicitation_callback=answer)
            await stack.enter_async_context(client)
        report["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        created = await wire(client.call_tool("create", {"title": "milk", "body": "two pints"}))
        report["id"] = id = created["structuredContent"]["id"]
        found = await wire(client.call_tool("search", {"query": "pints"}))
        report["found"] = found["structuredContent"]
        report["read"] = (await client.read_resource(f"notes://{id}")).contents[0].text
        prompt = await client.get_prompt("review", {"id": str(id)})
        report["prompt"] = prompt.messages[0].content.text
        report["deletes"] = [
            (await client.call_tool("delete", {"id": id})).content[0].text for _ in range(2)
        ]
        report["left"] = [each.name for each in (await client.list_resources()).resources]
        # The 1.x client raises if a message comes while it closes. The delete's change notification
        # takes a few turns of the server's loop, and each of these takes at least one.
        for _ in range(5 if kind == "v1" else 0):
            await client.send_ping()
    print(json.dumps(report))


anyio.run(main, *sys.argv[1:])
