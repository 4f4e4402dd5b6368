"""The server as an OAuth resource server: who is calling, and what to tell those who may not."""

from mcpkit.server.auth.guard import Auth
from mcpkit.server.auth.jwt import JwtVerifier
from mcpkit.server.auth.static import StaticTokens

__all__ = ["Auth", "JwtVerifier", "StaticTokens"]
