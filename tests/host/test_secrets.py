import logging
import subprocess
import sys
import threading
import traceback

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit import Host, McpkitError
from mcpkit.credentials.names import login_name
from mcpkit.credentials.store import CredentialStore
from mcpkit.host import secrets
from mcpkit.host.redaction import Redactor
from mcpkit.server.auth import Auth, StaticTokens
from mcpkit.support.text import quoted, shorten
from tests.client.helpers import eventually, gone
from tests.host.helpers import (
    MISSING,
    configure,
    lines,
    run_here,
    script,
    subject,
    tiny,
    until,
    user_config,
)
from tests.host.remote import remote

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("project")]
SECRET = "s3cr3t-value-123"


def with_env(entry, **env):
    return entry | {"env": entry.get("env", {}) | env}


async def child_env(host, server="s"):
    return (await host.call(f"mcp_{server}_echo")).structured_content["env"]


@pytest.mark.needs("sh")
async def test_values_are_commands_then_variable_names_then_literal(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE", "from-variable")
    monkeypatch.setenv("SLY", f"!touch {tmp_path / 'ran'}")
    monkeypatch.setenv("NAMING", "SOURCE")
    shared = f"!echo run >> {tmp_path / 'runs'}; echo '  spaced  '"
    values = {"A": shared, "B": "SOURCE", "C": "READ_ONLY", "D": "${SLY}", "E": "${NAMING}"}
    monkeypatch.setenv("odd.name-1", "found")
    values["H"] = "odd.name-1"
    dropped = {"F": "!exit 3", "G": "!true"}
    user_config(home, s=with_env(tiny(), **values, **dropped), t=with_env(tiny(), A=shared))
    async with Host.discover() as host:
        env = await child_env(host)
        assert [env.get(key) for key in "ABCEFG"] == [
            *("spaced", "from-variable", "READ_ONLY", "SOURCE", None, None)
        ]
        assert env["H"] == "found"
        assert env["D"].startswith("!touch") and not (tmp_path / "ran").exists()
        assert (await child_env(host, "t"))["A"] == "spaced"
        assert lines(tmp_path / "runs") == ["run"]
        assert host.warnings == [
            "Server \"s\": env 'F' is left out, because its command exited with status 3.",
            "Server \"s\": env 'G' is left out, because its command printed nothing.",
        ]
        await host.reload()
        await host.wait()
        assert lines(tmp_path / "runs") == ["run", "run"]


@pytest.mark.needs("sh")
async def test_one_command_in_two_folders_gives_each_server_its_own_secret(project):
    (project / ".git").mkdir(exist_ok=True)
    folders = {"outer": project, "inner": project / "package"}
    for name, folder in folders.items():
        configure(folder / ".mcpkit/mcp.json", {name: with_env(tiny(), KEY="!cat key.txt")})
        (folder / "key.txt").write_text(f"key-of-{name}")
    async with Host.discover(folders["inner"], trust_all=True) as host:
        keys = [(await child_env(host, name))["KEY"] for name in folders]
    assert keys == ["key-of-outer", "key-of-inner"]


@pytest.mark.needs("sh")
async def test_a_placeholder_in_a_command_is_text_in_any_quotes(home, project, monkeypatch):
    monkeypatch.setenv("ODD", odd := "a$$b'c\"d`touch ran`;$(touch ran)\\")
    monkeypatch.setenv("WORDS", "printf %s")
    commands = {
        "DOUBLE": '!printf %s "${ODD}"',
        "SINGLE": "!printf %s '${ODD}'",
        "NESTED": "!printf %s \"$(printf %s '${env:ODD}')\"",
        "DEFAULT": '!: "it\'s" \\\'; ${WORDS} "${UNSET:-${ODD}}"',
    }
    user_config(home, s=with_env(tiny(), **commands, BARE="!: ${ODD}; echo done"))
    async with Host.discover() as host:
        env = await child_env(host)
    assert {name: env.get(name) for name in commands} == dict.fromkeys(commands, odd)
    assert env["BARE"] == "done" and not (project / "ran").exists()


@pytest.mark.needs("trio")
def test_a_host_can_be_opened_again_on_another_event_loop(home):
    user_config(home, s=with_env(tiny(), A="!echo value"))
    host = Host.discover()

    async def use():
        async with host:
            return (await child_env(host))["A"]

    assert [anyio.run(use, backend=name) for name in ("asyncio", "trio")] == ["value", "value"]


async def test_settings_with_names_like_a_secrets_leave_descriptions_whole(home):
    settings = {"use_auth": "true", "auth_type": "basic", "max_output_tokens": 4096}
    about = "If true, gives 4096 basic facts."
    user_config(home, s=tiny(describe="ABOUT", about=about, **settings))
    async with Host.discover() as host:
        assert host.tools[0].description == about


async def test_other_tools_values_stay_literal(home):
    pytest.importorskip("mcpkit_cursor")
    configure(home / ".cursor/mcp.json", {"s": with_env(tiny(), A="!echo x", B="HOME")})
    async with Host.discover() as host:
        env = await child_env(host)
    assert (env["A"], env["B"]) == ("!echo x", "HOME")


async def test_an_untrusted_entry_runs_no_command(project):
    configure(project / ".mcp.json", {"s": with_env(tiny(), A="!touch ran")})
    async with Host.discover() as host:
        await host.wait()
        for verb in ("test", "reauth", "unauth"):
            assert "not trusted" in await host.command(f"/mcp {verb} s")
    assert not (project / "ran").exists()


@pytest.mark.needs("sh")
async def test_a_command_that_hangs_is_ended_and_named_in_the_later_error(
    home, tmp_path, monkeypatch
):
    monkeypatch.setattr(secrets, "COMMAND_SECONDS", 1)
    user_config(home, s=with_env(MISSING, KEY=f"!sleep 100 & echo $! > {tmp_path / 'pid'}; wait"))
    async with Host.discover() as host:
        await host.wait()
        assert "env 'KEY' is left out, because its command did not finish" in host.errors["s"]
    await eventually(lambda: all(gone(int(pid)) for pid in lines(tmp_path / "pid")))


# Holds the thread that has just started a process until the program begins to exit.
SLOW_START = """
import atexit, subprocess, threading, mcpkit.transports.stdio.process
exiting, start = threading.Event(), subprocess.Popen.__init__
atexit.register(exiting.set)
subprocess.Popen.__init__ = lambda *a, **k: (start(*a, **k), exiting.wait())[0]
"""


@pytest.mark.parametrize("prelude", ["", SLOW_START], ids=["started", "starting"])
@pytest.mark.parametrize("kind", ["command", "server"])
@pytest.mark.needs("sh")
def test_a_process_ends_with_a_program_that_never_closes_its_host(home, tmp_path, kind, prelude):
    pids = tmp_path / "pid"
    line = f"sleep 100 & echo $! > {pids}; wait"
    server = {"command": "sh", "args": ["-c", line]}
    user_config(home, s=server if kind == "server" else with_env(tiny(), KEY=f"!{line}"))
    code = f"""{prelude}
import mcpkit, threading
host = mcpkit.SyncHost.discover()
threading.Thread(target=host.connect, daemon=True).start()
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as program:
        until(lambda: lines(pids))
        program.communicate(b"\n", 60)
    until(lambda: gone(int(lines(pids)[0])))


@pytest.mark.needs("sh")
async def test_a_value_that_cannot_be_a_header_is_refused_unseen(home):
    headers = {"X-Key": f"!echo {SECRET}; echo more"}
    user_config(home, s={"url": "http://127.0.0.1:1/mcp", "headers": headers})
    async with Host.discover() as host:
        assert host.errors["s"].startswith("Failed to connect to \"s\": header 'X-Key' must be")
        assert SECRET not in host.errors["s"]


async def test_a_child_inherits_the_environment_unless_told_not_to(home, monkeypatch):
    monkeypatch.setenv("AMBIENT", "yes")
    user_config(home, s=tiny(), t=tiny() | {"inheritEnv": False})
    async with Host.discover() as host:
        assert "AMBIENT" in await child_env(host) and "AMBIENT" not in await child_env(host, "t")
    async with Host.discover(inherit_env=False) as host:
        assert "AMBIENT" not in await child_env(host)


async def test_a_stored_token_is_injected_and_a_missing_one_warns(home):
    with remote(token=SECRET) as url:
        CredentialStore().save_token("mine", SECRET, resource=url)
        mine, lost = ({"auth": {"type": "oauth", "credentialId": id}} for id in ("mine", "lost"))
        user_config(
            home,
            s=tiny() | mine,
            t=tiny() | lost,
            web={"url": url} | mine,
            header={"url": url, "headers": {"Authorization": f"!echo Bearer {SECRET}"}},
            refused={"url": url, "headers": {"X-Key": "!false"}} | lost,
        )
        async with Host.discover() as host:
            await host.wait()
            assert (await child_env(host))["OAUTH_ACCESS_TOKEN"] == SECRET
            assert "OAUTH_ACCESS_TOKEN" not in await child_env(host, "t")
            assert any("OAUTH_ACCESS_TOKEN is not set" in text for text in host.warnings)
            assert list(host.errors) == ["refused"]
            for part in (
                "401",
                "header 'X-Key' is left out",
                "'lost' is not stored",
                "/mcp reauth refused",
            ):
                assert part in host.errors["refused"]


async def test_an_unresolved_placeholder_is_named_in_the_error(home):
    with remote(token=SECRET) as url:
        web = {"url": url, "headers": {"Authorization": "Bearer ${UNSET_ONE}"}}
        user_config(home, web=web, s=with_env(MISSING, API_KEY="${UNSET_ONE}"))
        async with Host.discover() as host:
            await host.wait()
            for name in ("web", "s"):
                assert "${UNSET_ONE} is unresolved" in host.errors[name]
            assert "Check its entry's Authorization header" in host.errors["web"]


@pytest.mark.parametrize("written", [f"!echo {SECRET}", "VAULT", "${VAULT}", SECRET])
async def test_an_echoed_secret_reaches_no_error_log_or_cache(home, caplog, monkeypatch, written):
    monkeypatch.setenv("VAULT", SECRET)
    caplog.set_level(logging.DEBUG)
    blurt = script("import os, sys; sys.exit('bad key ' + os.environ['API_TOKEN'])")
    entries = {
        "s": subject(),
        "blurt": blurt,
        "noisy": tiny(noise="API_TOKEN", describe="API_TOKEN"),
    }
    user_config(home, **{k: with_env(one, API_TOKEN=written) for k, one in entries.items()})
    async with Host.discover() as host:
        await host.wait()
        assert (await host.call("mcp_s_env", {"name": "API_TOKEN"})).text == SECRET
        failed = await host.call("mcp_s_fail", {"text": f"no {SECRET}"})
        died = await host.call("mcp_s_die")
        assert "dying with ***" in died.text and "bad key ***" in host.errors["blurt"]
        with pytest.raises(McpkitError) as raised:
            await host.client("blurt")
        shown = [failed.text, died.text, vars(died.error), host.servers, host.warnings]
        shown += [host.tools.export("openai"), await host.command("/mcp list")]
        shown += traceback.format_exception(raised.value) + traceback.format_exception(died.error)
    assert "noise ***" in caplog.text
    cached = [file.read_text() for file in (home / ".mcpkit/cache/tools").iterdir()]
    assert cached and SECRET not in repr([shown, caplog.text, cached])


async def test_a_variable_expanded_into_an_argument_is_hidden_and_a_path_is_not(home, monkeypatch):
    monkeypatch.setenv("VAULT", SECRET)
    entry = script("import sys; sys.exit(' '.join(sys.argv[1:]))")
    entry["args"] += ["db:${VAULT}:1", "${HOME}/absent.db"]
    user_config(home, s=entry)
    async with Host.discover() as host:
        await host.wait()
        assert SECRET not in host.errors["s"] and f"{home}/absent.db" in host.errors["s"]


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=12), st.integers(0, 40))
def test_a_secret_is_hidden_however_it_is_quoted_or_cut(secret, limit):
    redactor = Redactor()
    redactor.add(secret := f"key{secret}")
    for text in (f"a {secret} b", shorten(f"got {secret}", 9 + limit), quoted(secret, 8 + limit)):
        assert secret[:5] not in redactor.text(text)


@pytest.mark.needs("sh")
async def test_a_headers_command_runs_again_when_its_token_is_refused(home, tmp_path):
    token, runs, accepted = tmp_path / "token", tmp_path / "runs", [SECRET]

    async def verify(offered):
        return await StaticTokens({accepted[0]: "ann"})(offered)

    async def add():
        return await host.call("mcp_s_add", {"a": 1, "b": 2})

    with remote(auth=Auth(verify)) as url:
        token.write_text(f"Bearer {SECRET}")
        command = f"!echo run >> {runs}; cat {token}"
        user_config(home, s={"url": url, "headers": {"Authorization": command}})
        async with Host.discover() as host:
            await host.wait()
            accepted[0] = "the-next-token"
            token.write_text("Bearer the-next-token")
            assert [(await add()).text for _ in range(2)] == ["3", "3"]
            assert len(lines(runs)) == 2
            accepted[0] = "one-that-it-never-prints"
            async with anyio.create_task_group() as calls:
                for _ in range(5):
                    calls.start_soon(add)
            assert all(["HTTP 401" in (await add()).text for _ in range(3)])
            assert len(lines(runs)) == 3


async def test_no_login_is_read_on_the_event_loop(home, monkeypatch):
    get, readers = CredentialStore.get, set()

    def noting(store, name):
        readers.add(threading.current_thread())
        return get(store, name)

    with remote(token=SECRET) as url:
        CredentialStore().save_token(login_name(url), SECRET, resource=url)
        user_config(home, known={"url": url}, refused={"url": f"{url}?other"})
        CredentialStore().save_token(login_name(f"{url}?other"), "wrong", resource=url)
        monkeypatch.setattr(CredentialStore, "get", noting)
        async with Host.discover() as host:
            await host.wait()
            await host.refresh()
            assert list(host.errors) == ["refused"]
    assert readers and threading.current_thread() not in readers


async def test_unauth_spares_the_logins_of_urls_with_another_query(home):
    with remote(token=SECRET) as url:
        urls = {"a": f"{url}?project=a", "b": f"{url}?project=b", "bare": url}
        for one in urls.values():
            CredentialStore().save_token(login_name(one), SECRET, resource=url)
        user_config(home, **{name: {"url": one} for name, one in urls.items()})
        async with Host.discover() as host:
            await host.wait()
            assert not host.errors
            await host.command("/mcp unauth a")
            await host.wait()
            assert list(host.errors) == ["a"]


async def test_unauth_asks_for_an_input_that_is_part_of_the_url(home):
    url = "http://127.0.0.1:9/mcp?project="
    CredentialStore().save_token(name := login_name(f"{url}a"), SECRET, resource=url)
    user_config(home, s={"url": url + "${input:project}"})
    async with Host.discover(inputs=lambda question: "a", lazy="all") as host:
        assert await host.command("/mcp unauth s") == 'Removed the credentials of "s".'
    assert CredentialStore().get(name) is None


def test_a_header_given_to_check_replaces_a_command_and_is_not_run(home):
    with remote(token=SECRET) as url:
        user_config(home, s={"url": url, "headers": {"Authorization": "!echo Bearer stale"}})
        done = run_here("check", "s", "--header", f"Authorization: Bearer {SECRET}")
    assert done.returncode == 0 and "its command" not in done.stderr, done
