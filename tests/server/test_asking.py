import asyncio
import base64
import datetime
import enum
import gc
from typing import Annotated

import anyio
import pytest
from pydantic import BaseModel

from mcpkit import Context, Depends, Identity, Limits, prompt, resource
from tests.server.wire import ALL_QUESTIONS, CAPABILITIES, YES, server_with, text, wire

pytestmark = pytest.mark.anyio

KEY = "k" * 32


def accept(**content):
    return {"action": "accept", "content": content}


async def converse(client, legacy, answers, method="tools/call", **params):
    """Answer in order, in either era. Returns the result and the questions."""
    if legacy:
        await client.initialize(capabilities=ALL_QUESTIONS)
        client.answers = [{"result": answer} for answer in answers]
        return await client.result(method, **params), client.others
    client.meta, answers, asked = {CAPABILITIES: ALL_QUESTIONS}, list(answers), []
    result = await client.result(method, **params)
    while result["resultType"] == "input_required":
        asked += result["inputRequests"].values()
        responses = {key: answers.pop(0) for key in result["inputRequests"]}
        state = result["requestState"]
        result = await client.result(method, **params, inputResponses=responses, requestState=state)
    assert client.others == []
    return result, asked


both_eras = pytest.mark.parametrize("legacy", [False, True])


@both_eras
@pytest.mark.parametrize(
    ("answer", "deleted"),
    [
        (YES, [1]),
        (accept(confirm=False), []),
        (accept(confirm="yes"), []),
        (accept(), []),
        ({"action": "decline", "content": {"confirm": True}}, []),
        ({"action": "cancel"}, []),
    ],
)
async def test_the_user_is_asked_once_and_only_a_yes_acts(legacy, answer, deleted):
    done = []

    def delete(id: int, ctx: Context):
        if ctx.confirm(f"Delete {id}?").wait():
            done.append(id)

    async with wire(delete) as client:
        _, asked = await converse(client, legacy, [answer], name="delete", arguments={"id": 1})
    assert [each["params"]["message"] for each in asked] == ["Delete 1?"]
    assert done == deleted


async def test_a_forgotten_await_is_not_a_yes(caplog):
    async def careless(ctx: Context):
        return "deleted" if ctx.confirm("Sure?") else "kept"

    async with wire(careless) as client:
        assert (await client.call("careless"))["isError"] is True
    assert "Await it" in caplog.text


async def sure(ctx: Context, id: int = 0) -> str:
    try:
        return "yes" if await ctx.confirm("Sure?") else "no"
    except ValueError:
        return "swallowed"


async def test_a_client_that_cannot_be_asked():
    async with wire(sure) as client:
        for capabilities in {}, {"elicitation": {"url": {}}}:
            error = await client.error("tools/call", {CAPABILITIES: capabilities}, name="sure")
            assert error["code"] == -32021
            assert error["data"] == {"requiredCapabilities": {"elicitation": {}}}
        await client.initialize()
        assert (await client.call("sure"))["isError"] is True
        await client.initialize(capabilities=ALL_QUESTIONS)
        client.answers = [{"error": {"code": -1, "message": "Refused"}}]
        assert "Refused" in text(await client.call("sure"))


class Size(enum.Enum):
    SMALL = "small"


class Order(BaseModel):
    size: Size
    due: datetime.date | None = None


