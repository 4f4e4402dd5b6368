import json
import os

from tests.discovery.helpers import fake_plugin, mcpkit, servers

GOOD = """
from mcpkit.plugin import Provider, Transport, hookimpl

class Pigeon(Transport):
    name = "pigeon"

class Moody(Provider):
    def load(self, scan):
        raise KeyError("mood")

@hookimpl
def mcpkit_providers():
    return [Provider("loft", 7, ["loft.json"]), Moody("moody", 200)]

@hookimpl
def mcpkit_transports():
    return [Pigeon()]

@hookimpl
def mcpkit_commands():
    import click

    return [click.Command("coo", callback=lambda: print("Coo."))]
"""


def test_plugins_bring_servers_and_their_failures_cost_nothing_else(project, tmp_path, monkeypatch):
    fake_plugin(tmp_path / "site", "good", GOOD)
    fake_plugin(tmp_path / "site", "bad", "import nothing_of_the_kind")
    servers("loft.json", a={"type": "pigeon"})
    assert json.loads(mcpkit("list", "--json").stdout)["servers"] == []
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    plugins = {p["name"]: p for p in json.loads(mcpkit("plugins", "--json").stdout)["plugins"]}
    assert plugins["good"]["providers"][0] == {"name": "loft", "priority": 7}
    assert (plugins["good"]["version"], plugins["good"]["transports"]) == ("1.2", ["pigeon"])
    assert (plugins["good"]["commands"], plugins["mcpkit"]["stores"]) == (["coo"], ["sqlite"])
    assert mcpkit("coo").stdout == "Coo.\n"
    assert 'Plugin "bad" failed' in mcpkit("caw", status=2).stderr
    assert "nothing_of_the_kind" in plugins["bad"]["error"]
    assert "loft (7), moody (200)" in mcpkit("plugins").stdout

    listed = json.loads(mcpkit("list", "--json").stdout)
    assert [(s["provider"], s["transport"]) for s in listed["servers"]] == [("loft", "pigeon")]
    assert [text.split(" failed")[0] for text in listed["warnings"]] == [
        'Plugin "bad"',
        'Provider "moody"',
    ]


def test_what_a_plugin_prints_as_it_loads_stays_out_of_json(project, tmp_path, monkeypatch):
    noisy = GOOD.replace("    return [Provider(", "    print('Hooked')\n    return [Provider(")
    fake_plugin(tmp_path / "site", "noisy", f"print('Imported'){noisy}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    for command in ("list", "plugins"):
        done = mcpkit(command, "--json")
        assert json.loads(done.stdout) and "Imported\nHooked" in done.stderr


def test_every_hook_is_listed_and_so_is_its_failure(project, tmp_path, monkeypatch):
    hook = "from mcpkit.plugin import *\n@hookimpl\ndef mcpkit_{}():\n    return [{}]"
    fake_plugin(tmp_path / "site", "guard", hook.format("policies", "Policy()"))
    kinds = ("rankers", "policies", "extensions", "credential_stores")
    for kind in kinds:
        fake_plugin(tmp_path / "site", f"bad_{kind}", hook.format(kind, "1 / 0"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    plugins = {p["name"]: p for p in json.loads(mcpkit("plugins", "--json").stdout)["plugins"]}
    assert (plugins["guard"]["policies"], plugins["guard"]["error"]) == (["Policy"], None)
    assert all("ZeroDivisionError" in plugins[f"bad_{kind}"]["error"] for kind in kinds)
    assert "policies: Policy" in mcpkit("plugins").stdout


def test_a_misspelt_command_gets_the_nearest_one(project):
    assert "Did you mean 'list'?" in mcpkit("lsit", status=2).stderr
