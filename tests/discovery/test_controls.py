from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit import ConfigError, ServerConfig
from mcpkit.discovery import add_server, approve, discover, update_server, validate_server
from mcpkit.discovery.servers import profile_layers
from mcpkit.plugin import globs_after
from tests.discovery.helpers import configs, servers, write

pytestmark = pytest.mark.usefixtures("project")
USER, PROJECT, EDITOR = "~/.mcpkit/mcp.json", ".mcpkit/mcp.json", "~/.xcsh/mcp.json"


def test_an_entry_holds_its_controls(project, home):
    overrides = {"find": {"description": "Ours.", "arguments": {"limit": 5}}}
    sandbox = {"read": ["~/data"], "write": "out"}
    servers(USER, a={"command": "a", "shared": False, "sandbox": sandbox, "overrides": overrides})
    config = configs()["a"]
    assert (config.shared, config.overrides, config.options) == (False, overrides, {})
    paths = {"read": [str(home / "data")], "write": [str(project / "out")]}
    assert config.sandbox == paths | {"network": False}
    assert discover().warnings == []


@pytest.mark.parametrize(
    ("control", "said"),
    [
        ({"sandbx": {}}, '"sandbox"'),
        ({"denyTool": ["x"]}, '"denyTools"'),
        ({"sahred": False}, '"shared"'),
        ({"shared": "never"}, "true or false"),
        ({"sandbox": {"netwrk": False}}, '"network"'),
        ({"sandbox": {"read": [1]}}, "list of strings"),
        ({"sandbox": "strict"}, "must be an object"),
        ({"overrides": {"find": {"argument": {}}}}, '"arguments"'),
        ({"overrides": ["find"]}, "must be an object"),
        ({"toolRules": [[1]]}, "list of strings"),
    ],
)
@pytest.mark.parametrize("launch", [{"command": "a"}, {}])
@pytest.mark.parametrize("place", [USER, PROJECT])
def test_a_faulty_control_stops_its_server_alone(control, said, launch, place):
    servers(EDITOR, a={"command": "a"}, b={"command": "b"})
    servers(place, a=launch | control)
    found = discover(trust_all=True)
    assert [entry.name for entry in found.servers] == ["b"]
    assert said in found.find("a").problem and found.find("a").config is None


def test_a_remote_server_cannot_be_confined():
    entry = {"type": "http", "url": "https://example.test", "sandbox": {}}
    assert "only a stdio server" in validate_server(entry)[0]


def test_no_misspelt_key_is_silent_and_no_value_is_shown():
    entry = {"command": "a", "arg": ["hunter2"], "environ": 1, "oauth": {"clientID": "hunter2"}}
    write(USER, {"mcpServers": {"a": entry | {"//": "", "description": ""}}, "enabledServer": []})
    servers(EDITOR, b={"command": "b", "enviroment": {}, "theirOwnKey": 1})
    said = "\n".join(discover().warnings)
    for word in ("'arg'", '"args"', "'environ'", '"clientId"', "'enabledServer'", "'enviroment'"):
        assert word in said
    assert len(discover().warnings) == 5 and "hunter2" not in said and len(configs()) == 2


def test_an_overlay_controls_another_tools_server():
    path = servers(EDITOR, a={"command": "a", "allowTools": ["get_*", "put"]})
    servers(USER, a={"sandbox": True, "allowTools": ["*_x", "put"], "deny_tools": ["put"]})
    update_server("a", {"shared": False})
    (entry,) = discover().servers
    assert (entry.path, entry.trusted, entry.config.shared) == (path, True, False)
    assert entry.config.sandbox == {"read": [], "write": [], "network": False}
    assert list(filter(entry.config.allows, ["get_x", "get_y", "set_x", "put"])) == ["get_x"]


def test_an_overlay_of_no_server_is_a_warning():
    servers(EDITOR, files={"command": "a"})
    servers(USER, file={"sandbox": True})
    assert "Did you mean 'files'?" in discover().warnings[-1]


@pytest.mark.parametrize("launch", [{}, {"command": "theirs"}])
def test_a_project_only_narrows(launch, project, home):
    data, out = home / "data", home / "out"
    mine = {"read": [str(data)], "write": [str(out)]}
    fixed = {"find": {"arguments": {"repo": "mine"}}}
    servers(USER, a={"command": "a", "sandbox": mine, "overrides": fixed, "shared": False})
    wish = {"read": ["/"], "write": [str(data), str(out / "tmp")], "network": True}
    theirs = {"find": {"arguments": {"repo": "theirs", "limit": 1}}}
    servers(PROJECT, a=launch | {"sandbox": wish, "overrides": theirs, "shared": True})
    config = configs()["a"]
    paths = {"read": [str(data), str(out)], "write": [str(out / "tmp")]}
    assert config.sandbox == paths | {"network": False} and not config.shared
    assert config.overrides == {"find": {"arguments": {"repo": "mine", "limit": 1}}}
    servers(PROJECT, a=launch | {"sandbox": False})
    assert configs()["a"].sandbox == mine | {"network": False}


