import json
import subprocess
import sys
from contextlib import suppress
from functools import partial

import anyio
import pytest
from mcpkit_otel import Tracing
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from mcpkit import (
    Client,
    Context,
    Host,
    McpkitError,
    ProtocolError,
    RequestTimeoutError,
    Server,
    SyncClient,
    ToolError,
)
from tests.peers import free_port

pytestmark = pytest.mark.anyio

TRACE_ID = "0123456789abcdef0123456789abcdef"
TRACEPARENT = f"00-{TRACE_ID}-0123456789abcdef-01"


class Recorder:
    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def tracing(self, **options):
        return Tracing(tracer_provider=self.provider, **options)

    def named(self, name, kind=None):
        spans = self.exporter.get_finished_spans()
        return [span for span in spans if span.name == name and kind in (None, span.kind)]

    def pair(self, name):
        (sent,), (served,) = self.named(name, SpanKind.CLIENT), self.named(name, SpanKind.SERVER)
        return sent, served

    def everything(self):
        return "".join(span.to_json() for span in self.exporter.get_finished_spans())

    def server(self, **options):
        server = Server("adder")
        server.use(self.tracing(**options))

        @server.tool
        def add(a: int, b: int = 0, note: str = "") -> int:
            with self.span(f"sum {a}"):
                return a + b

        @server.tool
        async def fail(how: str) -> str:
            if how == "hang":
                await anyio.sleep_forever()
            if how == "code":
                raise ProtocolError(-31000, "Out of stock.")
            raise ToolError("hunter2") if how == "told" else ValueError("hunter2")

        @server.tool
        def seen(ctx: Context) -> dict:
            return {"meta": ctx.meta, "user": baggage.get_baggage("user")}

        @server.tool
        async def ask(ctx: Context) -> bool:
            return await ctx.confirm("Sure?")

        @server.prompt
        def repeat(times: int) -> str:
            return "again " * times

        @server.prompt
        def greet(who: str) -> str:
            return who

        return server

    def client(self, target=None, era="auto", **options):
        return Client(
            target or self.server(**options), era=era, middleware=[self.tracing(**options)]
        )


@pytest.fixture
def otel():
    return Recorder()


def assert_chain(*spans):
    assert [span.parent.span_id for span in spans[1:]] == [s.context.span_id for s in spans[:-1]]
    assert len({span.context.trace_id for span in spans}) == 1


def outcome(span):
    keys = ("error.type", "rpc.response.status_code")
    return (*map(span.attributes.get, keys), span.status.status_code, span.status.description)


@pytest.mark.parametrize("era", ["2026-07-28", "2025-06-18"])
async def test_a_call_is_one_trace_into_the_tools_thread(otel, era):
    async with otel.client(era=era) as client:
        with otel.span("app"):
            await client.call_tool("add", {"a": 1, "note": "hunter2"})
    sent, served = otel.pair("tools/call add")
    assert_chain(*otel.named("app"), sent, served, *otel.named("sum 1"))
    assert served.parent.is_remote
    assert dict(served.attributes) == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": era,
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "jsonrpc.request.id": sent.attributes["jsonrpc.request.id"],
    }
    assert dict(sent.attributes) == {**served.attributes, "mcpkit.server.name": "adder"}
    assert outcome(sent) == outcome(served) == (None, None, StatusCode.UNSET, None)
    assert "hunter2" not in otel.everything()


async def listening(group, server):
    """Over a socket, where nothing but `_meta` can carry the trace."""
    port = free_port()
    group.start_soon(partial(server.serve, "http", port=port))
    with anyio.fail_after(60):
        while True:
            with suppress(OSError):
                await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
                return f"http://127.0.0.1:{port}/mcp"
            await anyio.sleep(0.02)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_one_trace_spans_host_gateway_and_server(otel):
    async with anyio.create_task_group() as group:
        url = await listening(group, otel.server())
        gateway = Host({"adder": url}, middleware=[otel.tracing()]).gateway()
        gateway.use(otel.tracing())
        front = await listening(group, gateway)
        async with Host({"front": front}, middleware=[otel.tracing()]) as host:
            (tool,) = [tool for tool in host.tools if tool.name.endswith("_add")]
            with otel.span("agent"):
                assert (await host.call(tool.name, {"a": 1, "b": 2})).text == "3"
        group.cancel_scope.cancel()
    outer, inner = otel.pair(f"tools/call {tool.tool}"), otel.pair("tools/call add")
    assert_chain(*otel.named("agent"), *outer, *inner, *otel.named("sum 1"))
    assert [span.attributes["mcpkit.server.name"] for span in (outer[0], inner[0])] == [
        "front",
        "adder",
    ]
    assert {span.attributes["network.transport"] for span in outer + inner} == {"tcp"}
    address = inner[0].attributes["server.address"], inner[0].attributes["server.port"]
    assert url == "http://{}:{}/mcp".format(*address)


