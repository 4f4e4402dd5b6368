import sqlite3
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from mcpkit import ConfigError, Server
from mcpkit.plugin import StoreError
from mcpkit.server.stores import sqlite
from mcpkit.server.stores.access import StoreAccess
from mcpkit.server.stores.builtin import SqliteBackend, private_url

open_store = SqliteBackend().open


@pytest.mark.needs("modes")
def test_the_files_are_private(home):
    with closing(open_store(private_url("a b?%41"))) as store:
        store.put("k", b"v", 9)
        files = list((home / ".mcpkit/stores").iterdir())
        assert len(files) == 3
        assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


@pytest.mark.parametrize(
    ("statement", "problem"),
    [("PRAGMA user_version = 2", "Upgrade mcpkit"), ("PRAGMA application_id = 0", "another pro")],
)
def test_a_file_of_another_format_is_refused_untouched(tmp_path, statement, problem):
    url = f"sqlite:///{tmp_path}/s.db"
    open_store(url).close()
    with closing(sqlite3.connect(tmp_path / "s.db")) as db:
        db.execute(statement)
    before = (tmp_path / "s.db").read_bytes()
    with pytest.raises(ConfigError, match=problem):
        open_store(url)
    assert (tmp_path / "s.db").read_bytes() == before


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("sqlite:///damaged.db", "move it away"),
        ("sqlite:///absent/s.db", "folder that exists"),
        ("sqlite:///~no-such-user/s.db", "folder that exists"),
        ("sqlite://me:hunter2@host/s.db", "names a file"),
        ("sqlite:///:memory:", "names a file"),
        ("me:hunter2@host", "must be a URL"),
        ("postgres://me:hunter2@host", "No plugin provides the store 'postgres'"),
    ],
)
async def test_a_store_that_cannot_work_stops_the_start(project, caplog, url, problem):
    (project / "damaged.db").write_text("not a database" * 100)
    with pytest.raises(ConfigError, match=problem) as caught:
        async with Server("s", store=url).endpoint.running():
            pass
    assert "hunter2" not in str(caught.value) + caplog.text


def test_processes_can_create_and_share_one_file_at_once(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    script = f"""
from mcpkit.server.stores.builtin import SqliteBackend
import os
store = SqliteBackend().open({url!r})
for number in range(50):
    assert store.enqueue("q", f"{{os.getpid()}}-{{number}}", b"v", 999, 999)
"""
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [child.wait(90) for child in children] == [0] * 4
    with closing(open_store(url)) as store:
        assert len(store.claim(["q"], 999, 9)) == 200


def test_old_rows_are_swept_and_a_listener_that_missed_some_is_told(tmp_path, monkeypatch):
    with closing(open_store(f"sqlite:///{tmp_path}/s.db")) as store:
        listener = store.listen("c")
        next(listener)
        store.put("k", b"v", -1)
        store.publish("c", b"missed")
        monkeypatch.setattr(sqlite, "SWEEP_SECONDS", -1)
        monkeypatch.setattr(sqlite, "MESSAGE_SECONDS", -1)
        store.publish("c", b"next")
        with pytest.raises(StoreError, match="expired before"):
            next(listener)
    with closing(sqlite3.connect(tmp_path / "s.db")) as db:
        assert db.execute("SELECT count(*) FROM records").fetchone() == (0,)


@pytest.mark.anyio
async def test_a_locked_file_does_not_block_the_loop(tmp_path):
    store = StoreAccess(f"sqlite:///{tmp_path}/s.db", "s")
    await store.open()
    with closing(sqlite3.connect(tmp_path / "s.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        async with anyio.create_task_group() as group:
            group.start_soon(store.put, "k", b"v", 99)
            await anyio.sleep(0.1)
            db.rollback()  # Only a free loop gets here before the write gives up.
    assert await store.get("k") == b"v"
    await store.close()
