from typing import Literal

import pytest

from mcpkit import Client, Context, DefinitionError, Identity, Server, ToolError
from tests.server.tasks.helpers import answer, settled, start, tasking
from tests.server.wire import ALL_QUESTIONS, CAPABILITIES, YES, modern, server_with, text, wire

pytestmark = pytest.mark.anyio


def named(name, events=None, **options):
    """A server whose tool `who` returns the value of its lifespan."""
    events = [] if events is None else events

    async def lifespan():
        events.append(f"+{name}")
        yield f"state of {name}"
        events.append(f"-{name}")

    server = Server(name, lifespan=lifespan, **options)

    @server.tool
    def who(ctx: Context) -> str:
        return ctx.lifespan

    return server


def holding(child, prefix="c", **options):
    parent = Server("parent", **options)
    parent.mount(child, prefix=prefix)
    return parent


async def tool_names(client):
    return [tool["name"] for tool in (await client.result("tools/list"))["tools"]]


async def test_each_server_keeps_its_own_lifespan_at_any_depth():
    events = []
    top, middle, leaf = (named(name, events) for name in ("top", "middle", "leaf"))
    top.mount(middle, prefix="m")
    middle.mount(leaf, prefix="l")
    top.mount(leaf, prefix="again")
    async with wire(top) as client:
        assert await tool_names(client) == ["again_who", "m_l_who", "m_who", "who"]
        assert events == ["+top", "+middle", "+leaf"]
        for name, owner in [("who", "top"), ("m_who", "middle"), ("m_l_who", "leaf")]:
            assert text(await client.call(name)) == f"state of {owner}"
    assert events[3:] == ["-leaf", "-middle", "-top"]


async def test_a_server_can_be_mounted_while_the_parent_runs():
    events, parent = [], Server("parent")
    async with wire(parent) as client:
        assert await tool_names(client) == []
        parent.mount(named("late", events))
        assert text(await client.call("who")) == "state of late"
    assert events == ["+late", "-late"]


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_every_kind_of_feature_is_carried(era):
    child = named("child")

    @child.tool
    async def ask(ctx: Context) -> bool:
        return await ctx.confirm("Sure?")

    @child.prompt
    def greet(tone: Literal["warm", "cold"]) -> str:
        return f"Be {tone}."

    def notes(ctx: Context):
        return [f"notes://{ctx.lifespan.split()[-1]}"]

    @child.resource("notes://{id}", listing=notes, complete={"id": ["one", "two"]})
    def note(id: str, ctx: Context) -> str:
        return f"{id} in {ctx.server.name}"

    child.resource("fixed://x")(lambda: "fixed")
    async with Client(holding(child), era=era, on_elicit=lambda _: True) as client:
        assert (await client.call_tool("c_ask")).text == "true"
        prompt = await client.get_prompt("c_greet", {"tone": "warm"})
        assert prompt.raw["messages"][0]["content"]["text"] == "Be warm."
        assert list((await client.complete("tone", "c", prompt="c_greet")).values) == ["cold"]
        assert list((await client.complete("id", "t", template="notes://{id}")).values) == ["two"]
        assert [each.uri for each in await client.list_resources()] == [
            "fixed://x",
            "notes://child",
        ]
        assert (await client.read_resource("notes://7"))[0].to_wire()["text"] == "7 in child"
        assert (await client.read_resource("fixed://x"))[0].to_wire()["text"] == "fixed"


async def test_middleware_runs_outside_in_and_the_childs_only_for_its_own():
    seen, child, parent = [], named("child"), named("parent")
    parent.mount(child, prefix="c")

    def noting(label):
        async def middleware(request, call_next):
            seen.append((label, request.params["name"]))
            if request.params["arguments"] and label == "child":
                raise ToolError("Refused.")
            result = await call_next(request)
            seen.append((label, request.params["name"]))
            return result

        return middleware

    parent.use(noting("parent"))
    child.use(noting("child"))
    async with wire(parent) as client:
        await client.call("c_who")
        await client.call("who")
        outer, inner = ("parent", "c_who"), ("child", "who")
        assert seen == [outer, inner, inner, outer, ("parent", "who"), ("parent", "who")]
        assert text(await client.call("c_who", x=1)) == "Refused."


async def test_scopes_still_apply():
    child = Server("child")
    child.tool(lambda: 1, name="secret", scopes=["admin"])
    async with wire(holding(child)) as client:
        assert await tool_names(client) == []
        assert "admin" in (await client.error("tools/call", name="c_secret"))["message"]
    async with wire(holding(child, local_identity=Identity("me", {"admin"}))) as client:
        assert text(await client.call("c_secret")) == "1"


