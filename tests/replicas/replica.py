"""The server that each replica runs. Its results say which replicas had a part in them."""

import os

import anyio

from mcpkit import Context, Limits, Server

NAME = os.environ.get("REPLICA") or str(os.getpid())

server = Server("replicated", limits=Limits(task_lease=4))


@server.tool
async def where() -> str:
    return NAME


async def interview(ctx: Context) -> dict[str, list[str]]:
    replicas, answers = [], []
    for number in range(3):
        replicas.append(await ctx.once(lambda: NAME))
        answers.append(await ctx.ask(f"Question {number}"))
    return {"replicas": replicas, "answers": answers}


async def work(gate: str, ctx: Context) -> str:
    await ctx.progress(1, message=f"on {NAME}")
    while not await anyio.Path(gate).exists():
        await anyio.sleep(0.2)
    return NAME


server.tool(interview)
server.tool(interview, name="interview_task", task="required")
server.tool(work, name="fragile", task="required")
server.tool(work, name="sturdy", task="required", idempotent=True)


@server.resource("board://{name}")
def board(name: str) -> str:
    return name


@server.tool
async def touch(uri: str) -> str:
    server.resource_updated(uri)
    return NAME
