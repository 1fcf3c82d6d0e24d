"""The logs in one PostgreSQL schema, with wake-ups by NOTIFY."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

import asyncpg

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
    check_format,
    may_lose_writes,
)

_CONNECTIONS_MAX = 8
_READ_ONLY = "SHOW transaction_read_only"
_SCHEMA = f"""
CREATE TABLE log (scope text COLLATE "C", seq bigint, entry bytea NOT NULL, PRIMARY KEY (scope, seq));
CREATE TABLE snapshots (scope text COLLATE "C" PRIMARY KEY, seq bigint NOT NULL, snapshot bytea NOT NULL);
ALTER TABLE log ALTER entry SET STORAGE EXTERNAL;
ALTER TABLE snapshots ALTER snapshot SET STORAGE EXTERNAL;
CREATE TABLE town_format AS SELECT {FORMAT_VERSION} AS version;
"""
_APPEND = """
WITH written AS (
    INSERT INTO log SELECT * FROM unnest($1::text[], $2::bigint[], $3::bytea[]) AS new (scope, seq, entry)
    WHERE new.seq = 1 + coalesce((SELECT max(seq) FROM log WHERE scope = new.scope), 0)
    ON CONFLICT DO NOTHING RETURNING scope, seq
)
SELECT scope, seq, pg_notify($4, seq || ' ' || scope) FROM written
"""


class PostgresDriver(Driver):
    def __init__(self, address: Address) -> None:
        self._address = address
        self._settings = {
            "application_name": "town",
            "search_path": f'"{address.namespace}"',
            "default_transaction_isolation": "read committed",
            # Every statement has an index to use, but a plan made while the log was empty would not use it.
            "enable_seqscan": "off",
            "jit": "off",
        }
        self._targets = deque(address.target_of_each_host())
        self._needs_primary = False
        self._room = asyncio.Semaphore(_CONNECTIONS_MAX)
        self._idle: list[asyncpg.Connection[Any]] = []
        self._busy: set[asyncpg.Connection[Any]] = set()

    async def open(self, *, create: bool) -> None:
        # A backup may be taken from a standby, if that is the only host named.
        self._needs_primary = create or len(self._targets) > 1
        connection = await self._connect()
        try:
            if not self._address.allow_data_loss and await connection.fetchval("SHOW fsync") != "on":
                raise may_lose_writes("PostgreSQL has fsync off")
            if await connection.fetchval("SHOW synchronous_commit") == "off":
                self._settings["synchronous_commit"] = "on"
            async with connection.transaction():
                await self._check_or_create(connection, create)
        finally:
            connection.terminate()

    async def _check_or_create(self, connection: "asyncpg.Connection[Any]", create: bool) -> None:
        namespace = self._address.namespace
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"town {namespace}")
        listed = await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", namespace)
        ours = ("town_format",) in map(tuple, listed)
        version = await connection.fetchval("SELECT version FROM town_format") if ours else None
        check_format(version, occupied=bool(listed), create=create)
        if version is None:
            # A role that was given the schema may have no right to create one.
            if not await connection.fetch("SELECT FROM pg_namespace WHERE nspname = $1", namespace):
                await connection.execute(f'CREATE SCHEMA "{namespace}"')
            await connection.execute(_SCHEMA)
        elif create and version < FORMAT_VERSION:
            await connection.execute("UPDATE town_format SET version = $1", FORMAT_VERSION)

    async def close(self) -> None:
        await self.hang_up()

    async def hang_up(self) -> None:
        for connection in (*self._idle, *self._busy):
            connection.terminate()

    async def is_replica(self) -> bool:
        return await self._fetch(_READ_ONLY) == [("on",)]

    async def time(self) -> float:
        ((now,),) = await self._fetch("SELECT extract(epoch FROM clock_timestamp())::float8")
        return float(now)

    async def follow(self, listener: Listener) -> None:
        def hear(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            seq, _, scope = str(payload).partition(" ")
            if seq.isdecimal():
                listener.heard(scope, int(seq))

        connection, lost = await self._connect(), asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(self._address.namespace, hear)
            await listener.look_again()
            await lost.wait()
            raise ConnectionResetError
        finally:
            connection.terminate()

    async def append(self, rows: list[Row]) -> set[Place]:
        written = await self._fetch(_APPEND, *zip(*rows, strict=True), self._address.namespace)
        return {(scope, seq) for scope, seq, _ in written}

    async def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> None:
        statement = "INSERT INTO log SELECT $1, * FROM unnest($2::bigint[], $3::bytea[])"
        await self._fetch(statement, scope, *zip(*entries, strict=True))

    async def read(self, scope: str, after: int, count: int) -> list[tuple[int, bytes]]:
        return await self._fetch(READ_IN_SQL, scope, after, count)

    async def heads(self, scopes: list[str] | None) -> dict[str, int]:
        if scopes is None:
            return dict(await self._fetch("SELECT scope, max(seq) FROM log GROUP BY scope"))
        query = "SELECT name, (SELECT max(seq) FROM log WHERE scope = name) FROM unnest($1::text[]) AS name"
        return {scope: seq for scope, seq in await self._fetch(query, scopes) if seq}

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        rows = await self._fetch("SELECT seq, snapshot FROM snapshots WHERE scope = $1", scope)
        return rows[0] if rows else None

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        await self._fetch(
            "INSERT INTO snapshots SELECT scope, seq, $3 FROM log WHERE scope = $1 AND seq = $2"
            " ON CONFLICT (scope) DO UPDATE"
            " SET seq = excluded.seq, snapshot = excluded.snapshot WHERE excluded.seq >= snapshots.seq",
            *(scope, seq, snapshot),
        )

    async def trim(self, scope: str, before: int) -> None:
        await self._fetch("DELETE FROM log WHERE scope = $1 AND seq < $2", scope, before)

    async def delete(self, scope: str) -> None:
        statement = "WITH _ AS (DELETE FROM snapshots WHERE scope = $1) DELETE FROM log WHERE scope = $1"
        await self._fetch(statement, scope)

    async def probe(self, size: int) -> None:
        await self._fetch(
            "INSERT INTO snapshots VALUES ($1, 0, $2) ON CONFLICT (scope) DO UPDATE SET snapshot = $2",
            *(PROBE, bytes(size)),
        )

    async def _connect(self) -> "asyncpg.Connection[Any]":
        """The last good host is tried first. asyncpg would spend all of its time on one that hangs."""
        *others, last = self._targets
        for target in others:
            with suppress(Exception):
                return await self._connect_to(target)
        return await self._connect_to(last)

    async def _connect_to(self, target: str) -> "asyncpg.Connection[Any]":
        address = self._address
        async with asyncio.timeout(address.timeout_s / len(self._targets)):
            connection = await asyncpg.connect(
                target, password=address.password, server_settings=self._settings
            )
            try:
                if self._needs_primary and await connection.fetchval(_READ_ONLY) == "on":
                    raise StoreError("it is read-only, as a standby is")
            except BaseException:
                connection.terminate()
                raise
        self._targets.rotate(-self._targets.index(target))
        return connection

    async def _fetch(self, statement: str, *values: object) -> list[Any]:
        """asyncpg's own pool waits for a hung server to confirm each cancellation, so it is not used."""
        async with self._room:
            self._idle = [connection for connection in self._idle if not connection.is_closed()]
            connection = self._idle.pop() if self._idle else await self._connect()
            self._busy.add(connection)
            try:
                records = await connection.fetch(statement, *values)
            except BaseException:
                connection.terminate()
                raise
            finally:
                self._busy.discard(connection)
            self._idle.append(connection)
        return list(map(tuple, records))
