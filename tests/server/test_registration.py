from __future__ import annotations

import asyncio
import dataclasses
import functools
import inspect
import math
import socket
import types
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel

from mcpkit import DefinitionError, Depends, Icon, Server, prompt, resource, tool
from tests.server.wire import server_with, text, wire

if TYPE_CHECKING:
    from decimal import Decimal

    import mcpkit
    from mcpkit import Context


def plain(a: int) -> int:
    return a + 1


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


@logged
async def wrapped(a: int) -> int:
    return a + 1


def positional(a: int, b: int = 1, /) -> int:
    return a + b


def keyed(a: int, key: str) -> int:
    return a + len(key)


class Callable:
    async def __call__(self, a: int) -> int:
        return a + 1

    def method(self, a: int) -> int:
        return a + 1

    @classmethod
    def of_class(cls, a: int) -> int:
        return a + 1


@pytest.mark.anyio
@pytest.mark.parametrize(
    "fn",
    [
        plain,
        wrapped,
        positional,
        functools.partial(keyed, key="s"),
        functools.partial(Callable()),
        functools.lru_cache(plain),
        Callable(),
        Callable().method,
        Callable.of_class,
        lambda a: a + 1,
    ],
)
async def test_any_callable_works(fn):
    server = Server("test")
    server.tool(fn, name="it")
    async with wire(server) as client:
        assert not {"self", "cls", "key"} & set((await client.tool())["inputSchema"]["properties"])
        assert text(await client.call("it", a=1)) == "2"


@pytest.mark.anyio
async def test_callables_that_take_no_attributes_can_be_marked():
    async with wire(tool(math.sqrt), tool(Callable().method)) as client:
        assert text(await client.call("sqrt", x=4)) == "2.0"
        assert text(await client.call("method", a=1)) == "2"


@pytest.mark.parametrize("decorator", [tool, tool(), prompt, resource, resource("n://{a}")])
def test_decorators_return_the_function_itself(decorator):
    def fn(a: int = 1) -> str:
        return str(a)

    before = inspect.signature(fn)
    assert decorator(fn) is fn
    assert inspect.signature(fn) == before


@pytest.mark.anyio
async def test_each_instance_serves_with_its_own_state():
    class Counter:
        def __init__(self, start):
            self.value = start

        @tool
        def bump(self, by: int = 1) -> int:
            self.value += by
            return self.value

        @tool
        @staticmethod
        def fixed() -> int:
            return 7

        @property
        def trap(self):
            raise AssertionError

    first, second = Counter(0), Counter(100)
    async with wire(first) as one, wire(second) as two:
        assert [text(await each.call("bump")) for each in (one, two)] == ["1", "101"]
        assert text(await one.call("fixed")) == "7"
    assert first.bump(2) == 3


@pytest.mark.anyio
async def test_a_module_adds_only_its_marked_functions():
    module = types.ModuleType("made")
    module.served = module.alias = tool(lambda: 1, name="served")
    module.other = lambda: 2
    async with wire(module) as client:
        assert (await client.tool())["name"] == "served"


@pytest.mark.anyio
async def test_postponed_annotations_find_local_models_and_an_unimported_context():
    class Inner(BaseModel):
        n: int

    @dataclasses.dataclass
    class Outer:
        inner: Inner

    def price():
        return 5

    @tool
    def local(
        outer: Outer,
        ctx: Context[Decimal],
        dotted: mcpkit.Context | None,
        cost: Annotated[Decimal, Depends(price)],
    ) -> Inner:
        assert ctx is dotted
        return Inner(n=outer.inner.n + cost)

    async with wire(local) as client:
        assert list((await client.tool())["inputSchema"]["properties"]) == ["outer"]
        result = await client.call("local", outer={"inner": {"n": 1}})
        assert result["structuredContent"] == {"n": 6}


def unresolved(amount: Decimal): ...
def opaque(connection: socket.socket): ...
def starred(*words: str): ...
def keywords(**options: str): ...
def bad_return() -> asyncio.Lock: ...
def needs_missing(what): ...
def dependent(value: Annotated[int, Depends(needs_missing)]): ...
def buried(value: Annotated[int, Depends(plain)] | None = None): ...
def generator():
    yield 1


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (unresolved, ["unresolved()", "'amount'", "'Decimal'", "TYPE_CHECKING"]),
        (opaque, ["opaque()", "'connection'", "Depends"]),
        (starred, ["starred()", "*words", "list"]),
        (keywords, ["keywords()", "**options", "dict"]),
        (bad_return, ["bad_return()", "return type", "output_schema=None"]),
        (dependent, ["dependent()", "'value'", "'what'", "default"]),
        (buried, ["buried()", "'value'", "outermost"]),
        (generator, ["generator()", "Return a list"]),
        (lambda: 1, ["<lambda>", "name="]),
        (Callable.method, ["Callable.method()", "instance"]),
        (tool(lambda: 1, name="two words"), ["'two words'", "legal name"]),
        (tool(lambda: 1, name="t", timeout=0), ["timeout"]),
        (tool(lambda: 1, name="t", meta={"k": object()}), ["JSON"]),
        (resource("n://{id}")(lambda: 1), ["'id'", "Add a parameter"]),
        (resource("n://all")(lambda id: 1), ["'id'", "Add {id}"]),
        (resource("n://{id")(lambda id: 1), ["braces"]),
        (resource("no scheme")(lambda: 1), ["not a URI"]),
        (resource("n://a", cache_scope="shared")(lambda: 1), ["cache_scope"]),
        (resource("n://a", scopes=["s"], cache_scope="public")(lambda: 1), ["private"]),
        (prompt(lambda: 1, name="p", complete={"x": []}), ["'x'"]),
        (types.ModuleType("empty"), ["Nothing in empty", "@tool"]),
    ],
)
def test_what_cannot_work_fails_at_registration_with_the_cure(fn, words):
    with pytest.raises(DefinitionError) as raised:
        server_with(fn)
    for word in words:
        assert word in str(raised.value)


