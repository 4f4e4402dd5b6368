"""What is published and what is logged, seen through a client."""

import sqlite3
import sys
from contextlib import closing
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, computed_field

from mcpkit import Context, DefinitionError, Server, SyncClient, tool
from tests.server.wire import Process, modern, server_with, text


class Label(BaseModel):
    text: str


class File(BaseModel):
    kind: Literal["file"]
    label: Label


class Folder(BaseModel):
    kind: Literal["folder"]
    shelf: "Shelf"


class Shelf(BaseModel):
    items: list[Annotated[File | Folder, Field(discriminator="kind")]]


def pointers(node):
    """Every text that points into the schema, in `$ref` or in a discriminator's mapping."""
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from pointers(child)
    elif isinstance(node, str) and node.startswith("#"):
        yield node


def test_only_the_types_of_a_cycle_stay_references_and_each_is_defined():
    def tidy(shelf: Shelf, label: Label) -> Shelf:
        return shelf

    with SyncClient(server_with(tidy)) as client:
        (listed,) = client.list_tools()
    for schema in listed.input_schema, listed.output_schema:
        assert set(pointers(schema)) == {f"#/$defs/{name}" for name in schema["$defs"]}
        assert schema["$defs"].keys() <= {"Shelf", "Folder"}


class Invoice(BaseModel):
    net_cents: int = Field(serialization_alias="netCents")
    memo: str = Field("private", exclude=True)

    @computed_field
    def gross(self) -> int:
        return self.net_cents * 2


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_an_output_schema_has_exactly_the_keys_that_are_sent(era):
    def bill() -> Invoice:
        return Invoice(net_cents=5)

    with SyncClient(server_with(bill), era=era, check_output=True) as client:
        (listed,) = client.list_tools()
        assert client.call_tool("bill").structured_content == {"netCents": 5, "gross": 10}
    assert listed.output_schema["properties"].keys() == {"netCents", "gross"}


def test_two_instances_share_one_server_under_names_of_their_own():
    class Till:
        def __init__(self, cash):
            self.cash = cash

        @tool
        def pay(self, amount: int) -> int:
            self.cash += amount
            return self.cash

    server, front, back = Server("shop"), Till(0), Till(100)
    server.tool(front.pay, name="front")
    server.tool(back.pay, name="back")
    with SyncClient(server) as client:
        listed = {each.name: list(each.input_schema["properties"]) for each in client.list_tools()}
        assert listed == {"front": ["amount"], "back": ["amount"]}
        assert [client.call_tool(name, {"amount": 1}).text for name in ("front", "back")] == [
            "1",
            "101",
        ]
    assert (front.pay(1), back.cash) == (2, 101)


CRASHING = """
from typing import Annotated
from mcpkit import Depends, Server

def connect():
    raise OSError("db://app:hunter2@db")

server = Server("t")
server.tool(lambda: connect(), name="direct")
server.prompt(lambda: connect(), name="prompt")

@server.tool
def injected(db: Annotated[str, Depends(connect)]): ...

server.run()
"""


def test_with_no_logging_set_up_a_crash_is_a_traceback_on_stderr_and_nothing_on_the_wire(tmp_path):
    with Process([sys.executable, "-c", CRASHING], tmp_path) as server:
        results = [server.call(name) for name in ("direct", "injected")]
        server.send(modern(1, "prompts/get", name="prompt"))
        (refusal,) = server.finish()
    assert all(result["isError"] and "unexpectedly" in text(result) for result in results)
    assert refusal["error"]["code"] == -32603
    assert "hunter2" not in repr([results, refusal])
    assert server.stderr.count(", in connect\n") == 3
    assert server.stderr.count("OSError: db://app:hunter2@db") == 3


def test_the_log_names_the_cure_for_sqlite_on_the_wrong_thread(caplog):
    def lifespan():
        with closing(sqlite3.connect(":memory:")) as db:
            yield db

    def query(ctx: Context) -> None:
        ctx.lifespan.execute("SELECT 1")

    with SyncClient(server_with(query, lifespan=lifespan)) as client:
        assert client.call_tool("query").is_error
    assert "Pass thread=False" in caplog.text


def test_a_local_model_that_is_out_of_reach_is_refused_with_a_cure_that_fits():
    def factory():
        class Local(BaseModel): ...

        def take(value: "Local"): ...

        return take

    with pytest.raises(DefinitionError, match=r"take\(\).*'value'.*'Local'.*module level"):
        server_with(factory())
