import json

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit.cli.values import parse_words, typed

INTS = {"type": "array", "items": {"type": "integer"}}


def value(schema, *texts):
    root = {"properties": {"x": schema}, "$defs": {"ints": INTS}}
    return typed({"x": list(texts)}, root)["x"]


@pytest.mark.parametrize(
    ("schema", "texts", "expected"),
    [
        ({"type": "string"}, ["007"], "007"),
        ({"type": ["string", "null"]}, ["null"], "null"),
        ({"type": "integer"}, ["007"], 7),
        ({"type": "integer"}, ["1e3"], 1000),
        ({"type": "number"}, [".5"], 0.5),
        ({"type": "boolean"}, ["No"], False),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, ["null"], None),
        ({"enum": [1, 2]}, ["2"], 2),
        ({"type": "object"}, ['{"a": 1}'], {"a": 1}),
        (INTS, ["[1, 2]"], [1, 2]),
        (INTS, ["1,2"], [1, 2]),
        (INTS, ["1", "2"], [1, 2]),
        (INTS, [""], []),
        ({"$ref": "#/$defs/ints"}, ["3"], [3]),
        ({"type": "array", "items": {"type": "string"}}, ["1"], ["1"]),
        ({}, ["5"], 5),
        ({}, ["NaN"], "NaN"),
    ],
)
def test_a_value_takes_the_declared_type(schema, texts, expected):
    assert repr(value(schema, *texts)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "texts", "wanted"),
    [
        ("integer", ["1.5"], "a whole number"),
        ("integer", ["true"], "a whole number"),
        ("number", ["inf"], "a number"),
        ("boolean", ["maybe"], "true or false"),
        ("array", ["[1,"], "a JSON array"),
        ("string", ["a", "b"], "one value"),
    ],
)
def test_a_value_that_will_not_convert_is_wrong_usage(kind, texts, wanted):
    with pytest.raises(click.UsageError, match=f"'x' needs {wanted}"):
        value({"type": kind}, *texts)


@pytest.mark.parametrize(("words", "args"), [(["a"], None), (["=1"], None), ([], "{"), ([], "[]")])
def test_malformed_words_are_wrong_usage(words, args):
    with pytest.raises(click.UsageError):
        parse_words(words, args)


@given(st.sampled_from(["integer", "number", "boolean", "array", "object", None]), st.text())
def test_any_text_gives_json_or_a_usage_error(kind, text):
    try:
        converted = value({"type": kind}, text)
    except click.UsageError:
        assert kind is not None
    else:
        json.dumps(converted, allow_nan=False)