def test_misused_decorators_say_what_was_meant():
    with pytest.raises(DefinitionError, match="Did you mean 'read_only'"):
        tool(readonly=True)
    with pytest.raises(DefinitionError, match=r"@tool\(name='search'\)"):
        tool("search")


@pytest.mark.anyio
async def test_a_duplicate_name_adds_nothing():
    server = server_with(tool(lambda: 1, name="taken"))
    with pytest.raises(DefinitionError, match="'taken' already belongs"):
        server.add(tool(lambda: 2, name="fresh"), tool(lambda: 3, name="taken"))
    async with wire(server) as client:
        assert (await client.tool())["name"] == "taken"


@pytest.mark.anyio
async def test_hints_titles_icons_and_meta_are_published():
    @tool(
        title="T",
        read_only=True,
        destructive=False,
        idempotent=True,
        open_world=False,
        icons=[Icon("data:,", sizes=["any"])],
        meta={"com.example/k": 1},
    )
    def described():
        """Does it."""

    async with wire(described) as client:
        assert await client.tool() == {
            "name": "described",
            "title": "T",
            "description": "Does it.",
            "inputSchema": {"type": "object", "properties": {}, "additionalProperties": False},
            "annotations": {
                "readOnlyHint": True,
                "destructiveHint": False,
                "idempotentHint": True,
                "openWorldHint": False,
            },
            "icons": [{"src": "data:,", "sizes": ["any"]}],
            "_meta": {"com.example/k": 1},
        }


@pytest.mark.anyio
async def test_adding_a_marked_function_keeps_its_options_on_every_server():
    @tool(scopes=(scope for scope in ["admin"]), read_only=True)
    def guarded() -> int:
        return 1

    added, renamed = server_with(guarded), Server("other")
    renamed.tool(guarded, name="alias")
    for server, name in (added, "guarded"), (renamed, "alias"), (server_with(guarded), "guarded"):
        async with wire(server) as client:
            error = await client.error("tools/call", name=name)
            assert error["data"] == {"requiredScopes": ["admin"]}


@pytest.mark.anyio
async def test_adding_a_function_with_several_marks_keeps_its_name_and_all_their_scopes():
    server = Server("s")

    @server.tool
    @tool(name="read", scopes="reader")
    @tool(name="wipe", scopes=["admin"])
    def both() -> int:
        return 1

    async with wire(server) as client:
        error = await client.error("tools/call", name="both")
        assert error["data"] == {"requiredScopes": ["admin", "reader"]}


@pytest.mark.parametrize(("mark", "uri"), [(tool, ()), (resource, ["a://b"]), (prompt, ())])
def test_scopes_that_come_too_late_to_guard_are_refused(mark, uri):
    kind = mark.__name__
    add = getattr(Server("s"), kind)
    with pytest.raises(DefinitionError, match=rf"wipe\(\) without.*server\.{kind}\(.*scopes="):

        @mark(*uri, scopes=["admin"])
        @add(*uri)
        def wipe() -> str:
            return "wiped"


def test_a_later_mark_may_repeat_the_scopes_or_set_other_options():
    def wipe() -> str:
        return "wiped"

    Server("s").tool(wipe, scopes=["admin", "writer"])
    assert tool(wipe, name="other", read_only=True) is wipe
    assert tool(wipe, scopes="admin") is wipe


@pytest.mark.parametrize(
    "options",
    [
        *({"state_key": b"k" * 32}, {"state_key": [1]}, {"limits": {"page_size": 1}}),
        *({"instructions": ("kkk", "b")}, {"title": 1}, {"icons": ["kkk.png"]}, {"icons": None}),
        *({"local_identity": "kkk"}, {"http": True}),
    ],
)
def test_a_server_option_of_the_wrong_type_is_named_but_not_shown(options):
    with pytest.raises(DefinitionError, match=f"its {next(iter(options))} must be") as caught:
        Server("s", **options)
    assert "kkk" not in str(caught.value)


def test_the_context_of_the_official_sdk_is_not_taken_for_an_argument():
    foreign = pytest.importorskip("mcp.server.mcpserver").Context

    def work(ctx): ...

    for hint in foreign, foreign | None, foreign[dict, None]:
        work.__annotations__ = {"ctx": hint}
        with pytest.raises(DefinitionError, match="Import Context from mcpkit"):
            Server("moved").add(work)
