"""Each revision gets its own shapes, and the eras stay apart."""

import json

import jsonschema
import pytest
from pydantic import BaseModel

from mcpkit import (
    Audio,
    Context,
    Icon,
    ResourceContents,
    ResourceLink,
    Server,
    Text,
    prompt,
    resource,
    tool,
)
from mcpkit.server.legacy.session import Session
from tests.peers import shared
from tests.server.wire import ALL_QUESTIONS, CAPABILITIES, VERSION, YES, text, wire

pytestmark = pytest.mark.anyio

LEGACY = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
DRESSED = {"title": "T", "icons": [Icon("data:,")], "meta": {"k": 1}}
BLOCKS = [
    Text("t", last_modified="2026-01-02T00:00:00Z", priority=1, meta={"k": 1}),
    Audio(b"wav", "audio/wav"),
    ResourceLink("n://a", "a", icons=[Icon("data:,")]),
    ResourceContents("n://a", "a", meta={"k": 1}),
]


class Tree(BaseModel):
    children: list["Tree"] = []


@tool(read_only=True, **DRESSED)
def trees(ctx: Context) -> list[Tree]:
    ctx.progress(1, 2, "half")
    ctx.log("noted")
    return [Tree(children=[Tree()])]


@tool
async def sure(ctx: Context):
    await ctx.progress(1)
    confirmed = await ctx.confirm("Sure?")
    await ctx.progress(2)
    return str(confirmed)


FEATURES = (
    trees,
    sure,
    tool(lambda: BLOCKS, name="blocks"),
    prompt(lambda topic="": BLOCKS, name="p", **DRESSED),
    resource("n://a", priority=1, **DRESSED)(lambda: "a"),
    resource("n://t/{id}", **DRESSED)(lambda id: b"b"),
)
REFERENCE = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "topic", "value": ""}}
CALLS = [
    ("ListToolsResult", "tools/list", {}),
    ("CallToolResult", "tools/call", {"name": "trees"}),
    ("CallToolResult", "tools/call", {"name": "blocks"}),
    ("CallToolResult", "tools/call", {"name": "trees", "arguments": {"wrong": 1}}),
    ("ListResourcesResult", "resources/list", {}),
    ("ListResourceTemplatesResult", "resources/templates/list", {}),
    ("ReadResourceResult", "resources/read", {"uri": "n://t/1"}),
    ("ListPromptsResult", "prompts/list", {}),
    ("GetPromptResult", "prompts/get", {"name": "p"}),
    ("CompleteResult", "completion/complete", REFERENCE),
]


def checker(version):
    """Validates against a revision's schema, closed so that a later member is refused."""
    schema = json.loads((shared("mcp-schema") / version / "schema.json").read_text())
    holder = "$defs" if "$defs" in schema else "definitions"
    for definition in schema[holder].values():
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)

    def check(name, value):
        jsonschema.validators.validator_for(schema)(
            {**schema, "$ref": f"#/{holder}/{name}"}
        ).validate(value)

    return check


@pytest.mark.parametrize("version", ["2026-07-28", *LEGACY])
async def test_replies_fit_the_revision_s_published_schema(version):
    check = checker(version)
    async with wire(*FEATURES, title="T", icons=[Icon("data:,")], instructions="Hi") as client:
        if version in LEGACY:
            check("InitializeResult", await client.initialize(version))
        else:
            check("DiscoverResult", await client.result("server/discover"))
            asking = await client.result("tools/call", {CAPABILITIES: ALL_QUESTIONS}, name="sure")
            check("InputRequiredResult", asking)
            check("UnsupportedProtocolVersionError", await client.reply("x", {VERSION: "1"}))
        for name, method, params in CALLS:
            check(name, await client.result(method, {"progressToken": 1}, **params))
        check("JSONRPCMessage", await client.reply("nothing"))
    assert client.others
    for sent in client.others:
        if version < "2025-11-25":
            del sent["jsonrpc"]
        check("ServerNotification", sent)


@pytest.mark.parametrize("version", LEGACY)
async def test_no_modern_field_reaches_a_legacy_client(version):
    async with wire(*FEATURES) as client:
        opening = await client.initialize(version)
        replies = [await client.result(method, **params) for _, method, params in CALLS]
        assert await client.result("ping") == {}
        assert (await client.error("resources/read", uri="n://none"))["code"] == -32002
    assert opening["protocolVersion"] == version
    for word in "resultType", "ttlMs", "cacheScope", "io.modelcontextprotocol":
        assert word not in json.dumps([opening, replies])
    listed = next(each for each in replies[0]["tools"] if each["name"] == "trees")
    assert ("icons" in listed) == (version == "2025-11-25")
    if version >= "2025-06-18":
        assert replies[1]["structuredContent"] == {"result": [{"children": [{"children": []}]}]}
        jsonschema.validate(replies[1]["structuredContent"], listed["outputSchema"])
    else:
        assert "structuredContent" not in replies[1]
        assert "resource_link" not in json.dumps(replies[2])


async def test_a_modern_request_never_enters_the_adapter(monkeypatch):
    async with wire(*FEATURES) as client:
        await client.initialize(capabilities=ALL_QUESTIONS)
        partial = await client.error("tools/list", {VERSION: "2026-07-28"})
        monkeypatch.delattr(Session, "answer")
        client.legacy = False
        assert partial["code"] == -32602
        assert (await client.result("tools/list"))["resultType"] == "complete"
        assert (await client.error("tools/call", name="sure"))["code"] == -32021
        assert (await client.error("ping"))["code"] == -32601


async def test_an_unknown_version_is_offered_the_newest_handshake():
    async with wire(trees) as client:
        assert (await client.initialize("2099-01-01"))["protocolVersion"] == "2025-11-25"


async def test_without_the_adapter_the_refusal_names_the_revision():
    async with wire(trees, legacy=False) as client:
        client.legacy = True
        assert "2026-07-28" in (await client.error("initialize"))["message"]


async def test_the_log_level_lasts_for_a_legacy_session():
    async with wire(trees) as client:
        await client.initialize()
        await client.call("trees")
        await client.result("logging/setLevel", level="error")
        await client.call("trees")
    assert [each["params"]["data"] for each in client.others] == ["noted"]


async def test_progress_does_not_start_again_with_a_replay():
    async with wire(sure) as client:
        await client.initialize("2025-06-18", ALL_QUESTIONS)
        client.answers = [{"result": YES}]
        assert text(await client.result("tools/call", {"progressToken": 1}, name="sure")) == "True"
    first, question, second = (each["params"] for each in client.others)
    assert (first["progress"], second["progress"]) == (1, 2)
    assert "mode" not in question


@pytest.mark.parametrize("version", ["2025-11-25", "2025-03-26"])
async def test_nulls_that_stand_for_absent_members_are_left_out(version):
    """Servers behind a gateway send them."""
    server, block = Server("gateway"), {"type": "text", "text": "done"}

    @server.use
    async def upstream(request, call_next):
        nulls = {"_meta": None, "structuredContent": None, "isError": None}
        return {"content": [block | {"annotations": None}], **nulls}

    async with wire(server) as client:
        await client.initialize(version)
        assert await client.call("any") == {"content": [block]}
