from mcpkit.discovery import discover
from tests.discovery.helpers import configs, servers, write


def test_variables_and_env_file(project, home):
    write(".env", 'A="from file"\r\nexport B=$x\r\nC=old')
    args = ["${workspaceFolder}${/}${workspaceFolderBasename}", "${userHome}"]
    entry = {"command": "a", "args": args, "envFile": "${workspaceFolder}/.env", "env": {"C": 1}}
    servers(".cursor/mcp.json", a=entry)
    servers("~/.cursor/mcp.json", a={"command": "user"})
    config = configs()["a"]
    assert config.args == [str(project / project.name), str(home)]
    assert config.env == {"A": "from file", "B": "$x", "C": "1"}
    assert discover().shadowed[0].scope == "user"


def test_auth_holds_oauth_settings(project):
    servers("~/.cursor/mcp.json", a={"url": "https://example.test", "auth": {"CLIENT_ID": "i"}})
    assert (configs()["a"].auth, configs()["a"].oauth) == ({}, {"clientId": "i"})
