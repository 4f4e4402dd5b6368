"""The tools that the conformance suite's tasks scenarios call."""

from typing import Annotated

import anyio
from pydantic import BaseModel

from mcpkit import Context, Depends, ProtocolError, ToolError, tool


class Person(BaseModel):
    name: str


@tool
async def greet(name: str = "World") -> str:
    """Greet someone. Never a task."""
    return f"Hello, {name}!"


@tool(task="optional")
async def slow_compute(seconds: float = 0, label: str = "work") -> str:
    """Sleep, for up to a minute."""
    await anyio.sleep(min(seconds, 60))
    return f"Finished {label}."


@tool(task="required")
async def failing_job() -> str:
    """End with a tool error."""
    await anyio.sleep(1)
    raise ToolError("The job failed, as it always does.")


@tool(task="optional")
async def protocol_error_job() -> str:
    """End with a protocol error."""
    raise ProtocolError(-32603, "The job broke, as it always does.")


@tool(task="optional")
async def confirm_delete(filename: str, ctx: Context) -> str:
    """Ask before pretending to delete a file."""
    agreed = await ctx.confirm(f"Delete {filename}?")
    return f"Deleted {filename}." if agreed else f"Kept {filename}."


@tool(task="optional")
async def multi_input(ctx: Context) -> str:
    """Ask two questions at once."""
    person, agreed = await ctx.gather(ctx.ask("Who are you?", Person), ctx.confirm("Go on?"))
    return f"{person.name if person else 'Nobody'} said {'yes' if agreed else 'no'}."


async def user_name(ctx: Context) -> str:
    person = await ctx.ask("What is your name?", Person, key="user_name")
    return person.name if person else "stranger"


@tool(task="required")
async def test_tool_with_task(name: Annotated[str, Depends(user_name)]) -> str:
    """Ask for a name, and then greet it in a task."""
    return f"Hello, {name}!"
