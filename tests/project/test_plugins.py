"""What `plugins install` refuses. test_environments.py installs for real."""

import os
import subprocess
import tomllib
from types import SimpleNamespace

import pytest

from mcpkit import ConfigError, McpkitError, __version__
from mcpkit.plugin.manager import HOOKS
from mcpkit.project import commands, plugins
from mcpkit.project.names import FIRST_PARTY
from tests.client.helpers import gone
from tests.discovery.helpers import fake_plugin
from tests.host.helpers import lines, until
from tests.peers import ROOT
from tests.project.helpers import make_wheel


@pytest.fixture(autouse=True)
def _no_installer(project, monkeypatch):
    monkeypatch.setattr(plugins, "find_installer", lambda: pytest.fail("It ran an installer."))


@pytest.mark.parametrize(
    "target",
    [
        "mcpkit",
        " MCPKit ",
        "mcpkit[all]",
        "mcpkit>=1",
        "mcpkit_acme",
        "Mcpkit.Acme==1",
        "mcpkit-cursor==0.1",
        "mcpkit-cursor; python_version > '3'",
        "redis>=5",
    ],
)
def test_mcpkits_names_never_reach_an_index(target):
    with pytest.raises(ConfigError, match="not looked up on a package index"):
        plugins.install([target])


@pytest.mark.parametrize(
    "target", ["", "--index-url=x", "-r x", "./gone", "gone.whl", "a b", "~no"]
)
def test_nonsense_is_refused(target):
    with pytest.raises(ConfigError, match="is not a plugin's name"):
        plugins.install(["cursor", target])


@pytest.mark.parametrize("target", ["curser", "mcpkit-curser"])
def test_a_slip_does_not_install_a_strangers_package(target):
    with pytest.raises(ConfigError, match="Did you mean 'cursor'"):
        plugins.install([target])


@pytest.mark.parametrize("target", ["redis", "mcpkit_redis", "claude-desktop", "all"])
def test_a_plugin_that_the_source_lacks_is_not_sought_elsewhere(target, project, monkeypatch):
    monkeypatch.setenv("MCPKIT_SOURCE", str(make_wheel(project, "mcpkit")))
    with pytest.raises(ConfigError, match=r"has no .* plugin.*make dist"):
        plugins.install([target])


def test_only_a_folder_is_editable():
    with pytest.raises(ConfigError, match="Only a folder"):
        plugins.install(["acme"], editable=True)


@pytest.mark.parametrize("name", ["mcpkit", "pytest", "--all"])
def test_only_plugins_are_uninstalled(name):
    with pytest.raises(ConfigError, match="is not an installed plugin"):
        plugins.uninstall([name])


def test_first_party_plugins_are_listed_and_need_nothing_of_mcpkits_name():
    files = ROOT.glob("plugins/*/pyproject.toml")
    projects = [tomllib.loads(file.read_text())["project"] for file in files]
    assert {project["name"] for project in projects} <= {f"mcpkit-{n}" for n in FIRST_PARTY}
    # Beside a remote wheel, theirs are found by this version.
    assert {project["version"] for project in projects} == {__version__}
    assert "mcpkit" not in str([project.get("dependencies") for project in projects]).lower()


def test_an_installer_that_hangs_is_stopped_with_what_it_started(monkeypatch, tmp_path):
    pids, communicate = tmp_path / "pid", subprocess.Popen.communicate

    def once_started(process, *args, **options):
        until(lambda: lines(pids))
        return communicate(process, *args, **options)

    monkeypatch.setattr(subprocess.Popen, "communicate", once_started)
    monkeypatch.setattr(commands, "TIMEOUT", 0.1)
    with pytest.raises(McpkitError, match=r"Installing took over 0\.1 s"):
        commands.run(["sh", "-c", f"(sleep 100 & echo $! > {pids}; wait) & wait"], "Installing")
    until(lambda: gone(int(lines(pids)[0])))


def test_a_failure_to_load_is_reported_whatever_the_plugin_is_called_or_does(tmp_path, monkeypatch):
    source = """
import atexit, threading
atexit.register(print, "Bye")
threading.Thread(target=threading.Event().wait).start()
raise KeyError("luck")
"""
    fake_plugin(tmp_path, "acme", source)
    (tmp_path / "acme-1.2.dist-info/METADATA").write_text("Name: Acme.MCP\nVersion: 1.2\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(commands, "TIMEOUT", 90)
    assert plugins._loaded(["acme-mcp"]) == [("Acme.MCP", "1.2", "KeyError: 'luck'")]


def test_a_failure_in_any_hook_is_reported_after_installing(tmp_path, monkeypatch):
    names = [f"bad_{hook}" for hook in HOOKS]
    for name, hook in zip(names, HOOKS, strict=True):
        fake_plugin(tmp_path, name, f"from mcpkit.plugin import *\n@hookimpl\ndef {hook}(): 1 / 0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    errors = {one.name: str(one.error) for one in plugins._loaded(names)}
    assert "bad_mcpkit_policies" in errors
    assert all("ZeroDivisionError" in errors[name] for name in names)


def test_a_plugins_own_name_comes_before_a_tools(tmp_path, monkeypatch):
    fake_plugin(tmp_path, "kilo", "")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "find_installer", lambda: SimpleNamespace(uninstall=list))
    assert plugins.uninstall(["kilo"]) == ["kilo"]
    assert plugins.uninstall(["Qwen"]) == ["mcpkit-gemini"]
