"""Writing a server."""

from typing import TYPE_CHECKING

from mcpkit.support.lazy import lazy_exports

if TYPE_CHECKING:
    from mcpkit.server.context import Context
    from mcpkit.server.decorators import prompt, resource, tool
    from mcpkit.server.files import folder
    from mcpkit.server.limits import Limits
    from mcpkit.server.middleware import AccessLog, RateLimit
    from mcpkit.server.request import CallNext, Identity, Middleware, Request
    from mcpkit.server.server import Server
    from mcpkit.server.signature import Depends
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "mcpkit.server.context": ["Context"],
            "mcpkit.server.decorators": ["prompt", "resource", "tool"],
            "mcpkit.server.files": ["folder"],
            "mcpkit.server.limits": ["Limits"],
            "mcpkit.server.middleware": ["AccessLog", "RateLimit"],
            "mcpkit.server.request": ["CallNext", "Identity", "Middleware", "Request"],
            "mcpkit.server.server": ["Server"],
            "mcpkit.server.signature": ["Depends"],
        },
    )

__all__ = [
    "AccessLog",
    "CallNext",
    "Context",
    "Depends",
    "Identity",
    "Limits",
    "Middleware",
    "RateLimit",
    "Request",
    "Server",
    "folder",
    "prompt",
    "resource",
    "tool",
]
