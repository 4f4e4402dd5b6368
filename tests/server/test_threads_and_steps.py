"""Where a function's threads, tasks and recorded steps meet."""

import contextvars
import threading

import anyio
import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field

from mcpkit import Client, Context, DefinitionError, Limits, ToolError
from tests.server.wire import PATIENCE, cancel, modern, server_with, text, wire

pytestmark = pytest.mark.anyio


async def test_a_plain_def_can_run_a_loop_of_its_own():
    def own_loop() -> str:
        anyio.run(anyio.sleep, 0)
        return "ran"

    async with Client(server_with(own_loop), raise_exceptions=True) as client:
        assert (await client.call_tool("own_loop")).text == "ran"


async def test_a_thread_of_the_authors_own_can_report_progress():
    def work(ctx: Context) -> None:
        (thread := threading.Thread(target=ctx.progress, args=(1,))).start()
        thread.join()

    async with wire(work) as client:
        await client.result("tools/call", {"progressToken": 1}, name="work")
        assert [each["params"]["progress"] for each in client.others] == [1]


async def test_run_async_runs_on_the_loop_with_the_threads_variables():
    variable, loop_thread = contextvars.ContextVar("variable"), threading.get_ident()

    async def fetch(ctx, key):
        await anyio.sleep(0)
        if not await ctx.confirm(key):
            raise ToolError("Refused.")
        return f"{key} {variable.get()} {threading.get_ident() == loop_thread}"

    def get(key: str, ctx: Context) -> str:
        variable.set("set")
        return ctx.run_async(fetch, ctx, key)

    async def misuse(ctx: Context) -> None:
        ctx.run_async(anyio.sleep, 0)

    server, answers = server_with(get, misuse), [True, False]
    async with Client(server, raise_exceptions=True, on_elicit=lambda _: answers.pop(0)) as client:
        assert (await client.call_tool("get", {"key": "a"})).text == "a set True"
        assert (await client.call_tool("get", {"key": "a"})).text == "Refused."
        with pytest.raises(DefinitionError, match="Await the function"):
            await client.call_tool("misuse")


async def test_run_async_ends_with_its_request():
    started, stopped, released = anyio.Event(), anyio.Event(), threading.Event()

    async def forever():
        started.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    def wait(ctx: Context) -> None:
        try:
            ctx.run_async(forever)
        except ToolError:
            released.set()

    async with wire(wait) as client:
        await client.send(modern(1, "tools/call", name="wait"))
        with anyio.fail_after(PATIENCE):
            await started.wait()
            await client.send(cancel(1))
            await stopped.wait()
        assert await anyio.to_thread.run_sync(released.wait, PATIENCE)


async def test_the_log_names_the_cure_for_from_thread(caplog):
    def habit() -> None:
        anyio.from_thread.run(anyio.sleep, 0)

    async with wire(habit) as client:
        await client.call("habit")
    assert "ctx.run_async" in caplog.text


async def test_a_step_that_outlives_its_call_gives_its_thread_back():
    contexts = []

    async def keep(ctx: Context) -> None:
        contexts.append(ctx)

    def one() -> int:
        return 1

    async with wire(keep, one, limits=Limits(max_threads=1)) as client:
        await client.call("keep")
        assert await contexts[0].once(str, 5) == "5"
        assert text(await client.call("one")) == "1"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", ["task group", "ctx.gather"])
async def test_a_step_beside_a_question_runs_once(together, order):
    runs = []

    async def charge() -> None:
        runs.append("began")
        await anyio.sleep(0.01)
        runs.append("ended")

    async def settle(question):
        await question

    async def buy(ctx: Context) -> str:
        both = [ctx.once(charge), ctx.confirm("Sure?")][::order]
        if together == "ctx.gather":
            await ctx.gather(*both)
        else:
            async with anyio.create_task_group() as group:
                for each in both:
                    group.start_soon(settle, each)
        return "bought"

    async with Client(server_with(buy), raise_exceptions=True, on_elicit=lambda _: True) as client:
        assert (await client.call_tool("buy")).text == "bought"
    assert runs == ["began", "ended"]


async def test_a_step_may_itself_ask_and_return_a_local_type():
    async def buy(ctx: Context) -> bool:
        class Consent(BaseModel):
            given: bool

        async def consent() -> "Consent":
            return Consent(given=await ctx.confirm("Sure?"))

        return (await ctx.once(consent)).given

    async with Client(server_with(buy), raise_exceptions=True, on_elicit=lambda _: True) as client:
        assert (await client.call_tool("buy")).structured_content is True


async def test_a_yes_given_inside_a_step_does_not_answer_the_same_question_after_it():
    def twice(ctx: Context) -> list[bool]:
        first = ctx.once(lambda: ctx.confirm("Sure?").wait()).wait()
        return [first, ctx.confirm("Sure?").wait()]

    answers = [True, False]
    async with Client(server_with(twice), on_elicit=lambda _: answers.pop(0)) as client:
        assert (await client.call_tool("twice")).structured_content == [True, False]


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    order_id: int = Field(serialization_alias="orderId")

    @computed_field
    def label(self) -> str:
        return f"#{self.order_id}"


async def test_a_step_gets_back_a_model_with_aliases_and_computed_fields():
    def place() -> Order:
        return Order(order_id=7)

    async def order(ctx: Context) -> str:
        return (await ctx.once(place)).label

    async with wire(order) as client:
        assert text(await client.call("order")) == "#7"
