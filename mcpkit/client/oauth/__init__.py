"""Logging in to an MCP server: as a person with `OAuth`, as a program with `ClientCredentials`."""

from mcpkit.client.oauth.machine import ClientCredentials
from mcpkit.client.oauth.user import OAuth

__all__ = ["ClientCredentials", "OAuth"]
