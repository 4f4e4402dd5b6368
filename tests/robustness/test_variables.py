"""Properties of the placeholders in a server's entry."""

import os
from pathlib import Path
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from mcpkit.discovery.variables import Expander
from mcpkit.plugin import Definition, Dialect

FORMS = st.sets(st.sampled_from(["editor", "input", "file", "dollar", "braces"]))
PIECES = ["$", "{", "}", "${", ":-", ":", "env:", "file:", "input:", "SET", "UNSET", "/", "\n", "é"]
SYNTAX = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
PLAIN = st.text(st.characters(exclude_characters="${}"))


def expand(text, forms, value):
    definition = Definition("a", {}, Path("f"), dialect=Dialect(variables=forms))
    expander = Expander(definition, Path("project"), None, active=False)
    with patch.object(os, "environ", {"SET": value}):
        return expander.expand(text), expander.unresolved


@given(PLAIN, SYNTAX, PLAIN, FORMS)
def test_a_value_arrives_whole_and_is_never_expanded_again(before, value, default, forms):
    for placeholder in "${SET}", "${env:SET}", f"${{SET:-{default}}}", "${UNSET:-${SET}}":
        assert expand(before + placeholder + before, forms, value) == (before + value + before, {})
    assert expand(f"${{UNSET:-{default}}}", forms, value) == (default, {})


@given(SYNTAX, FORMS)
def test_any_text_expands_or_stays_and_no_report_holds_a_value(text, forms):
    expanded, unresolved = expand(text, forms, "hunter2")
    assert "hunter2" not in repr(unresolved)
    assert all(placeholder in expanded for placeholder in unresolved)
    if "}" not in text and "dollar" not in forms:
        assert expanded == text
