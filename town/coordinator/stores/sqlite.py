"""The embedded store: one file, which any number of processes on its machine may share."""

import asyncio
import json
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiosqlite

from town.coordinator.stores.address import Address
from town.coordinator.stores.base import (
    FORMAT_VERSION,
    READ_IN_SQL,
    Driver,
    Listener,
    Place,
    Row,
    StoreError,
    check_format,
)

_APPLICATION_ID = int.from_bytes(b"TOWN")
# SQLite cannot tell one process of another's commit, but asking whether there was one costs no read.
_POLL_S = 0.05
_BUSY_POLL_S = 0.001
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
_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
PRAGMA wal_autocheckpoint = 250; PRAGMA journal_size_limit = 67108864;
"""


class SqliteDriver(Driver):
    def __init__(self, address: Address) -> None:
        self._path = Path(address.target)
        self._connection = aiosqlite.connect(self._path, isolation_level=None)

    async def open(self, *, create: bool) -> None:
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
        # Entries hold whole batches, and each page costs system calls. An existing file keeps its size.
        await self._fetch("PRAGMA page_size = 16384")
        await self._use_write_ahead_log()
        await self._connection.executescript(_SETTINGS + ("" if tables else _SCHEMA))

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
        await self._connection.close()

    async def hang_up(self) -> None:
        pass

    async def time(self) -> None:
        return None

    async def follow(self, listener: Listener) -> None:
        seen, pause_s = None, _POLL_S
        while True:
            if (version := await self._fetch("PRAGMA data_version")) != seen:
                seen, pause_s = version, _BUSY_POLL_S
                await listener.look_again()
            await asyncio.sleep(pause_s)
            pause_s = min(1.25 * pause_s, _POLL_S)

    async def append(self, rows: list[Row]) -> set[Place]:
        return set(
            await self._fetch(
                f"INSERT INTO log SELECT * FROM ({_values(rows)})"
                " WHERE column2 = 1 + coalesce((SELECT max(seq) FROM log WHERE scope = column1), 0)"
                " RETURNING scope, seq",
                [value for row in rows for value in row],
            )
        )

    async def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> None:
        values = [value for entry in entries for value in (scope, *entry)]
        await self._fetch(f"INSERT INTO log {_values(entries)}", values)

    async def read(self, scope: str, after: int) -> list[tuple[int, bytes]]:
        return await self._fetch(_READ, (scope, after))

    async def heads(self, scopes: list[str] | None) -> dict[str, int]:
        if scopes is None:
            return dict(await self._fetch("SELECT scope, max(seq) FROM log GROUP BY scope"))
        query = "SELECT value, (SELECT max(seq) FROM log WHERE scope = value) FROM json_each(?)"
        return {scope: seq for scope, seq in await self._fetch(query, (json.dumps(scopes),)) if seq}

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        rows = await self._fetch("SELECT seq, snapshot FROM snapshots WHERE scope = ?", (scope,))
        return rows[0] if rows else None

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        statement = (
            "INSERT INTO snapshots SELECT ?1, ?2, ?3"
            " WHERE EXISTS (SELECT 1 FROM log WHERE scope = ?1 AND seq = ?2) ON CONFLICT (scope) DO UPDATE"
            " SET seq = excluded.seq, snapshot = excluded.snapshot WHERE excluded.seq > seq"
        )
        await self._fetch(statement, (scope, seq, snapshot))
        # A cached statement keeps a copy of its last values, so it is run once more, to no effect.
        await self._fetch(statement, (scope, 0, b""))

    async def trim(self, scope: str, before: int) -> None:
        await self._fetch("DELETE FROM log WHERE scope = ? AND seq < ?", (scope, before))

    async def delete(self, scope: str) -> None:
        # In this order, an interruption leaves a whole log, which needs no snapshot.
        await self._fetch("DELETE FROM snapshots WHERE scope = ?", (scope,))
        await self._fetch("DELETE FROM log WHERE scope = ?", (scope,))

    async def _fetch(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        return list(await self._connection.execute_fetchall(statement, values))


def _values(rows: Sequence[object]) -> str:
    return "VALUES " + ", ".join(["(?, ?, ?)"] * len(rows))
