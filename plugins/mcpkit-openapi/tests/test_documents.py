"""From a document to the list of tools."""

import json
import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcpkit_openapi import OpenAPI
from mcpkit_openapi.parsing import parse

from mcpkit import ConfigError
from tests.peers import NODE_PROJECT

EXAMPLES = NODE_PROJECT / "node_modules/@readme/oas-examples"
METHODS = {"get", "put", "post", "delete", "options", "head", "patch"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def with_body(schema):
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def assert_stands_alone(schema):
    Draft202012Validator.check_schema(schema)
    for reference in re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema)):
        assert reference.removeprefix("#/$defs/") in schema["$defs"]


@pytest.fixture
def schema_of(connect, describe):
    def read(body, **schemas):
        (tool,) = connect(describe(with_body(body), components={"schemas": schemas})).list_tools()
        assert_stands_alone(tool.input_schema)
        return tool.input_schema

    return read


@pytest.mark.slow
def test_every_public_example_loads_whole(connect):
    if not EXAMPLES.exists():
        pytest.skip("@readme/oas-examples is absent: run `make peers`")
    files = [path for kind in ("json", "yaml") for path in EXAMPLES.glob(f"[23].*/**/*.{kind}")]
    assert len(files) > 100
    for path in files:
        assert not [text for text in OpenAPI(path).warnings if "Skipped" in text], path
        if path.suffix == ".json":
            tools = connect(path).list_tools()
            items = json.loads(path.read_bytes()).get("paths", {}).values()
            assert len(tools) >= sum(len(METHODS & item.keys()) for item in items), path
            for tool in tools:
                assert_stands_alone(tool.input_schema)


def test_names_and_hints(connect, describe):
    paths = {
        "/a": {"get": {"operationId": "pets/list"}, "post": {"operationId": "pets_list"}},
        "/a/{id}": {"delete": {}, "put": {"operationId": "pets_list"}, "trace": {}},
        "/b": {"get": {"operationId": "一覧"}, "post": {"operationId": "x" * 80 + "End"}},
    }
    tools = {tool.name: tool for tool in connect(describe(paths=paths)).list_tools()}
    long = "x" * 31 + "_" + "x" * 29 + "End"
    assert {*tools} == {"pets_list_2", "pets_list", "delete_a_id", "pets_list_3", "get_b", long}
    assert tools["get_b"].raw["annotations"] == {"readOnlyHint": True}
    assert tools["delete_a_id"].raw["annotations"]["destructiveHint"] is True
    assert tools["delete_a_id"].input_schema["required"] == ["id"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"read_only": True}, "listPets getUser"),
        ({"tags": "PETS"}, "listPets addPet"),
        ({"tags": ["pets"], "methods": ["POST", "delete"]}, "addPet"),
        ({"paths": ["/users/*"]}, "getUser dropUser"),
        ({"names": ["*User"], "exclude": ["delete"]}, "getUser"),
    ],
)
def test_choosing(connect, describe, options, expected):
    pets = {
        m: {"operationId": n, "tags": ["pets"]}
        for m, n in (("get", "listPets"), ("post", "addPet"))
    }
    users = {"get": {"operationId": "getUser"}, "delete": {"operationId": "dropUser"}}
    client = connect(describe(paths={"/pets": pets, "/users/{id}": users}), **options)
    assert {tool.name for tool in client.list_tools()} == {*expected.split()}


def test_a_pattern_that_matches_nothing_is_reported(describe):
    source = OpenAPI(describe({"tags": ["admin"]}), exclude=["admn"], methods=["POST"])
    assert source.warnings == ["No operation matches the pattern 'admn'. Check its spelling."]


def test_enums_as_people_write_them(schema_of):
    fields = {"a": {"type": "string", "enum": [1, True]}, "b": {"type": "array", "enum": ["x"]}}
    assert schema_of({"properties": fields})["properties"] == {
        "a": {"type": "string", "enum": ["1", "true"]},
        "b": {"type": "array"},
    }


