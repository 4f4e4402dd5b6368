"""Write, discover and call Model Context Protocol servers."""

from typing import TYPE_CHECKING

from mcpkit._version import __version__
from mcpkit.errors import (
    AuthError,
    ConfigError,
    DefinitionError,
    HttpError,
    McpkitError,
    ProtocolError,
    RequestTimeoutError,
    ResourceNotFoundError,
    ServerExitedError,
    ToolError,
    TransportError,
)
from mcpkit.support.lazy import lazy_exports

if TYPE_CHECKING:
    from mcpkit.client import Client, SyncClient
    from mcpkit.host import Host, SyncHost
    from mcpkit.protocol.content import (
        Audio,
        EmbeddedResource,
        Icon,
        Image,
        Message,
        ResourceContents,
        ResourceLink,
        Text,
        ToolResult,
    )
    from mcpkit.server import (
        AccessLog,
        CallNext,
        Context,
        Depends,
        Identity,
        Limits,
        RateLimit,
        Request,
        Server,
        folder,
        prompt,
        resource,
        tool,
    )
    from mcpkit.server.core.routes import HttpRequest, HttpResponse
    from mcpkit.transports.config import ServerConfig
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "mcpkit.client": ["Client", "SyncClient"],
            "mcpkit.host": ["Host", "SyncHost"],
            "mcpkit.protocol.content": [
                "Audio",
                "EmbeddedResource",
                "Icon",
                "Image",
                "Message",
                "ResourceContents",
                "ResourceLink",
                "Text",
                "ToolResult",
            ],
            "mcpkit.server": [
                "AccessLog",
                "CallNext",
                "Context",
                "Depends",
                "Identity",
                "Limits",
                "RateLimit",
                "Request",
                "Server",
                "folder",
                "prompt",
                "resource",
                "tool",
            ],
            "mcpkit.server.core.routes": ["HttpRequest", "HttpResponse"],
            "mcpkit.transports.config": ["ServerConfig"],
        },
    )

__all__ = [
    "AccessLog",
    "Audio",
    "AuthError",
    "CallNext",
    "Client",
    "ConfigError",
    "Context",
    "DefinitionError",
    "Depends",
    "EmbeddedResource",
    "Host",
    "HttpError",
    "HttpRequest",
    "HttpResponse",
    "Icon",
    "Identity",
    "Image",
    "Limits",
    "McpkitError",
    "Message",
    "ProtocolError",
    "RateLimit",
    "Request",
    "RequestTimeoutError",
    "ResourceContents",
    "ResourceLink",
    "ResourceNotFoundError",
    "Server",
    "ServerConfig",
    "ServerExitedError",
    "SyncClient",
    "SyncHost",
    "Text",
    "ToolError",
    "ToolResult",
    "TransportError",
    "__version__",
    "folder",
    "prompt",
    "resource",
    "tool",
]
