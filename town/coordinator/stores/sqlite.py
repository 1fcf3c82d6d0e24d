"""The embedded store. Appends from all scopes share one statement, and so one flush to disk."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiosqlite
import trio

from actors import open_background
from town.coordinator.stores.base import Store, StoreError
from town.coordinator.stores.bridge import Bridge, open_bridge

SCHEMA_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"TOWN")
_APPENDS_AT_ONCE = 256
_ENTRIES_A_READ = 128
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS log (
    scope TEXT NOT NULL, seq INTEGER NOT NULL, entry BLOB NOT NULL, UNIQUE (scope, seq)
);
CREATE TABLE IF NOT EXISTS snapshots (scope TEXT PRIMARY KEY, seq INTEGER NOT NULL, snapshot BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


@dataclass
class _Append:
    row: tuple[str, int, bytes]
    done: trio.Event = field(default_factory=trio.Event)
    outcome: bool | StoreError = False


class SqliteStore(Store):
    def __init__(self, bridge: Bridge, connection: aiosqlite.Connection) -> None:
        super().__init__()
        self._bridge = bridge
        self._connection = connection
        self._appends: list[_Append] = []
        self._work = trio.lowlevel.ParkingLot()

    async def append(self, scope: str, seq: int, entry: bytes) -> bool:
        append = _Append((scope, seq, entry))
        self._appends.append(append)
        self._work.unpark()
        await append.done.wait()
        if isinstance(append.outcome, StoreError):
            raise StoreError(*append.outcome.args)
        return append.outcome

    async def read(self, scope: str, after: int) -> list[bytes]:
        query = "SELECT entry FROM log WHERE scope = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [entry for (entry,) in await self._execute(query, (scope, after, _ENTRIES_A_READ))]

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        rows = await self._execute("SELECT seq, snapshot FROM snapshots WHERE scope = ?", (scope,))
        return rows[0] if rows else None

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        await self._execute(
            "INSERT INTO snapshots VALUES (?, ?, ?) ON CONFLICT (scope) DO UPDATE"
            " SET seq = excluded.seq, snapshot = excluded.snapshot WHERE excluded.seq > seq",
            (scope, seq, snapshot),
        )

    async def write_appends(self) -> None:
        while True:
            while not self._appends:
                await self._work.park()
            group, self._appends = self._appends[:_APPENDS_AT_ONCE], self._appends[_APPENDS_AT_ONCE:]
            await self._write(group)

    async def _write(self, group: list[_Append]) -> None:
        rows = ", ".join(["(?, ?, ?)"] * len(group))
        values = [value for append in group for value in append.row]
        try:
            written = await self._execute(
                f"INSERT OR IGNORE INTO log VALUES {rows} RETURNING scope, seq", values
            )
        except StoreError as error:
            for append in group:
                append.outcome = error
        else:
            unclaimed = set(written)
            for append in group:
                # Of two rows with one number, the first was written.
                append.outcome = (place := append.row[:2]) in unclaimed
                unclaimed.discard(place)
            for scope, seq in written:
                self._announce(scope, seq)
        for append in group:
            append.done.set()

    async def _execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        async def fetch() -> list[Any]:
            return list(await self._connection.execute_fetchall(statement, values))

        try:
            return await self._bridge.run(fetch())
        except sqlite3.Error as error:
            raise StoreError(str(error)) from None


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator[Store]:
    """Open or create the file, for its owner alone. Raises `StoreError`, leaving another's file untouched."""
    async with open_bridge() as bridge:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():  # noqa: ASYNC240 - once, before anything is served
                path.touch(mode=0o600)  # noqa: ASYNC240
            with trio.CancelScope(shield=True):
                connection = await bridge.run(_connect(path))
        except (OSError, sqlite3.Error) as error:
            raise StoreError(str(getattr(error, "strerror", error))) from None
        try:
            store = SqliteStore(bridge, connection)
            async with open_background() as nursery:
                nursery.start_soon(store.write_appends)
                yield store
        finally:
            with trio.CancelScope(shield=True):
                await bridge.run(connection.close())


async def _connect(path: Path) -> aiosqlite.Connection:
    connection = await aiosqlite.connect(path, isolation_level=None)
    try:
        ((application, version, tables),) = await connection.execute_fetchall(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION_ID:
            raise StoreError("this database is not a Town store")
        if version > SCHEMA_VERSION:
            raise StoreError(f"its format, {version}, is newer than this Town reads. Upgrade Town")
        await connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            + ("" if tables else _SCHEMA)
        )
    except BaseException:
        await connection.close()
        raise
    return connection
