"""Sound definitions raise no alarm, and no definition or reply can crash the check."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpkit import ServerConfig
from mcpkit.check.quality import check_quality
from mcpkit.check.report import Report
from tests.check import raw_server
from tests.check.helpers import check, messages, raw_url, rules
from tests.check.raw_server import NUMBER, taking, tool

WORDS = st.sampled_from(
    "type properties items $ref $defs $id $schema $anchor anyOf allOf enum required description "  # noqa: SIM905
    "object array # #/$defs/a x-mcp-header definitions pattern name uri code message data "
    "supported content text resultType input_required inputRequests nextCursor ttlMs".split()
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def judged(tools):
    report = Report()
    check_quality(report, "raw", {"tools": tools})
    return report.to_json()


def described(**schema):
    return {"description": "Text.", **schema}


@pytest.mark.parametrize(
    "tools",
    [
        taking(),
        taking(properties={"n": {"$ref": "#/$defs/N"}}, **{"$defs": {"N": NUMBER}}),
        taking(properties={"n": {"anyOf": [NUMBER, {"type": "null"}]}}),
        taking(properties={"n": described(**{"$ref": "#"})}),
        taking(properties={"n": described(**{"$anchor": "n"}), "m": described(**{"$ref": "#n"})}),
        taking(
            properties={
                "n": {"anyOf": [NUMBER]},
                "m": described(**{"$ref": "#/properties/n/anyOf/0"}),
            }
        ),
        taking(
            properties={"anyOf": NUMBER, "n": described(default={"$ref": "x", "type": "array"})}
        ),
        taking(properties={"n": described(type="string", pattern=r"^\p{L}+(?<x>a)$")}),
        taking(properties={"n": described(type="array", items=[NUMBER])}, **{"$schema": DRAFT_7}),
        taking(**{"$schema": DRAFT_7, "$defs": ["Not a keyword of this dialect."]}),
        taking(properties={"n": described(anyOf=1)}, **{"$schema": DRAFT_7.replace("07", "03")}),
        [tool("t", outputSchema={"type": "array"}, annotations={"destructiveHint": False})],
        [taking(properties={"n": {}})[0] | {"description": "Add.\n\nArgs:\n    n (int): One."}],
    ],
)
def test_a_sound_tool_is_clean(tools):
    assert judged(tools)["findings"] == []


def test_an_outside_reference_is_reported_and_never_followed(tmp_path):
    (other := tmp_path / "other.json").write_text('{"type": "string"}')
    schema = {"type": "object", "properties": {"n": described(**{"$ref": other.as_uri()})}}
    assert "which is not in it" in messages(judged([tool("t", inputSchema=schema)]))


@pytest.mark.parametrize("depth", [30, 190])
def test_a_deep_schema_gets_a_verdict(depth):
    part = NUMBER
    for _ in range(depth):
        part = described(type="array", items=part)
    assert rules(judged(taking(properties={"n": part}))) <= {"invalid-schema"}


def test_a_huge_enum_is_too_much_for_a_provider():
    report = judged(taking(properties={"n": described(enum=list(range(1001)))}))
    assert rules(report) == {"provider-schema"}


@given(JSON, JSON, st.dictionaries(WORDS, JSON), st.text(min_size=1))
def test_any_definition_gets_a_verdict(anything, part, root, name):
    schema = root | {"type": "object", "properties": {"n": part}}
    fields = dict.fromkeys(("description", "annotations", "inputSchema", "outputSchema"), anything)
    report = judged([{"name": name, **fields}, tool(name, inputSchema=schema)])
    assert "duplicate-name" in rules(report)


@settings(max_examples=25)
@given(st.integers(1, 24), st.sampled_from(["result", "error", "id"]), JSON, st.booleans())
def test_any_reply_gets_a_verdict(position, member, value, merged):
    answer, seen = raw_server.Raw.answer, []

    def spoiled(self, request):
        reply = answer(self, request)
        seen.append(request)
        if len(seen) == position:
            kept = reply.get(member) if merged else None
            both = isinstance(kept, dict) and isinstance(value, dict)
            reply[member] = kept | value if both else value
        return reply

    with pytest.MonkeyPatch.context() as patch, raw_url() as url:
        patch.setattr(raw_server.Raw, "answer", spoiled)
        report = check(ServerConfig(url=url), calls=[("add", {"n": 1})])
    assert report["server"] or "unreachable" in rules(report)
