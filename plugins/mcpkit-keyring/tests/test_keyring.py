import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import keyring
import pytest
from click.testing import CliRunner
from keyring.backend import KeyringBackend
from keyring.backends import fail, null
from mcpkit_keyring import Keyring, _items

from mcpkit import ConfigError
from mcpkit.cli.app import app
from tests.server.stores.services import program

RECORDS = {
    "https://mcp.invalid/key-in-path/mcp": {
        "access_token": "hunter2" * 500,
        "issuer": "https://id.invalid",
        "refresh_token": "again",
        "expires_at": 1798203600.5,
        "from_a_later_release": {"é": [1]},
    },
    "pasted": {"access_token": "hunter2"},
}


class Small(KeyringBackend):
    """As small as the Credential Manager."""

    priority = 1

    def __init__(self):
        self.items = {}

    def get_password(self, service, username):
        return self.items.get(service)

    def set_password(self, service, username, password):
        if len(password.encode("utf-16-le")) > 2560:
            raise OSError(password)
        self.items[service] = password

    def delete_password(self, service, username):
        del self.items[service]


@pytest.fixture
def small(monkeypatch):
    backend = Small()
    monkeypatch.setattr(keyring, "get_keyring", lambda: backend)
    monkeypatch.setattr(_items, "ITEM_SIZE", 1200)
    return backend


@pytest.fixture
def file(home):
    (path := home / ".mcpkit/credentials.json").parent.mkdir()
    path.write_text(json.dumps({"version": 1, "credentials": RECORDS}))
    return path


def move_to(name):
    command = ["credentials", "--move-to", name]
    return CliRunner().invoke(app, command, catch_exceptions=False).output


def test_logins_move_over_whole_and_back_leaving_nothing_behind(small, file):
    assert "Moved 2" in move_to("keyring")
    assert json.loads(file.read_text()) == {"version": 1, "credentials": {}, "store": "keyring"}
    assert not any("key-in-path" in name for name in small.items)
    assert not Keyring(file.parent / "another-home").ids()
    assert "Moved 0" in move_to("keyring")
    assert "Moved 2" in move_to("file")
    assert json.loads(file.read_text())["credentials"] == RECORDS
    assert not small.items


def test_a_record_is_replaced_in_one_step(small, tmp_path, monkeypatch):
    backend, old, new = Keyring(tmp_path), {"a": "1" * 3000}, {"a": "2" * 3000}
    backend.put("id", old)
    before, seen, write = len(small.items), [], small.set_password

    def watched(*arguments):
        write(*arguments)
        seen.append(backend.get("id"))

    monkeypatch.setattr(small, "set_password", watched)
    backend.put("id", new)
    assert seen == [old, old, old, new]
    assert len(small.items) == before


def test_the_first_format_still_opens(small, monkeypatch):
    sample = Path(__file__).with_name("format1.json")
    small.items.update(json.loads(sample.read_text()))
    monkeypatch.setattr(os.path, "realpath", lambda path: path.as_posix())
    backend = Keyring(Path("/state"))
    assert {id: backend.get(id) for id in backend.ids()} == {
        "short": {"access_token": "t"},
        "long": {"access_token": "t" * 60},
    }


@pytest.mark.parametrize("trouble", ["none", "null", "full", "forgetful"])
def test_a_move_that_fails_loses_nothing_and_shows_no_secret(small, file, monkeypatch, trouble):
    if trouble in ("none", "null"):
        monkeypatch.setattr(keyring, "get_keyring", (fail if trouble == "none" else null).Keyring)
    elif trouble == "full":
        monkeypatch.setattr(_items, "ITEM_SIZE", 5000)
    else:
        monkeypatch.setattr(small, "set_password", lambda *_: None)
    with pytest.raises(ConfigError, match="keyring") as caught:
        move_to("keyring")
    assert "hunter2" not in str(caught.value)
    assert json.loads(file.read_text()) == {"version": 1, "credentials": RECORDS}


def test_a_locked_keyring_costs_one_wait_and_serves_once_unlocked(small, tmp_path, monkeypatch):
    unlocked, backend = threading.Event(), Keyring(tmp_path)
    monkeypatch.setattr(_items, "TIMEOUT", 0.05)
    monkeypatch.setattr(small, "get_password", lambda *_: unlocked.wait(60) and None)
    before = set(threading.enumerate())
    for complaint in ("within 0.05 s", "not answered yet"):
        with pytest.raises(ConfigError, match=complaint):
            backend.get("id")
    (waiting,) = set(threading.enumerate()) - before
    unlocked.set()
    waiting.join()
    monkeypatch.setattr(_items, "TIMEOUT", 60)
    assert backend.get("id") is None


@pytest.mark.skipif(sys.platform != "linux", reason="Windows and macOS lack GNOME Keyring")
def test_with_gnome_keyring_on_a_bus_of_its_own(file, tmp_path):
    program("gnome-keyring-daemon", "gnome-keyring")
    program("dbus-run-session", "dbus")
    script = """
        printf password | gnome-keyring-daemon --foreground --unlock --components=secrets &
        trap "kill $!" EXIT
        until dbus-send --print-reply --dest=org.freedesktop.DBus / \
            org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets | grep -q true
        do kill -0 $! || exit; sleep 0.05; done
        "$0" -m mcpkit credentials --move-to keyring && ! grep -rq hunter2 "$HOME" &&
        "$0" -m mcpkit credentials --move-to file
    """
    environment = {name: os.environ[name] for name in ("HOME", "PATH")}
    done = subprocess.run(
        ["dbus-run-session", "--", "sh", "-c", script, sys.executable],
        env=environment | {"XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.stdout.count("Moved 2") == 2, done.stderr
    assert json.loads(file.read_text())["credentials"] == RECORDS


@pytest.mark.parametrize(
    ("size", "damage"), [(1, '{"hunter2'), (1, '["hunter2"]'), (300, '"hunter2')]
)
def test_a_damaged_item_is_named_with_the_way_to_remove_it(small, home, size, damage):
    items = _items.Items(home)
    items.write("login", "hunter2" * size)
    *pieces, head = small.items
    small.items[(pieces or [head])[-1]] = damage
    with pytest.raises(ConfigError, match=f"damaged.*keyring del {head} mcpkit") as caught:
        items.read("login")
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None
    del small.items[head]
    assert items.read("login") is None
