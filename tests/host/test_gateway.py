import json
from contextlib import asynccontextmanager

import anyio
import pytest

from mcpkit import Client, DefinitionError, Host, ProtocolError, Server, ServerConfig
from mcpkit.gateway import held
from mcpkit.server import Identity, Limits
from tests.client.helpers import eventually, scripted
from tests.host.helpers import configure, names, tiny
from tests.host.subject import build, only_handshake

pytestmark = pytest.mark.anyio
eras = pytest.mark.parametrize("upstream", ["modern", "legacy"])
both_sides = pytest.mark.parametrize("era", ["modern", "legacy"])
TEXT = {"type": "text", "text": "fine"}
ASKABLE = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}


def upstream_server(upstream, name="subject"):
    return only_handshake(build(name)) if upstream == "legacy" else build(name)


@asynccontextmanager
async def through(upstream, gateway=None, host=None, **options):
    server = upstream_server(upstream)
    front = Host({"s": server}, **(host or {})).gateway(**(gateway or {}))
    async with Client(front, **options) as client:
        yield client, server, front


def answers(asked):
    def on_elicit(question):
        asked.append(question.message)
        return {"name": "Ada"} if question.message.startswith("Who") else True

    return on_elicit


@eras
@both_sides
async def test_tools_resources_and_prompts_pass_through(upstream, era):
    async with through(upstream, era=era) as (client, _, _):
        tools = {tool.name: tool for tool in await client.list_tools()}
        assert tools["mcp_s_add"].annotations["readOnlyHint"] is True
        assert (await client.call_tool("mcp_s_add", {"a": 2, "b": 3})).text == "5"
        failed = await client.call_tool("mcp_s_fail")
        assert (failed.is_error, failed.text) == (True, "It broke.")
        assert [r.uri for r in await client.list_resources()] == ["data://bytes", "data://who"]
        assert (await client.read_resource("data://colour/red"))[0].text == "subject likes red"
        assert (await client.read_resource("data://bytes"))[0].data == b"\x00\xff"
        assert names(await client.list_prompts()) == ["mcp_s_paint"]
        prompt = await client.get_prompt("mcp_s_paint", {"colour": "red"})
        assert prompt.messages[0].content.text == "Paint it red"
        for where in ({"prompt": "mcp_s_paint"}, {"template": "data://colour/{colour}"}):
            assert (await client.complete("colour", "r", **where)).values == ["red", "rose"]
        with pytest.raises(ProtocolError) as missing:
            await client.read_resource("data://nothing")
        assert missing.value.code == (-32602 if era == "modern" else -32002)
        with pytest.raises(ProtocolError, match="Did you mean 'mcp_s_add'"):
            await client.call_tool("mcp_s_ad")


@pytest.mark.parametrize(
    ("sent", "era", "seen"),
    [
        (-32042, "2025-11-25", -32042),
        (-32042, "2025-06-18", -32603),
        (-32042, "modern", -32603),
        (-32050, "modern", -32603),
        (-32002, "modern", -32602),
        (-32001, "modern", -32001),
        (7, "modern", 7),
    ],
)
async def test_an_error_keeps_its_code_if_the_clients_revision_allows_it(sent, era, seen):
    def refuse() -> str:
        raise ProtocolError(sent, "Not now.", {"why": 1})

    server = upstream_server("legacy")
    server.add(refuse)
    async with Client(Host({"s": server}).gateway(), era=era) as client:
        with pytest.raises(ProtocolError, match="Not now") as caught:
            await client.call_tool("mcp_s_refuse")
    assert (caught.value.code, caught.value.data) == (seen, {"why": 1})


@pytest.mark.parametrize(("data", "seen"), [({"requiredCapabilities": {}}, -32021), (None, -32603)])
async def test_a_servers_own_use_of_the_code_for_a_missing_capability_is_not_passed_on(data, seen):
    error = {"code": -32021, "message": "Refused", "data": data}
    routes = {
        "tools/list": lambda x: x.result(tools=[{"name": "a"}]),
        "tools/call": lambda x: x.reply(200, x.envelope(error=error)),
    }
    with scripted(routes, modern=bool(data)) as server:
        async with Client(Host({"s": server.url}).gateway()) as client:
            with pytest.raises(ProtocolError, match="Refused") as caught:
                await client.call_tool("mcp_s_a")
    assert caught.value.code == seen


