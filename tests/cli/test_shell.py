import json
import shlex

import pytest

from mcpkit.cli.line_editor import may_hold_secret
from tests.host.helpers import subject, tiny, user_config
from tests.host.terminal import at_terminal
from tests.peers import run_cli

pytestmark = pytest.mark.usefixtures("project")


def test_lines_from_a_pipe_share_one_host(home):
    user_config(home, s=subject())
    add = shlex.join(["add", "t", "--", tiny()["command"], *tiny()["args"]])
    script = ["mcp_s_pid", "# a comment", f"/mcp {add}", "call mcp_t_echo", "nonsense", "mcp_s_pid"]
    done = run_cli("shell", input="\n".join(script))
    first, _added, _connected, echoed, last = done.stdout.splitlines()
    assert (first, echoed, done.returncode) == (last, "echo", 1)
    assert "There is no command 'nonsense'" in done.stderr


def test_completion_questions_cancelling_and_history(home):
    user_config(home, s=subject())
    with at_terminal("shell") as terminal:
        for keys, shown in [
            ("mcp_s_ki\t", "nds"),
            (" fl\t", "ag="),
            ("t\t", "rue"),
            ("\r", '"flag":true'),
            ("mcp_s_hang\r", "hanging"),
            ("\x03", "Cancelled."),
            ("mcp_s_greet\r", "ame: "),
            ("\x04", "Nobody"),
            ("mcp_s_history\r", "cancelled"),
            ("mcp_s_add token=hush\r", "Error"),
        ]:
            if keys.startswith("mcp"):
                terminal.expect("mcp>")
            terminal.type(keys)
            terminal.expect(shown)
        terminal.expect("mcp>")
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0
    stored = json.loads((home / ".mcpkit/shell/history.json").read_text())["lines"]
    assert stored == ["mcp_s_kinds flag=true", "mcp_s_hang", "mcp_s_greet", "mcp_s_history"]
    with at_terminal("shell") as terminal:
        terminal.expect("mcp>")
        terminal.type("\x1b[A")
        terminal.expect("mcp_s_history")


@pytest.mark.parametrize(
    "line",
    [
        "add x --url https://h --token abc",
        "/mcp add x -H 'X: y' --url https://h",
        "add x --url https://h/?k=v",
        "call t dsn=postgres://me:pw@h/db",
        """call t --args '{"password": "x"}'""",
    ],
)
def test_lines_with_secrets_stay_out_of_the_history(line):
    assert may_hold_secret(line) and not may_hold_secret("call mcp_notes_search query=keyboard")