def test_old_spellings_and_read_only_fields(schema_of):
    base = {"properties": {"id": ref("Id"), "made": {"readOnly": True}}, "required": ["id"]}
    fields = {
        "age": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "example": 3},
        "kind": {"type": "string", "enum": ["a"], "nullable": True, "x-order": 1},
        "code": {"type": "text", "pattern": r"\p{L}", "maxLength": "3"},
        "example": {"allOf": [ref("Base"), {"required": ["made"]}]},
    }
    body = {"allOf": [ref("Base"), {"properties": fields, "required": ["made", "age"]}]}
    assert schema_of(body, Base=base, Id={"type": "integer", "readOnly": True}) == {
        "type": "object",
        "properties": {
            "age": {"type": "integer", "exclusiveMinimum": 0},
            "kind": {"type": ["string", "null"], "enum": ["a", None]},
            "code": {},
            "example": {"allOf": [{}, {"required": []}]},
        },
        "required": ["age"],
        "additionalProperties": False,
    }


def test_recursive_and_shared_schemas(schema_of):
    node = {"type": "object", "properties": {"n": {"type": "integer"}, "next": ref("Node")}}
    schema = schema_of(ref("Node"), Node=node, Unused={"type": "string"})
    assert [*schema["$defs"]] == ["Node"]
    assert Draft202012Validator(schema).is_valid({"next": {"next": {"n": 1}}})
    assert not Draft202012Validator(schema).is_valid({"next": {"next": {"n": "x"}}})


def test_a_web_of_references_stays_small(schema_of):
    web = {
        f"S{n}": {"type": "object", "properties": dict.fromkeys("ab", ref(f"S{n + 1}"))}
        for n in range(3000)
    }
    assert len(json.dumps(schema_of(ref("S0"), **web, S3000={}))) < 45_000


def test_a_schema_that_includes_itself_can_be_called(connect, describe, service):
    schemas = {"Pet": {"oneOf": [ref("Cat"), ref("Dog")]}}
    schemas |= {name: {"allOf": [ref("Pet"), {"required": [name]}]} for name in ("Cat", "Dog")}
    client = connect(describe(with_body(ref("Pet")), components={"schemas": schemas}))
    assert not client.call_tool("op", {"body": {"Cat": 1}}).is_error
    assert service.last.body == b'{"Cat":1}'


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (with_body(ref("Gone")), "'#/components/schemas/Gone' points at nothing"),
        (with_body({"properties": {"a": ref("Loop")}}), "circle"),
        (with_body({"$ref": "other.json#/A"}), "--allow-refs"),
        ({"parameters": [{"in": "query"}]}, '"name"'),
        ({"parameters": {"a": 1}}, "not a list"),
        ({"parameters": [{"in": "header", "name": "a\r\nb"}]}, "cannot name a header"),
        ("text", "not an object"),
    ],
)
def test_a_broken_operation_costs_only_itself(connect, describe, caplog, broken, reason):
    document = describe(
        {"responses": {"200": ref("Gone")}}, components={"schemas": {"Loop": ref("Loop")}}
    )
    document["paths"]["/a/b"] = {"put": broken}
    assert [tool.name for tool in connect(document).list_tools()] == ["op"]
    (warning,) = caplog.messages
    assert "#/paths/~1a~1b/put" in warning and reason in warning


WORDS = """type properties items required allOf oneOf enum nullable schema content name in style
parameters requestBody responses servers url security application/json encoding description
$ref additionalProperties patternProperties minimum format tags"""
KEYS = st.sampled_from(WORDS.split())
LEAVES = st.sampled_from(
    [None, True, 1, "", "object", "query", "body", "formData", "#", "#/paths", "//["]
)
JUNK = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(JUNK, JUNK)
def test_junk_never_costs_the_other_operations(connect, describe, first, second):
    paths = {
        "/fine": {"get": {}},
        "/junk": {
            "get": first,
            "put": with_body(first),
            "post": with_body({"properties": {"a": second}}),
        },
        "/more": {
            "get": {
                "parameters": [{"name": "a", "in": "query", "schema": first}],
                "servers": second,
            }
        },
    }
    tools = connect(describe(paths=paths)).list_tools()
    assert "get_fine" in [tool.name for tool in tools]
    for tool in tools:
        assert_stands_alone(tool.input_schema)


