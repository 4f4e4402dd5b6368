"""Talk to one server, whatever its transport and revision."""

from mcpkit.client.client import Client
from mcpkit.client.sync import SyncClient
from mcpkit.client.types import (
    CallNext,
    Change,
    Completion,
    LogMessage,
    Middleware,
    Progress,
    Prompt,
    PromptArgument,
    PromptResult,
    Question,
    Request,
    Resource,
    ResourceTemplate,
    ServerInfo,
    Task,
    Tool,
)

__all__ = [
    "CallNext",
    "Change",
    "Client",
    "Completion",
    "LogMessage",
    "Middleware",
    "Progress",
    "Prompt",
    "PromptArgument",
    "PromptResult",
    "Question",
    "Request",
    "Resource",
    "ResourceTemplate",
    "ServerInfo",
    "SyncClient",
    "Task",
    "Tool",
]
