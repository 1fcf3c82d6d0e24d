"""An agent's durable memory. A turn and all that it did are written together, or not at all."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from protocol.mailbox import Claim, Send
from protocol.records import Json
from town.base.errors import InputError

JOURNAL_FORMAT = 1

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS turns (key TEXT PRIMARY KEY, outcome BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS unsent (key TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS timers (key TEXT PRIMARY KEY, due_at REAL NOT NULL, name TEXT NOT NULL, data BLOB);
CREATE INDEX IF NOT EXISTS timers_by_time ON timers (due_at);
PRAGMA user_version = {JOURNAL_FORMAT};
COMMIT;
"""


class Timer(Struct, frozen=True):
    key: str
    due_at: float
    name: str
    data: Any


class TurnResult(Struct):
    """What a turn tells the town. A repeat of the turn's message gets the same."""

    status: str = "processed"
    note: Json = {}
    sends: list[Send] = []
    finish: bool = False


class Effects(Struct):
    outcome: TurnResult = msgspec.field(default_factory=TurnResult)
    memory: dict[str, Raw] = {}
    timers: list[Timer] = []


def key_of(claim: Claim) -> str:
    """The key of the turn that a message causes. It is stored, so it cannot change."""
    return f"message:{claim.message_id}"


class Journal:
    """One task uses it at a time, though from any thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def outcome(self, key: str) -> TurnResult | None:
        row = self._db.execute("SELECT outcome FROM turns WHERE key = ?", (key,)).fetchone()
        return row and msgspec.json.decode(row[0], type=TurnResult)

    def recall(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM memory WHERE key = ?", (key,)).fetchone()
        return row and row[0]  # type: ignore[no-any-return]

    def next_timer(self) -> Timer | None:
        row = self._db.execute("SELECT * FROM timers ORDER BY due_at, rowid LIMIT 1").fetchone()
        return row and Timer(row[0], row[1], row[2], msgspec.json.decode(row[3]))

    def unsent(self) -> list[str]:
        """Turns whose messages may not have gone out, and that no redelivery would bring back."""
        return [key for (key,) in self._db.execute("SELECT key FROM unsent ORDER BY rowid")]

    def commit(self, key: str, effects: Effects, *, redelivered_if_lost: bool) -> None:
        encode = msgspec.json.encode
        with self._db as db:
            db.execute("INSERT INTO turns VALUES (?, ?)", (key, encode(effects.outcome)))
            db.execute("DELETE FROM timers WHERE key = ?", (key,))
            if not redelivered_if_lost:
                db.execute("INSERT INTO unsent VALUES (?)", (key,))
            db.executemany(
                "INSERT OR REPLACE INTO memory VALUES (?, ?)",
                [(name, bytes(value)) for name, value in effects.memory.items()],
            )
            db.executemany(
                "INSERT INTO timers VALUES (?, ?, ?, ?)",
                [(timer.key, timer.due_at, timer.name, encode(timer.data)) for timer in effects.timers],
            )

    def mark_sent(self, key: str) -> None:
        with self._db as db:
            db.execute("DELETE FROM unsent WHERE key = ?", (key,))


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Raises `InputError` if the file cannot be a journal."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(path, check_same_thread=False)
        if connection.execute("PRAGMA user_version").fetchone()[0] > JOURNAL_FORMAT:
            raise InputError(f"{path}: the journal is newer than this Town reads. Upgrade Town.")
        connection.executescript(_SCHEMA)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{path}: the journal cannot be opened: {error}. Check STATE_DIR.") from None
    with closing(connection):
        yield Journal(connection)
