"""A store in one SQLite file, for the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mcpkit.errors import ConfigError
from mcpkit.server.stores.base import Store, StoreError

FORMAT = 1
BUSY_SECONDS = 5.0
BUS_POLL_SECONDS = 0.05
# A listener that falls this far behind has lost messages.
MESSAGE_SECONDS = 60.0
SWEEP_SECONDS = 30.0

_APPLICATION_ID = int.from_bytes(b"mcpk")
_SCHEMA = (
    "CREATE TABLE records "
    "(key TEXT PRIMARY KEY, expires REAL NOT NULL, queue TEXT, due REAL, value BLOB NOT NULL)",
    "CREATE INDEX by_expiry ON records (expires)",
    "CREATE INDEX by_due ON records (queue, due, expires) WHERE queue IS NOT NULL",
    "CREATE TABLE messages "
    "(id INTEGER PRIMARY KEY AUTOINCREMENT, sent REAL NOT NULL, channel TEXT, body BLOB)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class SqliteStore(Store):
    """Beyond the contract, `swap` can move a record to another queue."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._swept = 0.0
        try:
            if not path.exists():  # Closing any descriptor would drop this process's locks on it.
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = self._connect()
        except OSError as error:
            raise ConfigError(
                f"Cannot create the store {path}: {error.strerror}. Name a file in a folder that "
                "exists. An absolute path follows four slashes: sqlite:////var/lib/store.db."
            ) from error
        except sqlite3.Error as error:
            raise ConfigError(
                f"Cannot open the store {path}: {error}. If it is damaged, move it away."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    for statement in _SCHEMA:
                        db.execute(statement)
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise ConfigError(f"{self._path} is another program's database. Name a new file.")
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise ConfigError(
                    f"{self._path} has format {found}, and this mcpkit reads up to {FORMAT}. "
                    "Upgrade mcpkit."
                )
            _use_write_ahead_log(db)
            db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=BUSY_SECONDS):
            raise StoreError(f"{self._path} is locked")
        try:
            yield self._db
        except sqlite3.Error as error:
            raise StoreError(f"{self._path}: {error}") from error
        finally:
            self._lock.release()

    @contextmanager
    def _writing(self) -> Iterator[tuple[sqlite3.Connection, float]]:
        with self._reading() as db, db:
            db.execute("BEGIN IMMEDIATE")
            now = time.time()
            if abs(now - self._swept) > SWEEP_SECONDS:
                self._swept = now
                db.execute("DELETE FROM records WHERE expires <= ?", (now,))
                db.execute("DELETE FROM messages WHERE sent < ?", (now - MESSAGE_SECONDS,))
            yield db, now

    def get(self, key: str) -> bytes | None:
        with self._reading() as db:
            query = "SELECT value FROM records WHERE key = ? AND expires > ?"
            rows = db.execute(query, (key, time.time())).fetchall()
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes, ttl: float) -> None:
        with self._writing() as (db, now):
            db.execute("REPLACE INTO records VALUES (?, ?, NULL, NULL, ?)", (key, now + ttl, value))

    def delete(self, key: str) -> None:
        with self._writing() as (db, _):
            db.execute("DELETE FROM records WHERE key = ?", (key,))

    def enqueue(self, queue: str, key: str, value: bytes, ttl: float, limit: int) -> bool:
        with self._writing() as (db, now):
            query = "SELECT count(*) FROM records WHERE queue = ? AND expires > ?"
            if db.execute(query, (queue, now)).fetchone()[0] >= limit:
                return False
            row = (key, now + ttl, queue, now, value)
            db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", row)
            return True

    def swap(
        self,
        key: str,
        old: bytes,
        new: bytes,
        ttl: float,
        queue: str | None = None,
        delay: float | None = None,
    ) -> bool:
        with self._writing() as (db, now):
            place = (None, None) if delay is None else (queue, now + delay)
            changed = db.execute(
                "UPDATE records SET value = ?, expires = ?, queue = ?, due = ? "
                "WHERE key = ? AND value = ? AND expires > ?",
                (new, now + ttl, *place, key, old, now),
            )
            return changed.rowcount == 1

    def claim(self, queues: Sequence[str], count: int, lease: float) -> list[tuple[str, bytes]]:
        with self._writing() as (db, now):
            due = db.execute(
                f"SELECT key FROM records WHERE queue IN ({','.join('?' * len(queues))}) "
                "AND due <= ? AND expires > ? ORDER BY due LIMIT ?",
                (*queues, now, now, count),
            ).fetchall()
            claimed: list[tuple[str, bytes]] = []
            for (key,) in due:
                db.execute("UPDATE records SET due = ? WHERE key = ?", (now + lease, key))
                claimed += db.execute("SELECT key, value FROM records WHERE key = ?", (key,))
            return claimed

    def publish(self, channel: str, message: bytes) -> None:
        with self._writing() as (db, now):
            db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", (now, channel, message))

    def listen(self, channel: str) -> Generator[bytes | None, None, None]:
        with self._reading() as db:
            last = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]
        yield None
        while True:
            with self._reading() as db:
                query = "SELECT id, channel, body FROM messages WHERE id > ? ORDER BY id LIMIT 100"
                rows = db.execute(query, (last,)).fetchall()
            if rows and rows[0][0] != last + 1:
                raise StoreError(f"{self._path}: messages expired before they were read")
            yield from (body for _, sent_on, body in rows if sent_on == channel)
            last = rows[-1][0] if rows else last
            yield None
            if len(rows) < 100:
                time.sleep(BUS_POLL_SECONDS)

    def close(self) -> None:
        with self._lock:
            self._db.close()


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, and workers open a new file at the same moment.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
