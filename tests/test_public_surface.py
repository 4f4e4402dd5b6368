"""The names that users may rely on. Once released, a name stays: only add to these lists."""

from importlib import import_module

import pytest

SURFACE = {
    "mcpkit": """
        AccessLog Audio AuthError CallNext Client ConfigError Context DefinitionError Depends
        EmbeddedResource Host HttpError Icon Identity Image Limits McpkitError Message
        ProtocolError RateLimit Request RequestTimeoutError ResourceContents ResourceLink
        ResourceNotFoundError Server ServerConfig ServerExitedError SyncClient SyncHost Text
        ToolError ToolResult TransportError __version__ folder prompt resource tool
    """,
    "mcpkit.client": """
        Change Client Completion LogMessage Progress Prompt PromptArgument PromptResult Question
        Request Resource ResourceTemplate ServerInfo SyncClient Task Tool
    """,
    "mcpkit.client.oauth": """
        ClientCredentials OAuth
    """,
    "mcpkit.discovery": """
        Discovery Entry Input add_server approve discover remove_server revoke set_enabled
        update_server validate_server
    """,
    "mcpkit.host": """
        CallResult Host HostTask HostTool ServerStatus SyncHost ToolRegistry Tools
    """,
    "mcpkit.plugin": """
        ConfigError ConfigFile ConnectOptions Connection Definition Dialect Endpoint Provider
        Scan ServerConfig Store StoreBackend StoreError StreamConnection Transport
        TransportError hookimpl serve_stream
    """,
    "mcpkit.server": """
        AccessLog CallNext Context Depends Identity Limits Middleware RateLimit Request Server
        folder prompt resource tool
    """,
    "mcpkit.server.auth": """
        Auth JwtVerifier StaticTokens
    """,
    "mcpkit.server.http": """
        App HttpOptions
    """,
}


@pytest.mark.parametrize("package", SURFACE)
def test_exports_are_deliberate_and_real(package):
    module = import_module(package)
    assert sorted(module.__all__) == SURFACE[package].split()
    for name in module.__all__:
        assert getattr(module, name) is not None
