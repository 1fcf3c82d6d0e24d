"""Every probe, in SQLite. Several processes may write to one history while others read it."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from protocol.canonical import digest
from town.base.errors import InputError, TownError
from town.base.urls import withhold_credentials
from town.catalog.checks import EvidenceRecord
from town.catalog.secret_scan import Redactor

FORMAT = 1

_APPLICATION_ID = int.from_bytes(b"Puls")
_BUSY_TIMEOUT_S = 30
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS endpoints (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, url TEXT NOT NULL, url_digest TEXT NOT NULL,
    UNIQUE (name, url_digest)
);
CREATE TABLE IF NOT EXISTS probes (
    id INTEGER PRIMARY KEY, endpoint INTEGER NOT NULL REFERENCES endpoints, at REAL NOT NULL,
    latency_ms REAL NOT NULL, late_ms REAL NOT NULL, status INTEGER, failure TEXT
);
CREATE INDEX IF NOT EXISTS probes_by_endpoint ON probes (endpoint, at);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_COLUMNS = "endpoint, at, latency_ms, late_ms, status, failure"


class Endpoint(NamedTuple):
    """A name at one exact URL. The URL is kept with its credentials withheld."""

    id: int
    name: str
    url: str


class Probe(NamedTuple):
    endpoint: int
    at: float
    latency_ms: float
    late_ms: float
    """How long after its place in the schedule it began."""
    status: int | None
    failure: str | None
    """What Town saw in place of a whole 2xx answer. None means that the target was up."""


class History:
    """Get one from `open_history`. Use it from one thread at a time."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def register(self, targets: dict[str, str]) -> list[Endpoint]:
        redact = Redactor()
        rows = [
            (name, redact(withhold_credentials(url)), digest(url.encode())) for name, url in targets.items()
        ]
        insert = """INSERT INTO endpoints (name, url, url_digest) VALUES (?, ?, ?)
                    ON CONFLICT (name, url_digest) DO UPDATE SET url = excluded.url"""
        select = "SELECT id, name, url FROM endpoints WHERE name = ? AND url = ? AND url_digest = ?"
        with self._database:
            self._database.executemany(insert, rows)
            return [Endpoint(*self._database.execute(select, row).fetchone()) for row in rows]

    def append(self, probes: Sequence[Probe]) -> None:
        with self._database:
            self._database.executemany(f"INSERT INTO probes ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", probes)

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint(*row) for row in self._database.execute("SELECT id, name, url FROM endpoints")]

    def probes(self, endpoint: Endpoint) -> list[Probe]:
        query = f"SELECT {_COLUMNS} FROM probes WHERE endpoint = ? ORDER BY at"
        return list(map(Probe._make, self._database.execute(query, [endpoint.id])))

    def records(self) -> Iterator[EvidenceRecord]:
        """Each probe as evidence, in the order that they ended."""
        query = """SELECT probes.id, name, url, endpoint, at, latency_ms, status, failure
                   FROM probes JOIN endpoints ON endpoints.id = endpoint ORDER BY probes.id"""
        for number, name, url, endpoint, at, latency_ms, status, failure in self._database.execute(query):
            yield EvidenceRecord(
                "operational-history",
                "failed" if failure else "passed",
                [f"probe-{number}"],
                f"Town saw {failure or f'HTTP {status}'}.",
                observer="town-pulse",
                subject=name,
                at=at,
                detail={"url": url, "endpoint": endpoint, "http_status": status, "latency_ms": latency_ms},
            )


@contextmanager
def open_history(path: Path, *, create: bool = False) -> Iterator[History]:
    """Raises `InputError` for a file that is not a history, and `TownError` if the database fails later."""
    if not path.exists():
        if not create:
            raise InputError(
                f"{path}: there is no history here. Make one with --target NAME=URL, or check --db."
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # It holds digests of URLs, and a URL may hold a password that could be guessed.
            path.touch(mode=0o600)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, check_same_thread=False)) as database:
            _prepare(database, path, create)
            yield History(database)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN):
            raise InputError(f"{path}: cannot be used as a history: {error}. Check --db.") from None
        raise TownError(f"{path}: the history failed: {error}.") from None


def _prepare(database: sqlite3.Connection, path: Path, create: bool) -> None:
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = database.execute(query).fetchone()
    if create and not tables:
        database.executescript(_SCHEMA)
    elif application != _APPLICATION_ID:
        raise InputError(f"{path}: this database is not a Pulse history. Check --db.")
    elif version > FORMAT:
        raise InputError(f"{path} was written by a newer Town. Upgrade to read it.")
    if create:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