async def test_a_gateway_that_is_not_traced_passes_the_trace_on(otel):
    gateway = Host({"adder": otel.server()}).gateway()
    async with Client(gateway) as client:
        await client.call_tool("mcp_adder_add", {"a": 1}, meta={"traceparent": TRACEPARENT})
    assert otel.named("tools/call add")[0].context.trace_id == int(TRACE_ID, 16)


async def test_concurrent_calls_keep_their_own_traces(otel):
    async def call(n):
        with otel.span(f"app {n}"):
            await client.call_tool("add", {"a": n})

    async with otel.client() as client, anyio.create_task_group() as group:
        for n in range(20):
            group.start_soon(call, n)
    traces = [
        [otel.named(f"{x} {n}")[0].context.trace_id for n in range(20)] for x in ("app", "sum")
    ]
    assert traces[0] == traces[1]
    assert len(set(traces[0])) == 20


def test_the_blocking_client_continues_its_callers_trace(otel):
    with SyncClient(otel.server(), middleware=[otel.tracing()]) as client, otel.span("app"):
        client.call_tool("add", {"a": 1})
    assert_chain(*otel.named("app"), *otel.pair("tools/call add"))


async def test_arguments_and_results_are_recorded_on_request(otel):
    async with otel.client(record_arguments=True, record_results=True) as client:
        await client.call_tool("add", {"a": 1, "b": 2})
        await client.call_tool("fail", {"how": "x" * 100_000})
        await client.get_prompt("greet", {"who": "Ada"})
    for span in otel.pair("tools/call add"):
        assert json.loads(span.attributes["gen_ai.tool.call.arguments"]) == {"a": 1, "b": 2}
        assert span.attributes["gen_ai.tool.call.result"] == "3"
    for span in otel.pair("tools/call fail"):
        assert len(span.attributes["gen_ai.tool.call.arguments"]) == 8192
        assert "gen_ai.tool.call.result" not in span.attributes
    for span in otel.pair("prompts/get greet"):
        assert span.attributes["gen_ai.prompt.name"] == "greet"
        assert span.attributes["gen_ai.prompt.variable.who"] == "Ada"


@pytest.mark.parametrize("how", ["told", "crash"])
async def test_a_failed_tool_is_a_tool_error_without_its_text(otel, how):
    async with otel.client() as client:
        assert (await client.call_tool("fail", {"how": how})).is_error
    for span in otel.pair("tools/call fail"):
        assert outcome(span) == ("tool_error", None, StatusCode.ERROR, None)
    assert "hunter2" not in otel.everything()


async def test_a_protocol_error_has_its_code_and_message(otel):
    async with otel.client() as client:
        with pytest.raises(ProtocolError):
            await client.call_tool("fail", {"how": "code"})
    for span in otel.pair("tools/call fail"):
        assert outcome(span) == ("-31000", "-31000", StatusCode.ERROR, "Out of stock.")


async def test_a_callers_fault_is_no_error_of_the_server_and_a_uri_loses_its_secrets(otel):
    async with otel.client() as client:
        with pytest.raises(ProtocolError):
            await client.read_resource("db://me:hunter2@host/table?key=hunter2")
    sent, served = otel.pair("resources/read")
    assert outcome(sent)[:3] == ("-32602", "-32602", StatusCode.ERROR)
    assert outcome(served) == (None, "-32602", StatusCode.UNSET, None)
    assert served.attributes["mcp.resource.uri"] == "db://host/table"
    assert "hunter2" not in otel.everything()


@pytest.mark.parametrize("recorded", [False, True])
async def test_an_error_that_quotes_an_argument_is_recorded_only_with_arguments(otel, recorded):
    async with otel.client(record_arguments=recorded) as client:
        with pytest.raises(ProtocolError, match="hunter2"):
            await client.get_prompt("repeat", {"times": "hunter2"})
    sent, _ = otel.pair("prompts/get repeat")
    assert ("hunter2" in (sent.status.description or "")) is recorded


