"""The quick way to a schema agrees with pydantic's."""

import json
from types import SimpleNamespace
from typing import Annotated, Literal

from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import ValidationError

from mcpkit.server.parameters import described_arguments
from mcpkit.server.plain_types import plain_arguments, plain_schema
from mcpkit.server.schema import adapter_for, json_schema
from mcpkit.server.signature import EMPTY, Parameter

hints = st.recursive(
    st.sampled_from([int, float, str, bool, Literal["a", "b"]]),
    lambda inner: inner.flatmap(lambda t: st.sampled_from([list[t], dict[str, t], t | None])),
    max_leaves=3,
)
values = st.recursive(
    st.sampled_from([None, True, 1, 1.5, 2.0, "a", "1", "nan", "true"]),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"k": inner}),
    max_leaves=3,
)


def outcome(validator, arguments):
    try:
        return repr(validator.validate_json(json.dumps(arguments)))
    except ValidationError as error:
        return [(each["type"], each["loc"]) for each in error.errors()]


@given(
    hints,
    st.booleans(),
    st.sampled_from([EMPTY, None, 1, "a"]),
    st.sampled_from([{}, {"value": "From the docstring."}]),
    st.booleans(),
    st.lists(st.dictionaries(st.sampled_from(["value", "extra"]), values), min_size=8, max_size=8),
)
def test_arguments(hint, annotated, default, descriptions, ignore_extra, calls):
    parameters = [Parameter("value", Annotated[hint, "Text."] if annotated else hint, default)]
    signature = SimpleNamespace(arguments=parameters, names={})
    schema, validator = plain_arguments(parameters, descriptions, ignore_extra)
    expected, reference = described_arguments(signature, descriptions, ignore_extra)
    assert schema == expected
    for arguments in calls:
        assert outcome(validator, arguments) == outcome(reference, arguments)


@given(hints)
def test_results(hint):
    assert plain_schema(hint) == json_schema(adapter_for(hint), "serialization")
