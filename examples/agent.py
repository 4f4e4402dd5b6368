"""An agent with every configured server's tools: `python agent.py "What is in my notes?"`.

It needs the `anthropic` package and ANTHROPIC_API_KEY.
"""

import asyncio
import os
import sys
from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import MessageParam

from mcpkit import Host
from mcpkit.host import HostTool

MODEL = os.environ.get("MODEL", "claude-sonnet-4-6")
MAX_TURNS = 20


async def approve(tool: HostTool, arguments: dict[str, Any]) -> bool:
    """Hints are the server's own word, so rely on them only for servers that you trust."""
    if tool.annotations.get("readOnlyHint"):
        return True
    question = f"Run {tool.name} with {arguments!r}? [y/N] "
    return sys.stdin.isatty() and await asyncio.to_thread(input, question) == "y"


async def answer(question: str) -> str:
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    discovered = Host.discover(on_approve=approve, max_result_chars=50_000)
    async with AsyncAnthropic() as model, discovered as host:
        for server, reason in host.errors.items():
            print(f"Without {server!r}: {reason}", file=sys.stderr)
        for _ in range(MAX_TURNS):
            # Exported for each turn, since servers may join, leave or change their tools.
            reply = await model.messages.create(
                model=MODEL,
                max_tokens=4096,
                messages=messages,
                tools=host.tools.export("anthropic"),
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                return "".join(block.text for block in reply.content if block.type == "text")
            results = [
                (await host.call(call.name, call.input)).export("anthropic", call.id)
                for call in calls
            ]
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
    return f"No answer after {MAX_TURNS} turns."


if __name__ == "__main__":
    print(asyncio.run(answer(" ".join(sys.argv[1:]) or "Which tools do you have?")))
