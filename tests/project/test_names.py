import keyword
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mcpkit import ConfigError
from mcpkit.discovery.fields import _TRANSPORTS
from mcpkit.plugin.manager import Plugins
from mcpkit.project.names import project_name
from tests.peers import ROOT


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("notes", "notes"),
        ("  Zoë's Straße_2.0 ", "zoes-strasse-2-0"),
        ("2fa", "server-2fa"),
        ("class", "class-server"),
        ("MCP", "mcp-server"),
        ("json", "json-server"),
        ("mcpkit", "mcpkit-server"),
        ("mcpkit-cursor", "mcpkit-cursor-server"),
        ("{{ x }}", "x"),
    ],
)
def test_awkward_names_are_fixed(typed, name):
    assert project_name(typed, "server") == name


@pytest.mark.parametrize("typed", ["", "..", "笔记", "../up", "a\\b", "x" * 51])
def test_hopeless_names_are_refused(typed):
    with pytest.raises(ConfigError):
        project_name(typed, "server")


@given(
    st.text(max_size=60) | st.sampled_from(keyword.kwlist), st.sampled_from(["server", "plugin"])
)
def test_a_name_is_importable_and_settled(typed, kind):
    try:
        name = project_name(typed, kind)
    except ConfigError:
        return
    module = name.replace("-", "_")
    assert module.isidentifier() and module.isascii()
    assert module not in {*keyword.kwlist, *sys.stdlib_module_names}
    assert project_name(name, kind) == name == canonicalize_name(name, validate=True)


def test_a_plugin_cannot_take_a_name_that_mcpkit_uses():
    hooks = ("mcpkit_providers", "mcpkit_transports")
    offered = [pair for hook in hooks for pair in Plugins().collect(hook)]
    built_in = [one.name for _, one in offered]
    assert {"xcsh", "kilo"} <= {*built_in}
    for name in [*built_in, *_TRANSPORTS, "cursor"]:
        with pytest.raises(ConfigError, match="already uses"):
            project_name(f"mcpkit-{name}", "plugin")


def test_a_project_hides_none_of_mcpkits_direct_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = map(Requirement, project["dependencies"])
    needed = {canonicalize_name(need.name) for need in needs if not need.marker}
    modules = [
        module
        for module, owners in packages_distributions().items()
        if needed & {*map(canonicalize_name, owners)} and module.isidentifier()
    ]
    assert "pydantic" in modules
    for name in [*needed, *(module for module in modules if not module.startswith("_"))]:
        assert project_name(name, "server").endswith("-server")