@pytest.mark.parametrize(
    ("ttl", "tools", "expected"),
    [(0, {}, "mcp_s_new"), (60_000, {}, "mcp_s_old"), (0, {"listChanged": True}, "mcp_s_old")],
)
@pytest.mark.parametrize("search", [False, True])
async def test_tools_are_listed_again_once_stale_if_no_change_is_announced(
    ttl, tools, expected, search
):
    async def listed():
        if search:
            found = await client.call_tool("search_tools", {"query": "old new"})
            return [tool["name"] for tool in found.structured_content["tools"]]
        return names(await client.list_tools())

    name = "old"
    routes = {
        "tools/list": lambda x: x.result(tools=[{"name": name}], ttlMs=ttl),
        "subscriptions/listen": lambda x: x.error(-32601, 404),
    }
    with scripted(routes, capabilities={"tools": tools}) as server:
        async with Client(Host({"s": server.url}).gateway(search=search)) as client:
            assert await listed() == ["mcp_s_old"]
            name = "new"
            assert await listed() == [expected]


async def test_definitions_and_results_are_unchanged():
    async with through("modern") as (client, server, _), Client(server) as direct:
        theirs = [tool.raw | {"name": f"mcp_s_{tool.name}"} for tool in await direct.list_tools()]
        assert [tool.raw for tool in await client.list_tools()] == theirs
        passed, original = await client.call_tool("mcp_s_media"), await direct.call_tool("media")
        assert passed.raw | {"_meta": 0} == original.raw | {"_meta": 0}


@eras
@both_sides
async def test_nothing_needs_to_be_listed_before_it_is_used(upstream, era):
    uses = [
        lambda client: client.call_tool("mcp_s_add", {"a": 1}),
        lambda client: client.read_resource("data://who"),
        lambda client: client.get_prompt("mcp_s_paint", {"colour": "red"}),
        lambda client: client.complete("colour", prompt="mcp_s_paint"),
    ]
    for use in uses:
        async with through(upstream, era=era) as (client, _, _):
            assert not getattr(await use(client), "is_error", False)


@eras
@both_sides
async def test_progress_logs_and_cancellation_cross(upstream, era):
    progress, logs = [], []
    async with through(upstream, era=era) as (client, server, _):
        await client.call_tool("mcp_s_count", on_progress=progress.append, on_log=logs.append)
        assert [(p.progress, p.total, p.message) for p in progress] == [
            (n, 3, f"step {n}") for n in (1, 2, 3)
        ]
        assert [log.data for log in logs] == ["counting"]
        for asking in (None, answers([])):
            server.events.clear()
            with anyio.CancelScope() as scope:
                await client.call_tool(
                    "mcp_s_hang", on_progress=lambda _: scope.cancel(), on_elicit=asking
                )
            await eventually(lambda: server.events == ["cancelled"])


@eras
@both_sides
async def test_questions_cross_eras_and_the_action_runs_once(upstream, era):
    asked, progress = [], []
    async with through(upstream, era=era, on_elicit=answers(asked)) as (client, server, _):
        result = await client.call_tool("mcp_s_greet", on_progress=progress.append)
        assert (result.text, asked) == ("Hello, Ada (30)", ["Who?", "Sure?"])
        assert (server.events, len(progress)) == (["greeted"], 1)


@eras
@both_sides
async def test_a_client_that_cannot_be_asked_never_counts_as_a_yes(upstream, era):
    async with through(upstream, era=era) as (client, server, _):
        try:
            assert (await client.call_tool("mcp_s_greet")).is_error
        except ProtocolError as error:
            assert error.code == -32021
        assert server.events == []