async def test_a_question_is_sealed_with_the_parents_key():
    def replica():
        child = Server("child")

        @child.tool
        async def ask(ctx: Context) -> bool:
            return await ctx.confirm("Sure?", key="k")

        return wire(holding(child, state_key="k" * 32))

    meta = {CAPABILITIES: ALL_QUESTIONS}
    async with replica() as a, replica() as b:
        state = (await a.result("tools/call", meta, name="c_ask"))["requestState"]
        resumed = {"requestState": state, "inputResponses": {"k": YES}}
        assert text(await b.result("tools/call", meta, name="c_ask", **resumed)) == "true"


async def test_an_answer_to_one_mounted_twin_is_no_good_for_the_other():
    async def ask(ctx: Context) -> bool:
        return await ctx.confirm("Sure?", key="k")

    parent, meta = Server("parent", state_key="k" * 32), {CAPABILITIES: ALL_QUESTIONS}
    for prefix in ("staging", "live"):
        parent.mount(server_with(ask), prefix=prefix)
    async with wire(parent) as client:
        state = (await client.result("tools/call", meta, name="staging_ask"))["requestState"]
        error = await client.error("tools/call", meta, name="live_ask", requestState=state)
    assert "not valid for this call" in error["message"]


async def test_tasks_live_in_the_outermost_servers_store(tmp_path):
    leaf = named("leaf", store=f"sqlite:///{tmp_path}/leaf.db")
    top = holding(holding(leaf, "l"), "m", store=f"sqlite:///{tmp_path}/top.db")

    @leaf.tool(task="required")
    async def work(ctx: Context) -> str:
        return f"{await ctx.confirm('Sure?', key='k')} {ctx.lifespan}"

    async with tasking(top) as client:
        assert "extensions" in (await client.result("server/discover"))["capabilities"]
        await settled(client, id := await start(client, "m_l_work"))
    async with tasking(top) as client:
        await answer(client, id, k=YES)
        assert text((await settled(client, id))["result"]) == "True state of leaf"
    assert [file.name for file in tmp_path.glob("*.db")] == ["top.db"]


async def test_changes_climb_to_the_outermost_servers_listeners():
    leaf = Server("leaf")
    wanted = {"toolsListChanged": True, "resourcesListChanged": True}
    async with wire(holding(holding(leaf, "l"), "m")) as client:
        wanted["resourceSubscriptions"] = ["x://1"]
        await client.send(modern("l", "subscriptions/listen", notifications=wanted))
        await client.receive()
        for change, method, tools in [
            (lambda: leaf.tool(lambda: 1, name="new"), "tools/list_changed", ["m_l_new"]),
            (lambda: leaf.remove("new"), "tools/list_changed", []),
            (lambda: leaf.resource_updated("x://1"), "resources/updated", []),
            (leaf.resources_changed, "resources/list_changed", []),
        ]:
            change()
            assert (await client.receive())["method"] == f"notifications/{method}"
            assert await tool_names(client) == tools
        assert client.others == []


async def test_a_collision_changes_nothing_anywhere():
    leaf, top = named("leaf"), named("top")
    with pytest.raises(DefinitionError, match=r"'who' already belongs to .*Use another prefix"):
        top.mount(leaf)
    innocent, middle = holding(leaf), holding(leaf, "l")
    top.mount(middle)
    top.tool(lambda: 1, name="l_taken")
    with pytest.raises(DefinitionError, match="Cannot mount 'parent' in 'top': 'l_taken'"):
        leaf.tool(lambda: 2, name="taken")
    with pytest.raises(DefinitionError, match=r"already belongs to .* of 'leaf'"):
        top.tool(lambda: 2, name="l_who")
    served = [(leaf, ["who"]), (innocent, ["c_who"]), (middle, ["l_who"])]
    for server, names in [*served, (top, ["l_taken", "l_who", "who"])]:
        async with wire(server) as client:
            assert await tool_names(client) == names


def test_what_cannot_be_mounted():
    a, b = named("a"), named("b")
    b.resource("x://1")(lambda: "")
    a.mount(b, prefix="b")
    for parent, child, prefix, problem in [
        (a, a, "x", "contain itself"),
        (b, holding(a), "x", "contain itself"),
        (a, b, "again", "A prefix leaves URIs alone"),
        (a, named("c"), "a b", "ASCII letters"),
        (a, named("c"), 0, "ASCII letters"),
        (a, named("c"), "x" * 125, "shorter prefix"),
        (a, pytest, "x", "Only a Server"),
    ]:
        with pytest.raises(DefinitionError, match=problem):
            parent.mount(child, prefix=prefix)
