from contextlib import asynccontextmanager

import anyio

from tests.server.wire import ALL_QUESTIONS, CAPABILITIES, PATIENCE, wire

EXTENSIONS = {"io.modelcontextprotocol/tasks": {}}
FINAL = ("completed", "failed", "cancelled")


@asynccontextmanager
async def tasking(*sources, **options):
    """A raw connection that declares the extension."""
    async with wire(*sources, **options) as client:
        client.meta = {CAPABILITIES: ALL_QUESTIONS | {"extensions": EXTENSIONS}}
        yield client


async def start(client, name, /, **arguments):
    task = await client.call(name, **arguments)
    assert task["resultType"] == "task", task
    return task["taskId"]


async def polled(client, id, condition):
    with anyio.fail_after(PATIENCE):
        while not condition(task := await client.result("tasks/get", taskId=id)):
            await anyio.sleep(0.01)
    return task


async def settled(client, id):
    """The task, once it has ended or needs an answer."""
    return await polled(client, id, lambda task: task["status"] != "working")


async def answer(client, id, **responses):
    await client.result("tasks/update", taskId=id, inputResponses=responses)


def value(given):
    return {"action": "accept", "content": {"value": given}}
