"""The quick way to a schema agrees with pydantic's."""

import json
from types import SimpleNamespace
from typing import Annotated, Literal

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, RootModel
from pydantic_core import SchemaSerializer, SchemaValidator, ValidationError

from mcpkit.server.hints.parameters import described_arguments
from mcpkit.server.hints.plain_types import plain_arguments, plain_type
from mcpkit.server.hints.schema import adapter_for, json_schema
from mcpkit.server.hints.signature import EMPTY, Parameter


class Inner(BaseModel):
    """Described."""

    k: int | None = None


class Outer(BaseModel):
    inner: Inner = Field(Inner(), alias="k")


hints = st.recursive(
    st.sampled_from([int, float, str, bool, Literal["a", "b"], Inner, Outer, RootModel[int]]),
    lambda inner: inner.flatmap(
        lambda t: st.sampled_from([list[t], dict[str, t], dict[int, t], t | None])
    ),
    max_leaves=3,
)
values = st.recursive(
    st.sampled_from([None, True, 1, 1.5, 2.0, "a", "1", "nan", "true"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("k1"), inner),
    max_leaves=3,
)


def outcome(core, arguments):
    try:
        return repr(SchemaValidator(core).validate_json(json.dumps(arguments)))
    except ValidationError as error:
        return [(each["type"], each["loc"]) for each in error.errors()]


BOUNDED = [
    Annotated[int, Field(ge=1, lt=2)],
    Annotated[float, Field(gt=1, le=2, description="Bounded.")],
    Annotated[str, Field(min_length=2, max_length=3)],
    Annotated[list[int], Field(max_length=1)],
    Annotated[list[Inner], Field(min_length=2)],
    Annotated[Inner, Field(description="Over its own.")],
    Annotated[Literal["a", "b"], Field(description="A choice.")],
]


@settings(max_examples=400)
@given(
    hints | hints.map(lambda t: Annotated[t, "Text."]) | st.sampled_from(BOUNDED),
    st.sampled_from([EMPTY, None, 1, "a"]),
    st.sampled_from([{}, {"value": "From the docstring."}]),
    st.booleans(),
    st.lists(st.dictionaries(st.sampled_from(["value", "extra"]), values), min_size=8, max_size=8),
)
def test_arguments(hint, default, descriptions, ignore_extra, calls):
    parameters = [Parameter("value", hint, default)]
    signature = SimpleNamespace(arguments=parameters, names={})
    schema, validator = plain_arguments(parameters, descriptions, ignore_extra)
    expected, reference = described_arguments(signature, descriptions, ignore_extra)
    assert schema == expected
    for arguments in calls:
        assert outcome(validator, arguments) == outcome(reference, arguments)


def test_any_other_field_goes_the_general_way():
    for field in Field(alias="a"), Field(title="T"), Field(default=1), Field(multiple_of=2):
        assert (
            plain_arguments([Parameter("value", Annotated[int, field], EMPTY)], {}, False) is None
        )


def test_bounds_on_a_model_go_the_general_way():
    hint = Annotated[RootModel[int], Field(ge=1)]
    assert plain_arguments([Parameter("value", hint, EMPTY)], {}, False) is None


def written(core, value):
    try:
        return SchemaSerializer(core).to_json(SchemaValidator(core).validate_python(value))
    except ValidationError:
        return None


@settings(max_examples=200)
@given(hints, st.lists(values, min_size=8, max_size=8))
def test_results(hint, results):
    schema, core = plain_type(hint, "serialization")
    adapter = adapter_for(hint)
    assert schema == json_schema(adapter, "serialization")
    for value in results:
        assert written(core, value) == written(adapter.core_schema, value)
