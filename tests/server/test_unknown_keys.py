"""A misspelt key never leaves its field at the default, however deep it lies."""

import dataclasses
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import AliasChoices, BaseModel, Field, RootModel, computed_field, create_model
from typing_extensions import TypedDict

from mcpkit import tool
from tests.server.wire import text, wire

pytestmark = pytest.mark.anyio


class Page(BaseModel):
    limit: int = 10


@dataclasses.dataclass
class PlainPage:
    limit: int = 10


@pydantic.dataclasses.dataclass
class CheckedPage:
    limit: int = 10


class PageDict(TypedDict, total=False):
    limit: int


class Chain(BaseModel):
    limit: int = 10
    next: "Chain | None" = None


class Skip(BaseModel):
    kind: Literal["skip"]
    count: int = 0


class Take(BaseModel):
    kind: Literal["take"]
    limit: int = 10


def holding(hint, **config):
    return create_model("Holder", __config__=config, page=(hint, ...))


def taking(hint, **options):
    def take(value):
        return repr(value)

    take.__annotations__ = {"value": hint, "return": str}
    return tool(take, **options)


PLACES = [
    *((hint, lambda page: page, "value") for hint in (Page, PlainPage, CheckedPage, PageDict)),
    *(
        (holding(hint), lambda page: {"page": page}, "value.page")
        for hint in (Page, PlainPage, CheckedPage, PageDict)
    ),
    (holding(Page, extra="allow"), lambda page: {"page": page, "other": 1}, "value.page"),
    (Page | None, lambda page: page, "value"),
    (list[Page], lambda page: [{}, page], "value[1]"),
    (list[Page], lambda page: [{"limit": 1}] * 4000 + [page], "value[4000]"),
    (tuple[int, Page], lambda page: [1, page], "value[1]"),
    (dict[str, Page], lambda page: {"first": page}, "value.first"),
    (RootModel[list[Page]], lambda page: [page], "value[0]"),
    (Chain, lambda page: {"next": {"next": page}}, "value.next.next"),
    (
        Annotated[Skip | Take, Field(discriminator="kind")],
        lambda page: {"kind": "take", **page},
        "value",
    ),
]


@pytest.mark.parametrize(("hint", "place", "path"), PLACES)
async def test_a_misspelt_key_is_refused_as_the_schema_says(hint, place, path):
    right, wrong = place({"limit": 3}), place({"limt": 3})
    async with wire(taking(hint)) as client:
        schema = jsonschema.Draft202012Validator((await client.tool())["inputSchema"])
        assert schema.is_valid({"value": right})
        assert not schema.is_valid({"value": wrong})
        assert not (await client.call("take", value=right)).get("isError")
        refusal = await client.call("take", value=wrong)
    assert refusal["isError"]
    assert f"{path}.limt: is not a known argument. Did you mean 'limit'?" in text(refusal)


class Tolerant(Page, extra="ignore"):
    pass


class Open(Page, extra="allow"):
    pass


class Computing(Page):
    @computed_field
    def twice(self) -> int:
        return self.limit * 2


class Initializing(Page):
    def __init__(self, **values):
        super().__init__(**values)


@pytest.mark.parametrize(
    ("hint", "options", "got"),
    [
        (Page, {"ignore_extra": True}, "Page(limit=10)"),
        (Chain, {"ignore_extra": True}, "Chain(limit=10, next=None)"),
        (Tolerant, {}, "Tolerant(limit=10)"),
        (Open, {}, "Open(limit=10, twice=20)"),
        (Computing, {}, "Computing(limit=10, twice=20)"),
        (Initializing, {}, "Initializing(limit=10)"),
        (dict[str, Any], {}, "{'twice': 20}"),
    ],
)
async def test_an_author_can_take_unknown_keys(hint, options, got):
    async with wire(taking(hint, **options)) as client:
        jsonschema.validate({"value": {"twice": 20}}, (await client.tool())["inputSchema"])
        assert text(await client.call("take", value={"twice": 20})) == got


async def test_a_model_keeps_its_aliases_validators_and_life_outside_the_call():
    class Query(BaseModel):
        limit: int = Field(10, validation_alias=AliasChoices("limit", "max"))
        _notes: list[str] = pydantic.PrivateAttr(default_factory=list)

        @pydantic.field_validator("limit")
        @classmethod
        def doubled(cls, limit):
            return limit * 2

    def take(value: Query) -> str:
        return f"{type(value) is Query} {value.limit} {value._notes}"

    async with wire(take) as client:
        assert text(await client.call("take", value={"max": 3})) == "True 6 []"
        assert (await client.call("take", value={"mux": 3}))["isError"]
    assert Query.model_validate({"mux": 3}).limit == 10
    assert "additionalProperties" not in Query.model_json_schema()