@both_eras
async def test_every_kind_of_question_in_one_round(legacy):
    runs = []

    async def everything(ctx: Context) -> str:
        runs.append(1)
        order, count, opened, reply, roots = await ctx.gather(
            ctx.ask("Order?", Order),
            ctx.ask("How many?", int),
            ctx.ask_url("Pay", "https://example.com/pay"),
            ctx.sample("Hello", system="Be brief."),
            ctx.roots(),
        )
        return f"{order.size} {order.due.year} {count} {opened} {reply.content.text} {roots}"

    answers = [
        accept(size="small", due="2026-01-02"),
        accept(value=3),
        {"action": "accept"},
        {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hi"}},
        {"roots": [{"uri": "file:///a"}]},
    ]
    async with wire(everything) as client:
        result, asked = await converse(client, legacy, answers, name="everything")
    assert text(result) == "Size.SMALL 2026 3 True Hi ['file:///a']"
    assert len(runs) == 2
    assert asked[0]["params"]["requestedSchema"] == {
        "type": "object",
        "properties": {
            "size": {"type": "string", "enum": ["small"]},
            "due": {"type": "string", "format": "date"},
        },
        "required": ["size"],
    }
    assert ("elicitationId" in asked[2]["params"]) == legacy


async def test_questions_from_concurrent_tasks(anyio_backend):
    async def pair(ctx: Context) -> str:
        if anyio_backend == "asyncio":
            return str(await asyncio.gather(ctx.ask("a"), ctx.ask("b")))
        found = {}

        async def ask(name):
            found[name] = await ctx.ask(name)

        async with anyio.create_task_group() as group:
            group.start_soon(ask, "a")
            group.start_soon(ask, "b")
        return str(list(found.values()))

    async with wire(pair) as client:
        result, _ = await converse(client, False, [accept(value="x")] * 2, name="pair")
    assert text(result) == "['x', 'x']"


@both_eras
async def test_once_and_dependencies_keep_work_from_repeating(legacy):
    events = []

    def reserve(size: str) -> Order:
        events.append("reserved")
        return Order(size=size)

    async def approved(ctx: Context):
        order = await ctx.once(reserve, "small")
        return order if await ctx.confirm("Buy?") and await ctx.confirm("Buy?") else None

    async def buy(order: Annotated[Order, Depends(approved)]) -> str:
        events.append("body")
        return repr(order.size)

    async with wire(buy) as client:
        result, asked = await converse(client, legacy, [YES, YES], name="buy")
    assert (events, len(asked), text(result)) == (["reserved", "body"], 2, repr(Size.SMALL))


@both_eras
async def test_prompts_and_resources_ask_too(legacy):
    async def asks(ctx: Context):
        return await ctx.ask("Name?")

    async with wire(prompt(resource("n://a")(asks))) as client:
        result, _ = await converse(client, legacy, [accept(value="x")], "prompts/get", name="asks")
        assert result["messages"][0]["content"]["text"] == "x"
        answers = [accept(value="y")]
        result, _ = await converse(client, legacy, answers, "resources/read", uri="n://a")
        assert result["contents"][0]["text"] == "y"


async def first_round(server):
    async with wire(server) as client:
        meta = {CAPABILITIES: ALL_QUESTIONS}
        result = await client.result("tools/call", meta, name="sure", arguments={"id": 1})
    return {
        "name": "sure",
        "arguments": {"id": 1},
        "inputResponses": dict.fromkeys(result["inputRequests"], YES),
        "requestState": result["requestState"],
    }


async def second_round(server, params):
    async with wire(server) as client:
        return await client.reply("tools/call", {CAPABILITIES: ALL_QUESTIONS}, **params)


async def test_state_opens_at_a_replica_with_the_key_even_after_rotation(monkeypatch):
    monkeypatch.setenv("MCPKIT_STATE_KEY", KEY)
    params = await first_round(server_with(sure))
    assert b"asked" not in base64.urlsafe_b64decode(params["requestState"] + "==")
    monkeypatch.setenv("MCPKIT_STATE_KEY", f"{'n' * 32}, {KEY}")
    assert text((await second_round(server_with(sure), params))["result"]) == "yes"
    monkeypatch.delenv("MCPKIT_STATE_KEY")
    assert "MCPKIT_STATE_KEY" in (await second_round(server_with(sure), params))["error"]["message"]


async def test_state_is_bound_to_the_caller_and_the_call():
    async def other(ctx: Context, id: int):
        return await sure(ctx)

    server = server_with(sure, other, state_key=KEY)
    params = await first_round(server)
    state = params["requestState"]
    for change in (
        {"arguments": {"id": 2}},
        {"name": "other"},
        {"requestState": state[:-1] + ("A" if state[-1] != "A" else "B")},
        {"requestState": state + "!"},
        {"requestState": ""},
        {"requestState": 5},
        {"inputResponses": dict.fromkeys(params["inputResponses"], 5)},
        {"inputResponses": {key: {"action": "sure"} for key in params["inputResponses"]}},
    ):
        assert (await second_round(server, params | change))["error"]["code"] == -32602
    stranger = server_with(sure, state_key=KEY, local_identity=Identity("stranger"))
    assert (await second_round(stranger, params))["error"]["code"] == -32602


async def test_state_expires():
    server = server_with(sure, limits=Limits(answer_timeout=0.001))
    params = await first_round(server)
    await anyio.sleep(0.01)
    assert "expired" in (await second_round(server, params))["error"]["message"]


async def test_an_answer_counts_only_for_the_question_that_was_asked():
    wording = ["Delete 5 notes?"]

    async def sure(ctx: Context, id: int):
        return await ctx.confirm(wording[0], key="fixed")

    server = server_with(sure)
    params = await first_round(server)
    unasked = await second_round(server, params | {"requestState": None})
    wording[0] = "Delete 6 notes?"
    reworded = await second_round(server, params)
    assert unasked["result"]["resultType"] == reworded["result"]["resultType"] == "input_required"


async def test_an_upfront_question_may_be_answered_before_it_is_asked():
    async def greet(ctx: Context):
        return await ctx.ask("Name?", key="name", upfront=True)

    params = {"name": "greet", "inputResponses": {"name": accept(value="x")}}
    assert text((await second_round(server_with(greet), params))["result"]) == "x"


async def test_a_form_must_be_flat(caplog):
    class Nested(BaseModel):
        order: Order

    async def deep(ctx: Context):
        await ctx.ask("?", Nested)

    async with wire(deep) as client:
        assert (await client.call("deep"))["isError"] is True
    assert "a form cannot show 'order'" in caplog.text


async def test_an_unknown_kind_of_question_is_named_with_the_known_ones(caplog):
    def check(ctx: Context) -> bool:
        return ctx.can_ask("elicitation")

    async with wire(check) as client:
        assert (await client.call("check"))["isError"]
    assert "one of form, url, sampling, roots, not 'elicitation'" in caplog.text


async def test_a_forgotten_await_is_neither_an_answer_nor_silent(caplog):
    charged = []

    def greet(ctx: Context) -> str:
        return f"Hello, {ctx.ask('Name?')}"

    def charge(ctx: Context) -> None:
        ctx.once(charged.append, 1)

    async with wire(greet, charge) as client:
        assert (await client.call("greet"))["isError"]
        assert "This question was never asked. Await it" in caplog.text
        await client.call("charge")
    assert charged == []
    assert "ctx.once(list.append) never ran. Await it" in caplog.text


async def test_a_step_that_a_question_held_up_is_not_called_forgotten(caplog):
    async def count(ctx: Context) -> str:
        step = ctx.once(len, "abc")
        await ctx.confirm("Count?")
        return str(await step)

    async with wire(count) as client:
        result, _ = await converse(client, False, [YES], name="count")
    gc.collect()
    assert text(result) == "3"
    assert "never ran" not in caplog.text


@pytest.mark.parametrize(
    ("misuse", "cure"),
    [
        (lambda ctx: ctx.ask("Which?", ["a", "b"]), 'write Literal["a", "b"]'),
        (lambda ctx: ctx.once(len("abc")), "write ctx.once(fn, x)"),
    ],
)
async def test_a_misused_question_names_the_cure(misuse, cure, caplog):
    async def ask(ctx: Context) -> str:
        return await misuse(ctx)

    async with wire(ask) as client:
        assert (await client.call("ask"))["isError"]
    assert cure in caplog.text
