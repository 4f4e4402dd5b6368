"""Streamable HTTP as a plain ASGI app, for clients of both eras."""

from mcpkit.server.http.app import App
from mcpkit.server.http.options import HttpOptions

__all__ = ["App", "HttpOptions"]