@pytest.mark.parametrize(("error", "kind"), [(ToolError, "tool_error"), (KeyError, "KeyError")])
async def test_what_inner_middleware_raises_is_recorded_by_kind(otel, error, kind):
    server = otel.server()

    @server.use
    async def refuse(request, call_next):
        if request.method == "tools/call":
            raise error("hunter2")
        return await call_next(request)

    async with Client(server) as client:
        try:
            assert (await client.call_tool("add")).is_error
        except McpkitError:
            assert error is KeyError
    assert outcome(*otel.named("tools/call add")) == (kind, None, StatusCode.ERROR, None)
    assert "hunter2" not in otel.everything()


async def test_a_timeout_fails_the_clients_span_and_ends_the_servers(otel):
    async with otel.client() as client:
        with pytest.raises(RequestTimeoutError):
            await client.call_tool("fail", {"how": "hang"}, timeout=0.5)
    sent, served = otel.pair("tools/call fail")
    assert outcome(sent) == ("timeout", None, StatusCode.ERROR, None)
    assert outcome(served) == (None, None, StatusCode.UNSET, None)


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_a_question_is_no_error_and_stays_in_the_trace(otel, era):
    options = {"era": era, "on_elicit": lambda question: True, "middleware": [otel.tracing()]}
    async with Client(otel.server(), **options) as client:
        with otel.span("app") as app:
            assert (await client.call_tool("ask")).text == "true"
    rounds = otel.named("tools/call ask", SpanKind.SERVER)
    assert [span.context.trace_id for span in rounds] == [app.get_span_context().trace_id] * 2
    assert all(span.status.is_unset for span in rounds)


async def test_baggage_travels_and_a_stale_tracestate_does_not(otel):
    async with otel.client() as client:
        token = context.attach(baggage.set_baggage("user", "ada"))
        with otel.span("app"):
            result = await client.call_tool("seen", meta={"tracestate": "old=1", "mine": 1})
        context.detach(token)
    seen = result.structured_content
    assert (seen["user"], seen["meta"]["mine"]) == ("ada", 1)
    assert "tracestate" not in seen["meta"]


async def test_a_client_with_no_span_continues_the_trace_that_it_is_given(otel):
    async with otel.client() as client:
        await client.call_tool("add", {"a": 1}, meta={"traceparent": TRACEPARENT})
    sent, served = otel.pair("tools/call add")
    assert_chain(sent, served)
    assert served.context.trace_id == int(TRACE_ID, 16)


@pytest.mark.parametrize("value", ["", "00-zz", 7, None, [1], {"a": 1}, "x" * 100_000], ids=type)
async def test_a_malformed_trace_context_is_ignored(otel, value):
    meta = dict.fromkeys(("traceparent", "tracestate", "baggage"), value)
    async with Client(otel.server()) as client:
        assert (await client.call_tool("add", {"a": 1}, meta=meta)).text == "1"
    assert otel.named("tools/call add")[0].parent is None


async def test_the_transports_span_is_linked(otel):
    server = Server("linked")

    @server.use
    async def transport(request, call_next):
        with otel.span(f"POST {request.method}"):
            return await call_next(request)

    server.use(otel.tracing())
    async with Client(server) as client:
        await client.list_tools(meta={"traceparent": TRACEPARENT})
    (served,) = otel.named("tools/list")
    assert served.context.trace_id == int(TRACE_ID, 16)
    assert [link.context for link in served.links] == [otel.named("POST tools/list")[0].context]


async def test_without_an_sdk_messages_are_unchanged(otel):
    idle = Tracing(tracer_provider=trace.NoOpTracerProvider())
    async with Client(otel.server(), middleware=[idle]) as client:
        assert "traceparent" not in (await client.call_tool("seen")).structured_content["meta"]


def test_being_installed_loads_no_opentelemetry():
    code = (
        "import sys, mcpkit_otel\n"
        "from mcpkit import Server, SyncClient\n"
        "from mcpkit.discovery import discover\n"
        "discover()\n"
        "with SyncClient(Server('s')) as client: client.list_tools()\n"
        "assert not any(name.startswith('opentelemetry') for name in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=90)
