import shlex
import threading

import anyio
import pytest

from mcpkit import Host, Server
from mcpkit.credentials.store import CredentialStore
from mcpkit.host.cache import CachedTools
from tests.client.helpers import eventually, gone
from tests.host.helpers import MISSING, names, tiny, user_config
from tests.host.remote import remote

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("project")]
TINY = shlex.join([tiny()["command"], *tiny()["args"]])


async def pid(host, server):
    return (await host.call(f"mcp_{server}_echo")).structured_content["pid"]


async def test_edits_take_effect_at_once_and_touch_only_their_server(home):
    user_config(home, keep=tiny())
    async with Host.discover() as host:
        kept = await pid(host, "keep")
        added = await host.command(f"/mcp add new -e A='b c' --timeout 30s -- {TINY}")
        assert added.startswith('Added "new"') and added.endswith("which has 1 tool.")
        assert (await host.call("mcp_new_echo")).structured_content["env"]["A"] == "b c"
        first = await pid(host, "new")
        await host.command("/mcp disable new")
        assert gone(first) and names(host.tools) == ["mcp_keep_echo"]
        assert await host.command("/mcp test new") == (
            'Server "new" is disabled. Run /mcp enable new first.'
        )
        await host.command("/mcp enable new")
        assert "1 tool: echo" in await host.command("/mcp test new")
        await host.command("/mcp rm new")
        assert list(host.servers) == ["keep"] and await pid(host, "keep") == kept
        await host.command("/mcp reload")
        assert gone(kept) and await pid(host, "keep") != kept


async def test_refresh_reconnects_only_what_an_outside_edit_changed(home):
    user_config(home, same=tiny(), edited=tiny())
    async with Host.discover() as host:
        same, edited = await pid(host, "same"), await pid(host, "edited")
        user_config(home, same=tiny(), edited=tiny("echo", "more"))
        await host.refresh()
        assert await pid(host, "same") == same and await pid(host, "edited") != edited
        assert "mcp_edited_more" in host.tools


async def test_list_shows_live_states_and_reasons(home):
    user_config(home, good=tiny(), bad=MISSING, off=tiny() | {"enabled": False})
    async with Host.discover() as host:
        await host.wait()
        heading, *rows, reason = (await host.command("/mcp list")).splitlines()
    assert heading.split()[:4] == ["NAME", "STATE", "TOOLS", "TRANSPORT"]
    assert [row.split()[:3] for row in rows] == [
        ["good", "connected", "1"],
        ["bad", "failed", "stdio"],
        ["off", "disabled", "stdio"],
    ]
    assert reason.startswith('Failed to connect to "bad": ')


async def test_unauth_takes_effect_at_once():
    with remote(token="t0ken-value") as url:
        async with Host.discover() as host:
            assert "Connected" in await host.command(
                f"/mcp add web --url {url} --token t0ken-value"
            )
            assert await host.command("/mcp unauth web") == 'Removed the credentials of "web".'
            assert "t0ken-value" not in CredentialStore().path.read_text()
            assert host.tools == []
            text = await host.command("/mcp test web")
            assert text.startswith('Failed to connect to "web": ') and "/mcp reauth web" in text
            assert "No credentials" in await host.command("/mcp unauth web")
            text = await host.command("/mcp reauth web")
            assert "Authentication required" in text and "could not be discovered" in text


@pytest.mark.parametrize("stage", ["connecting", "a list change"])
async def test_a_cache_that_is_being_written_does_not_outlive_unauth(home, monkeypatch, stage):
    saving, release, save = threading.Event(), threading.Event(), CachedTools.save
    saved = threading.Event()

    def slow_save(cache, tools, redactor):
        held = stage == "connecting" or "extra" in str(tools)
        if held:
            saving.set()
            release.wait(30)
        save(cache, tools, redactor)
        if held:
            saved.set()

    async def release_once_stopped(link):
        await eventually(lambda: link.closed and (stage == "connecting" or link._task.done))
        release.set()

    monkeypatch.setattr(CachedTools, "save", slow_save)
    with remote(token="t0ken-value") as url:
        async with Host.discover(lazy="all") as host, anyio.create_task_group() as tasks:
            await host.command(f"/mcp add web --url {url} --token t0ken-value")
            await host.call("mcp_web_grow" if stage != "connecting" else "mcp_web_pid")
            await eventually(saving.is_set)
            tasks.start_soon(release_once_stopped, host._fleet.links["web"])
            await host.command("/mcp unauth web")
            assert saved.is_set() and host.tools == []
    assert not list((home / ".mcpkit/cache/tools").iterdir())


async def test_a_login_or_logout_by_another_process_reconnects_only_its_server(home):
    with remote(token="t0ken-value") as url:
        user_config(home, web={"url": url}, keep=tiny())
        async with Host.discover() as host:
            kept = await pid(host, "keep")
            CredentialStore().save_token(url, "t0ken-value", resource=url)
            await host.refresh()
            assert (await host.call("mcp_web_add", {"a": 1})).text == "2"
            CredentialStore().delete(url)
            await host.refresh()
            assert "HTTP 401" in (await host.call("mcp_web_add", {"a": 1})).text
            assert await pid(host, "keep") == kept


async def test_a_server_without_ping_passes_its_test(home):
    user_config(home, s=tiny(no_ping=1))
    async with Host.discover() as host:
        assert (await host.command("/mcp test s")).startswith('Connected to "s"')


async def test_a_remote_server_that_has_gone_fails_its_test(home):
    async with Host.discover() as host:
        with remote() as url:
            assert "Connected" in await host.command(f"/mcp add web --url {url}")
        assert (await host.command("/mcp test web")).startswith('Failed to connect to "web": ')
        assert host.servers["web"].state == "failed"


async def test_reload_keeps_a_broken_files_servers_and_says_so(home):
    file = user_config(home, s=tiny())
    async with Host.discover() as host:
        file.write_text("{oops")
        summary, why, outcome = (await host.command("/mcp reload")).splitlines()
    assert summary == "Reloaded: 1 of 1 server connected, 1 tool."
    assert why.startswith("Warning: ") and str(file) in why
    assert outcome == f"Warning: Servers stay as they were until {file} can be read."


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("/mcp", "/mcp reauth NAME"),
        ("/mcp lst", "Did you mean 'list'?"),
        ("/mcp test a b", "Usage: /mcp test [NAME]"),
        ("/mcp test nobody", 'Server "nobody" is not configured.'),
        ("/mcp reload -- x", "Usage: /mcp reload"),
        ("/mcp add x --tokn hidden", "--tokn not recognized"),
        (
            "/mcp add x --url http://127.0.0.1:1 -- y",
            "Use either --url or -- <command...>, not both.",
        ),
        ("/mcp add x --scope all -- y", "The scope must be"),
        ("/mcp add 'x", "No closing quotation."),
        ("/mcp \x1b[2J", "no command"),
    ],
)
async def test_mistakes_are_explained(line, part):
    async with Host.discover() as host:
        text = await host.command(line)
    assert part in text and "hidden" not in text and "\x1b" not in text


async def test_a_dash_is_not_stored_as_a_token():
    async with Host.discover() as host:
        said = await host.command("/mcp add web --url http://127.0.0.1:1/mcp --token -")
        assert "stdin" in said and not host.servers


async def test_a_report_names_only_the_kinds_that_a_server_has():
    server = Server("notes")
    async with Host({"s": server}) as host:
        assert "also serves" not in await host.command("test s")
        server.resource("note://{id}", name="note")(lambda id: id)
        assert (await host.command("test s")).endswith("It also serves resources.")
