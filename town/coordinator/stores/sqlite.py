"""The embedded store: one file, which any number of processes on its machine may share.

Writes, and reads of a log, go straight to `sqlite3` on the blocking thread, since a call waits for each.
The rest goes through aiosqlite, and so never holds them up.
"""

import asyncio
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite

from town.coordinator.stores.address import Address
from town.coordinator.stores.base import (
    FORMAT_VERSION,
    PROBE,
    READ_IN_SQL,
    Driver,
    Listener,
    Place,
    Row,
    StoreError,
    Work,
    check_format,
)

VERSION_MIN = (3, 25)
"""For window functions."""

_APPLICATION_ID = int.from_bytes(b"TOWN")
# SQLite cannot tell one process of another's commit, but asking whether there was one costs no read.
_POLL_S = 0.05
_BUSY_POLL_S = 0.001
# Entries hold whole batches, and each page costs system calls. An existing file keeps its size.
_PAGE_BYTES = 16384
_CHECKPOINT_AFTER_BYTES = 4 << 20
_WAL_BYTES_KEPT = 64 << 20
# Older versions take 999 values in a statement.
_VALUES_MAX = 900
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS log (
    scope TEXT NOT NULL, seq INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (scope, seq)
);
CREATE TABLE IF NOT EXISTS snapshots (scope TEXT PRIMARY KEY, seq INTEGER NOT NULL, snapshot BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_READ = READ_IN_SQL.replace("$", "?")
_SETTINGS = f"""
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;
PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_WAL_BYTES_KEPT};
"""


class SqliteDriver(Driver):
    _direct: sqlite3.Connection

    def __init__(self, address: Address) -> None:
        self._path = Path(address.target)
        self._connection = aiosqlite.connect(self._path, isolation_level=None)
        self._wal_bytes = 0
        """About how much this process has written since its last checkpoint."""
        self._wrote = False

    async def open(self, *, create: bool) -> None:
        if sqlite3.sqlite_version_info < VERSION_MIN:
            needed = ".".join(map(str, VERSION_MIN))
            raise StoreError(f"this Python has SQLite {sqlite3.sqlite_version}, and Town needs {needed}")
        if not self._path.exists():
            check_format(None, occupied=False, create=create)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
        if not (self._path.is_file() and os.access(self._path, os.R_OK)):
            # After a failed connect, aiosqlite's thread may outlive the loop and print a traceback.
            raise StoreError("it is not a file that can be read")
        await self._connection
        ((application, version, tables),) = await self._fetch(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        check_format(version if application == _APPLICATION_ID else None, occupied=tables > 0, create=create)
        await self._fetch(f"PRAGMA page_size = {_PAGE_BYTES}")
        await self._use_write_ahead_log()
        outdated = create and (version < FORMAT_VERSION or not tables)
        await self._connection.executescript(_SETTINGS + (_SCHEMA if outdated else ""))
        self._direct = self._connect()

    async def _use_write_ahead_log(self) -> None:
        # When two processes switch a new file at once, SQLite refuses one of them without waiting.
        while True:
            try:
                await self._fetch("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            await asyncio.sleep(_POLL_S)

    async def close(self) -> None:
        if hasattr(self, "_direct"):
            self._direct.close()
        await self._connection.close()

    async def hang_up(self) -> None:
        pass

    async def is_replica(self) -> bool:
        return False

    async def time(self) -> None:
        return None

    async def follow(self, listener: Listener) -> None:
        seen, pause_s = None, _POLL_S
        while True:
            if (version := await self._fetch("PRAGMA data_version")) != seen:
                # Only a change that this process cannot have made is a reason to look more often.
                seen, pause_s = version, pause_s if self._wrote else _BUSY_POLL_S
                self._wrote = False
                await listener.look_again()
            await asyncio.sleep(pause_s)
            pause_s = min(1.25 * pause_s, _POLL_S)

    def append(self, rows: list[Row]) -> Work[set[Place]]:
        return partial(self._append, rows)

    def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> Work[None]:
        values = [value for entry in entries for value in (scope, *entry)]
        return self._writing((f"INSERT INTO log {_values(entries)}", values))

    def read(self, scope: str, after: int, count: int) -> Work[list[tuple[int, bytes]]]:
        return partial(self._read, scope, after, count)

    async def heads(self, scopes: list[str] | None) -> dict[str, int]:
        if scopes is None:
            return dict(await self._fetch("SELECT scope, max(seq) FROM log GROUP BY scope"))
        heads: dict[str, int] = {}
        for start in range(0, len(scopes), _VALUES_MAX):
            some = scopes[start : start + _VALUES_MAX]
            names = ", ".join(["(?)"] * len(some))
            query = f"SELECT column1, (SELECT max(seq) FROM log WHERE scope = column1) FROM (VALUES {names})"
            heads |= {scope: seq for scope, seq in await self._fetch(query, some) if seq}
        return heads

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        rows = await self._fetch("SELECT seq, snapshot FROM snapshots WHERE scope = ?", (scope,))
        return rows[0] if rows else None

    def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> Work[None]:
        statement = (
            "INSERT INTO snapshots SELECT ?1, ?2, ?3"
            " WHERE EXISTS (SELECT 1 FROM log WHERE scope = ?1 AND seq = ?2) ON CONFLICT (scope) DO UPDATE"
            " SET seq = excluded.seq, snapshot = excluded.snapshot WHERE excluded.seq >= seq"
        )
        # A cached statement keeps a copy of its last values, so it is run once more, to no effect.
        return self._writing((statement, (scope, seq, snapshot)), (statement, (scope, 0, b"")))

    def trim(self, scope: str, before: int) -> Work[None]:
        return self._writing(("DELETE FROM log WHERE scope = ? AND seq < ?", (scope, before)))

    def delete(self, scope: str) -> Work[None]:
        # In this order, an interruption leaves a whole log, which needs no snapshot.
        return self._writing(
            *((f"DELETE FROM {table} WHERE scope = ?", (scope,)) for table in ("snapshots", "log"))
        )

    def probe(self, size: int) -> Work[None]:
        return self._writing(("REPLACE INTO snapshots VALUES (?, 0, zeroblob(?))", (PROBE, size)))

    def scrub(self) -> Work[None]:
        return self._scrub

    # These run on the blocking thread.

    def _append(self, rows: list[Row]) -> set[Place]:
        """The statement adds all of the rows or none, so that it need not say which."""
        added = self._write(
            f"WITH new AS ({_values(rows)}) INSERT INTO log SELECT * FROM new WHERE NOT EXISTS (SELECT 1 FROM"
            " new WHERE column2 != 1 + coalesce((SELECT max(seq) FROM log WHERE scope = column1), 0))",
            [value for row in rows for value in row],
        )
        if added or len(rows) == 1:
            return {(scope, seq) for scope, seq, _ in rows if added}
        return self._append(rows[: len(rows) // 2]) | self._append(rows[len(rows) // 2 :])

    def _read(self, scope: str, after: int, count: int) -> list[tuple[int, bytes]]:
        # Most reads only make sure that nobody else has written.
        if self._direct.execute(
            "SELECT 1 FROM log WHERE scope = ? AND seq > ? LIMIT 1", (scope, after)
        ).fetchall():
            return self._direct.execute(_READ, (scope, after, count)).fetchall()
        return []

    def _write(self, statement: str, values: Sequence[object] = ()) -> bool:
        """Whether it changed any row."""
        if self._wal_bytes > _CHECKPOINT_AFTER_BYTES:
            # A disk too full for the checkpoint may have room for the write.
            with suppress(sqlite3.OperationalError):
                self._checkpoint()
        before, self._wrote = self._direct.total_changes, True
        self._direct.execute(statement, values)
        self._wal_bytes += 2 * _PAGE_BYTES + sum(len(value) for value in values if type(value) is bytes)
        return self._direct.total_changes > before

    def _writing(self, *statements: tuple[str, Sequence[object]]) -> Work[None]:
        def write() -> None:
            for statement in statements:
                self._write(*statement)

        return write

    def _checkpoint(self) -> None:
        """Move the write-ahead log into the file, with the write lock held.

        Before 3.51.3, SQLite can lose commits if another connection starts that log afresh during a
        checkpoint. Its automatic checkpoints hold no lock against that, so they are off.
        """
        self._wal_bytes = 0
        self._direct.execute("BEGIN IMMEDIATE")
        try:
            with closing(self._connect()) as other:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            self._direct.execute("ROLLBACK")

    def _scrub(self) -> None:
        """Deleted rows are zeroed in the file. The first write after a checkpoint cuts off the old log."""
        self._checkpoint()
        self._direct.execute("PRAGMA journal_size_limit = 0")
        try:
            self._write("REPLACE INTO snapshots VALUES (?, 0, x'')", (PROBE,))
        finally:
            self._direct.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES_KEPT}")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.executescript(_SETTINGS)
        return connection

    async def _fetch(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        return list(await self._connection.execute_fetchall(statement, values))


def _values(rows: Sequence[object]) -> str:
    return "VALUES " + ", ".join(["(?, ?, ?)"] * len(rows))
