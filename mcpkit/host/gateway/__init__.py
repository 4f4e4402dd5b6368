"""A host served as one MCP server."""

from mcpkit.host.gateway.gateway import Gateway

__all__ = ["Gateway"]