def test_other_files_and_urls_only_when_allowed(connect, describe, tmp_path, elsewhere):
    (tmp_path / "my parts").mkdir()
    pet = {
        "Pet": {"properties": {"a": {"$ref": "#/A"}, "b": {"$ref": elsewhere.url + "/b"}}},
        "A": {"type": "integer"},
    }
    (tmp_path / "my parts/pet.yaml").write_text(yaml.safe_dump(pet))
    elsewhere.routes["/b"] = 200, {}, {"type": "boolean"}
    (main := tmp_path / "api.json").write_text(
        json.dumps(describe(with_body({"$ref": "my parts/pet.yaml#/Pet"})))
    )
    assert not connect(main).list_tools() and not elsewhere.requests
    (tool,) = connect(main, allow_refs=True).list_tools()
    assert tool.input_schema["properties"] == {"a": {"type": "integer"}, "b": {"type": "boolean"}}
    elsewhere.routes["/b"] = 200, {}, {"$ref": main.as_uri()}
    elsewhere.routes["/doc"] = 200, {}, describe(with_body({"$ref": main.as_uri()}))
    for spec in (main, elsewhere.url + "/doc"):
        assert "only a document in a file" in OpenAPI(spec, allow_refs=True).warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "dump", [lambda d: json.dumps(d, indent="\t", ensure_ascii=False), yaml.safe_dump]
)
def test_files_as_people_save_them(connect, describe, tmp_path, dump, encoding):
    (path := tmp_path / "api.txt").write_text(
        dump(describe({"summary": "Café"})), encoding, newline="\r\n"
    )
    assert connect(path).list_tools()[0].description == "Café"


def test_yaml_is_read_as_openapi_asks():
    text = b"a: &a {200: [NO, on, 2024-01-01, 1:30, 007, 1e3, -2, '1', ~]}\nb: {c: true, <<: *a}"
    values = ["NO", "on", "2024-01-01", "1:30", "007", 1000.0, -2, "1", None]
    assert parse(text) == {"a": {"200": values}, "b": {"200": values, "c": True}}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BOMB, "aliases stand for over"),
        (TOWER, "nested more than 200"),
        ("a: &a [*a]", "contains itself"),
        ("[" * 500_000, "nest"),
        ('{"a":' * 500_000, "nested more than 200"),
        ("a: 1\n b: 2", "line 2"),
        ("<!DOCTYPE html>", "web page"),
        ("", "it is empty"),
        ("a:\n\tb: 1", "line 2: a tab"),
        ("openapi\u00a0: 3.0.0", r"its first is 'openapi\\xa0'"),
        ('{"swagger": "1.2"}', "convert it"),
        (None, "no such file"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_unusable_documents_are_refused(tmp_path, text, reason):
    path = tmp_path / "api.yaml"
    if text is not None:
        path.write_text(text, "utf-8")
    with pytest.raises(ConfigError, match=reason):
        OpenAPI(path)


def test_a_name_that_only_looks_like_a_home_folder(project, describe):
    (project / "~api.json").write_text(json.dumps(describe()))
    assert OpenAPI("~api.json").warnings == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [("word " * 300, "word " * 199 + "word"), ("API " + "获" * 2000, "API " + "获" * 995)],
    ids=["words", "no spaces"],
)
def test_a_long_description_keeps_its_start(connect, describe, text, kept):
    assert connect(describe({"description": text})).list_tools()[0].description == kept + "…"