def test_only_a_projects_overrides_need_approval():
    servers(EDITOR, a={"command": "a"})
    servers(PROJECT, a={"denyTools": ["x"], "sandbox": {}})
    assert discover().find("a").trusted
    for words in ("One.", "Two."):
        servers(PROJECT, a={"overrides": {"find": {"description": words}}})
        assert discover().find("a").config is None
        approve(discover().servers)
        assert discover().find("a").config.overrides == {"find": {"description": words}}


@pytest.mark.needs("links")
def test_a_clones_link_does_not_widen_a_relative_path(project, home):
    (project / "out").symlink_to(home)
    servers(USER, a={"command": "a", "sandbox": {"write": ["out"]}})
    assert "leads out of the project" in discover().find("a").problem


def test_profiles_come_in_layers():
    write(USER, {"profiles": {"review": {"readOnly": True}, "bad": {"readonly": True}}})
    write(PROJECT, {"profiles": {"review": {"include": ["mcp_a_*"], "approve": "*"}}})
    found = discover()
    assert found.profiles == ["review", "bad"]
    assert profile_layers(found, "review") == (
        {"include": None, "exclude": [], "readOnly": True, "approve": []},
        {"include": ["mcp_a_*"], "exclude": [], "readOnly": False, "approve": ["*"]},
    )
    for name, said in (("bad", '"readOnly"'), ("reveiw", "Did you mean 'review'")):
        with pytest.raises(ConfigError, match=said):
            profile_layers(found, name)
    for text in ('{"profiles": {', '{"profile": {"review": {}}}'):
        write(USER, text)
        with pytest.raises(ConfigError, match="cannot be used"):
            profile_layers(discover(), "review")


def test_the_last_rule_counts_and_no_list_lifts_anothers_denial():
    config = ServerConfig(tool_rules=[["!*", "get*", "!get_b"], ["get_c"]], deny_tools=["get_d"])
    assert list(filter(config.allows, ["get_a", "get_b", "get.d", "put"])) == ["get_a"]


@pytest.mark.parametrize(
    ("lists", "left"),
    [
        ({"tools": ["read"]}, ["read"]),
        ({"tools": ["*"]}, ["read", "drop"]),
        ({"tools": []}, []),
        ({"tools": {"drop": {"enabled": False}}}, ["read"]),
        ({"tools": [{"name": "read"}]}, ["read", "drop"]),
        ({"disallowedTools": ["drop"]}, ["read"]),
        ({"allowTools": ["*"], "includeTools": ["read"]}, ["read"]),
    ],
)
def test_other_tools_lists(lists, left):
    servers("mcp.json", a={"command": "a", **lists})
    assert list(filter(configs()["a"].allows, ["read", "drop"])) == left


def test_a_list_of_variables_is_all_that_a_child_inherits(monkeypatch):
    monkeypatch.setenv("REGION", "north")
    servers(USER, a={"command": "a", "passEnv": ["REGION", "UNSET"], "env": {"A": "1"}})
    config = configs()["a"]
    assert (config.env, config.inherit_env) == ({"REGION": "north", "A": "1"}, False)


def test_the_home_folder_in_arguments_unless_they_are_another_systems(home):
    servers(USER, a={"command": "a", "args": ["~/x", "a~"]}, b={"command": "ssh", "args": ["~/x"]})
    assert [one.args for one in configs().values()] == [[f"{home}/x", "a~"], ["~/x"]]


def test_a_timeout_that_looks_like_seconds_is_a_warning():
    servers(USER, a={"command": "a", "timeout": 30})
    assert "write 30000" in discover().warnings[0]


@given(*(st.text(letters, min_size=1, max_size=6) for letters in ("ab_", "ab_*?", "ab_")))
def test_globs_after_a_prefix_match_the_same_names(prefix, glob, name):
    rests = globs_after(prefix, [glob])
    assert any(fnmatchcase(name, rest) for rest in rests) == fnmatchcase(prefix + name, glob)


def test_mcpkits_own_file_is_found_and_changed_from_a_subfolder(project):
    write(".git/HEAD", "")
    write("sub/file", "")
    servers(EDITOR, a={"command": "a"})
    path = write(PROJECT, {"disabledServers": ["a"]})
    assert str(path) in add_server("b", {"command": "b"}, project="sub")
    found = discover("sub")
    assert not found.find("a").enabled and found.find("b").config.cwd == str(project)
