"""A misspelt key never leaves its field at the default, however deep it lies."""

import dataclasses
import json
from collections import OrderedDict
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import AliasChoices, BaseModel, Field, RootModel, computed_field, create_model
from typing_extensions import TypedDict

from mcpkit import tool
from tests.server.wire import server_with, text, wire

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
    (Skip | Page, lambda page: page, "value"),
    (list[Page] | Page | int, lambda page: [page], "value[0]"),
    (Page | None, lambda page: page, "value"),
    (list[Page], lambda page: [{}, page], "value[1]"),
    (list[Page], lambda page: [{"limit": 1}] * 4000 + [page], "value[4000]"),
    (tuple[int, Page], lambda page: [1, page], "value[1]"),
    (dict[str, Page], lambda page: {"first": page}, "value.first"),
    (dict[Annotated[str, Field(pattern="^f")], Page], lambda page: {"first": page}, "value.first"),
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


class Stamped(Page):
    @pydantic.model_validator(mode="before")
    @classmethod
    def stamp(cls, sent):
        return {"limit": sent.get("size", 1), "source": "api"}


class Wrapped(Page):
    @pydantic.model_validator(mode="wrap")
    @classmethod
    def stamp(cls, sent, validate):
        return validate(sent | {"source": "api"})


class Defaulted(BaseModel):
    page: Page = Field({"limit": 1, "retired": True}, validate_default=True)


@dataclasses.dataclass
class Derived:
    limit: int
    twice: int = dataclasses.field(init=False, default=0)


class Widened(Page, json_schema_extra={"additionalProperties": True}):
    pass


class Longer(Page):
    more: int = 0


def load(id):
    return {"limit": id, "created": "today"}


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (Stamped, {"size": 3}),
        (Wrapped, {"limit": 3}),
        (Annotated[Page, pydantic.BeforeValidator(load, json_schema_input_type=int)], 3),
        (Defaulted, {}),
        (Derived, {"limit": 3, "twice": 6}),
        (holding(Derived), {"page": {"limit": 3, "twice": 6}}),
        (Widened, {"other": 1}),
        (Annotated[Page, pydantic.WithJsonSchema({"type": "object"})], {"other": 1}),
        (pydantic.Json[Page], '{"other": 1}'),
        (Page | Longer, {"more": 1}),
        (Annotated[Page | Longer, Field(union_mode="left_to_right")], {"more": 1}),
        (Page | dict[str, Any], {"limit": 3, "other": 1}),
    ],
)
async def test_what_the_schema_allows_gets_the_value_that_pydantic_gives(hint, sent):
    own = pydantic.TypeAdapter(hint).validate_json(json.dumps(sent))
    async with wire(taking(hint)) as client:
        schema = (await client.tool())["inputSchema"]
        assert text(await client.call("take", value=sent)) == repr(own)
    jsonschema.validate({"value": sent}, schema)
    assert "mcpkit" not in json.dumps(schema)


async def test_a_field_is_known_by_each_name_that_it_is_read_by():
    class Named(BaseModel, validate_by_name=True):
        max_rows: int = Field(alias="maxRows")
        first: str = Field("", validation_alias=pydantic.AliasPath("names", 0))

    class Aliased(BaseModel):
        max_rows: int = Field(0, alias="maxRows")

    async with wire(taking(Page | Named)) as client:
        result = await client.call("take", value={"max_rows": 3, "names": ["Ada"]})
        assert text(result) == "Named(max_rows=3, first='Ada')"
    async with wire(taking(Aliased)) as client:
        assert "Did you mean 'maxRows'?" in text(await client.call("take", value={"max_rows": 3}))


async def test_a_key_of_another_member_is_named_beside_what_is_missing():
    def take(step: Annotated[Skip | Take, Field(discriminator="kind")], name: str) -> str:
        return name

    async with wire(take) as client:
        refusal = text(await client.call("take", step=json.dumps({"kind": "take", "count": 1})))
    assert refusal.splitlines()[1:] == [
        "step.count: is not a known argument. Valid names: kind, limit.",
        "name: is required.",
    ]


class Left(BaseModel):
    inner: "Branch | None" = None


class Right(Left):
    pass


Branch = Annotated[Left | Right, Field(union_mode="left_to_right")]


async def test_a_deep_recursive_union_is_searched_once():
    sent = {"iner": 1}
    for _ in range(60):
        sent = {"inner": sent}
    async with wire(taking(Branch)) as client:
        assert ".inner.iner: is not a known" in text(await client.call("take", value=sent))


async def test_a_field_that_is_marked_required_in_the_old_way_can_be_given():
    class Nothing(BaseModel):
        pass

    hint = Annotated[Nothing, Field(json_schema_extra={"required": True})]
    async with wire(taking(hint)) as client:
        assert "value.a: is not a known" in text(await client.call("take", value={"a": 1}))


@pytest.mark.parametrize("hint", [Page, Page | Skip])
async def test_a_kind_of_dict_that_middleware_supplies_is_searched_too(hint):
    def read(page: hint) -> None: ...

    async def reorder(request, call_next):
        arguments = request.params["arguments"]
        arguments["page"] = OrderedDict(arguments["page"])
        return await call_next(request)

    server = server_with(read)
    server.use(reorder)
    async with wire(server) as client:
        assert "page.limt: is not a known" in text(await client.call("read", page={"limt": 1}))
