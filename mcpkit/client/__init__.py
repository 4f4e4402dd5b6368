"""Talk to one server, whatever its transport and revision."""

from mcpkit.client.client import Client
from mcpkit.client.sync import SyncClient
from mcpkit.client.types import (
    Change,
    Completion,
    LogMessage,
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
    "Change",
    "Client",
    "Completion",
    "LogMessage",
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