@both_sides
async def test_one_clients_concurrent_questions_all_reach_it(era):
    results = {}

    def on_elicit(question):
        return {"name": question.message[3:-1]} if question.message != "Sure?" else True

    async with through("legacy", era=era, on_elicit=on_elicit) as (client, _, _):

        async def greet(tag):
            results[tag] = (await client.call_tool("mcp_s_greet", {"tag": tag})).text

        async with anyio.create_task_group() as tasks:
            for tag in "abcde":
                tasks.start_soon(greet, tag)
    assert results == {tag: f"Hello, {tag} (30)" for tag in "abcde"}


async def test_a_question_is_never_shown_to_another_client():
    wrongly_asked, started = [], anyio.Event()
    async with (
        through("legacy") as (client, server, front),
        Client(front, on_elicit=answers(wrongly_asked)) as other,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(lambda: other.call_tool("mcp_s_hang", on_progress=lambda _: started.set()))
        await started.wait()
        result = await client.call_tool("mcp_s_greet", on_elicit=answers([]))
        assert result.is_error and "cannot tell" in result.text
        assert (wrongly_asked, server.events) == ([], [])
        tasks.cancel_scope.cancel()


async def first_round(client, **arguments):
    params = {"name": "mcp_s_greet", "arguments": arguments}
    result = await client.request("tools/call", params, answer=False, meta=ASKABLE)
    answer = {"action": "accept", "content": {"name": "Ada"}}
    responses = dict.fromkeys(result["inputRequests"], answer)
    return params | {"requestState": result["requestState"], "inputResponses": responses}


@eras
async def test_a_state_is_good_only_for_its_caller_and_its_call(upstream):
    async with through(upstream, {"local_identity": Identity("ann")}) as (client, _, front):
        retry = await first_round(client)
        front.endpoint.local_identity = Identity("bob")
        async with Client(front) as bob:
            for who, params in ((bob, retry), (client, retry | {"arguments": {"tag": "x"}})):
                with pytest.raises(ProtocolError, match="requestState"):
                    await who.request("tools/call", params, answer=False, meta=ASKABLE)
        second = await client.request("tools/call", retry, answer=False, meta=ASKABLE)
        assert "Sure?" in json.dumps(second["inputRequests"])


async def test_a_held_call_expires_and_is_ended_on_its_server():
    ended = anyio.Event()

    async def watch(request, call_next):
        try:
            return await call_next(request)
        finally:
            if request.method == "tools/call":
                ended.set()

    limits, host = {"limits": Limits(answer_timeout=0.05)}, {"middleware": [watch]}
    async with through("legacy", limits, host) as (client, _, front):
        retry = await first_round(client)
        await ended.wait()
        with pytest.raises(ProtocolError, match="expired"):
            await client.request("tools/call", retry, answer=False, meta=ASKABLE)
        # Were the old call still open, this other caller's question could not be placed.
        async with Client(front) as other:
            await first_round(other)


async def test_a_handshake_client_that_gives_up_a_question_frees_the_held_call():
    async with through("legacy", era="legacy", on_elicit=answers([])) as (client, _, front):
        with anyio.CancelScope() as scope:

            async def give_up(question):
                scope.cancel()
                await anyio.sleep_forever()

            await client.call_tool("mcp_s_greet", on_elicit=give_up)
        await anyio.wait_all_tasks_blocked()
        async with Client(front, on_elicit=answers([])) as other:
            assert "Ada" in (await other.call_tool("mcp_s_greet")).text


async def test_held_calls_are_bounded_and_end_with_their_client(monkeypatch):
    monkeypatch.setattr(held, "MAX_HELD_PER_CALLER", 2)
    async with through("legacy") as (staying, _, front):
        async with Client(front) as client:
            await first_round(client)
            await first_round(client)
            with pytest.raises(ProtocolError, match="Too many questions"):
                await first_round(client)
        with anyio.fail_after(30):
            while (await staying.call_tool("mcp_s_greet", on_elicit=answers([]))).is_error:
                await anyio.sleep(0.01)


@eras
@both_sides
async def test_list_changes_and_resource_updates_cross(upstream, era):
    changes = []
    async with through(upstream, era=era, on_change=changes.append) as (client, _, _):
        await client.list_resources()
        await client.list_prompts()
        await client.subscribe("data://who")
        await client.ping()
        changes.clear()
        await client.call_tool("mcp_s_touch", {"uri": "data://who"})
        await client.call_tool("mcp_s_grow")
        wanted = {("resource", "data://who"), ("tools", None), ("prompts", None)}
        await eventually(lambda: {(c.kind, c.uri) for c in changes} >= wanted)
        assert (await client.call_tool("mcp_s_extra")).text == "new"
        assert "mcp_s_later" in names(await client.list_prompts())


async def test_servers_that_share_a_uri_both_stay_readable():
    async with Client(Host({"one": build("one"), "two": build("two")}).gateway()) as client:
        uris = [resource.uri for resource in await client.list_resources()]
        assert {"data://who", "mcp-two+data://who"} < set(uris)
        assert (await client.read_resource("data://who"))[0].text == "one"
        link = (await client.call_tool("mcp_two_media")).content[1]
        (part,) = await client.read_resource(link.uri)
        assert (part.uri, part.text) == ("mcp-two+data://who", "two")
        assert (await client.read_resource("mcp-two+data://colour/red"))[0].text == "two likes red"


@eras
async def test_search_shows_two_tools_that_reach_all_the_others(upstream):
    asked = []
    async with through(upstream, {"search": True}, on_elicit=answers(asked)) as (client, _, _):
        assert names(await client.list_tools()) == ["call_tool", "search_tools"]
        found = await client.call_tool("search_tools", {"query": "adding numbers"})
        best = found.structured_content["tools"][0]
        assert (best["name"], best["inputSchema"]["required"]) == ("mcp_s_add", ["a"])
        for arguments in ({"a": 4}, '{"a": 4}'):
            given = {"name": "mcp_s_add", "arguments": arguments}
            assert (await client.call_tool("call_tool", given)).text == "5"
        assert "Ada" in (await client.call_tool("call_tool", {"name": "mcp_s_greet"})).text
        for wrong in ({"name": "mcp_s_nothing"}, {"name": "mcp_s_add", "a": 1}, {}):
            assert (await client.call_tool("call_tool", wrong)).is_error


@eras
async def test_the_hosts_approval_and_cap_hold_in_the_gateway(upstream):
    seen = []

    def on_approve(tool, arguments):
        seen.append(tool.tool)
        return tool.tool != "add"

    host = {"on_approve": on_approve, "max_result_chars": 20}
    async with through(upstream, host=host, on_elicit=answers([])) as (client, _, _):
        assert "not approved" in (await client.call_tool("mcp_s_add", {"a": 1})).text
        forged = {"name": "mcp_s_add", "arguments": {"a": 1}, "requestState": "x"}
        with pytest.raises(ProtocolError, match="requestState"):
            await client.request("tools/call", forged)
        assert "Ada" in (await client.call_tool("mcp_s_greet")).text
        assert seen == ["add", "greet"]
        long = await client.call_tool("mcp_s_say", {"text": "x", "times": 50})
        assert "the last 30 of 50 characters" in long.text and long.structured_content is None
        assert not any(tool.output_schema for tool in await client.list_tools())
        media = await client.call_tool("mcp_s_media")
        assert [block.type for block in media.content] == ["text", "image"]


@both_sides
@pytest.mark.parametrize(
    ("given", "content"),
    [
        ([5, {"type": "new"}, {"type": "text"}, TEXT], [TEXT]),
        (None, []),
    ],
)
async def test_a_malformed_block_costs_only_itself(era, given, content, caplog):
    result = json.dumps({"content": given, "structuredContent": {"a": 1}})
    async with Client(
        Host({"s": ServerConfig(**tiny(result=result))}).gateway(), era=era
    ) as client:
        passed = await client.call_tool("mcp_s_echo")
    assert (passed.raw["content"], passed.structured_content) == (content, {"a": 1})
    assert ('Server "s" sent a malformed content block' in caplog.text) == bool(given)


async def test_structured_content_over_the_cap_is_left_out_with_a_note():
    result = json.dumps({"content": [TEXT], "structuredContent": {"a": "x" * 100}})
    host = Host({"s": ServerConfig(**tiny(result=result))}, max_result_chars=50)
    async with Client(host.gateway()) as client:
        passed = await client.call_tool("mcp_s_echo")
    assert passed.text.startswith("fine\n[Truncated: ") and passed.structured_content is None


async def test_middleware_on_both_sides_and_tools_of_its_own():
    trail, inner = [], Server("inner")
    inner.tool(lambda: "ok", name="ping")

    def layer(label):
        async def middleware(request, call_next):
            if request.method == "tools/call":
                trail.append((label, request.params["_meta"].get("traceparent")))
                request.params["_meta"]["traceparent"] = label
            return await call_next(request)

        return middleware

    inner.use(layer("server"))
    front = Host({"s": inner}, middleware=[layer("client")]).gateway()
    front.use(layer("gateway"))
    front.tool(lambda: "mine", name="own")
    async with Client(front) as client:
        await client.call_tool("mcp_s_ping", meta={"traceparent": "caller"})
        assert trail == [("gateway", "caller"), ("client", "gateway"), ("server", "client")]
        assert (await client.call_tool("own")).text == "mine"


@pytest.mark.parametrize("extensions", [None, [5]])
def test_extensions_of_the_wrong_kind_are_refused(extensions):
    with pytest.raises(DefinitionError, match="list of Extension"):
        Host().gateway(extensions=extensions)


async def test_a_host_that_is_open_stays_open():
    async with Host({"s": build()}) as host:
        async with Client(host.gateway()) as client:
            assert (await client.read_resource("data://who"))[0].text == "subject"
        assert (await host.call("mcp_s_add", {"a": 1})).text == "2"


@pytest.mark.usefixtures("project")
async def test_a_file_that_defined_no_server_is_watched_too(home, monkeypatch):
    monkeypatch.setattr("mcpkit.host.watch.POLL_SECONDS", 0.02)
    (broken := home / ".xcsh/mcp.json").parent.mkdir()
    broken.write_text("{oops")
    host = Host.discover()
    async with Client(host.gateway()) as client:
        assert await client.list_tools() == []
        configure(broken, {"mended": tiny()})
        await eventually(lambda: "mcp_mended_echo" in host.tools)
        configure(home / ".xcsh/agent/mcp.json", {"new": tiny()})
        await eventually(lambda: "mcp_new_echo" in host.tools)


@eras
async def test_a_subscription_outlives_its_servers_restart(upstream):
    updates, listing = [], anyio.Event()
    listing.set()

    async def hold_lists(request, call_next):
        if request.method.startswith("resources/") and request.method.endswith("/list"):
            await listing.wait()
        return await call_next(request)

    host = Host({"s": upstream_server(upstream)}, middleware=[hold_lists])
    async with Client(host.gateway(), on_change=lambda one: updates.append(one.uri)) as client:
        await client.list_resources()
        await client.subscribe("data://who")
        listing = anyio.Event()
        await (await host.client("s")).close()
        await host.client("s")
        await eventually(lambda: "data://who" in updates)  # It may have changed meanwhile.
        updates.clear()
        await client.call_tool("mcp_s_touch", {"uri": "data://who"})
        await eventually(lambda: "data://who" in updates)


@eras
@both_sides
async def test_a_call_waits_for_a_subscription_made_before_its_servers_first_list(upstream, era):
    updates, listing = [], anyio.Event()

    async def hold_lists(request, call_next):
        if request.method == "resources/list":
            await listing.wait()
        return await call_next(request)

    host = Host({"s": upstream_server(upstream)}, middleware=[hold_lists])
    async with Client(host.gateway(), era=era, on_change=updates.append) as client:
        await client.list_tools()
        await client.subscribe("data://who")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "mcp_s_touch", {"uri": "data://who"})
            await anyio.wait_all_tasks_blocked()
            listing.set()
        await eventually(lambda: "data://who" in [change.uri for change in updates])
