"""The folder of a campaign or a search, and its record of trials, which only grows."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
from msgspec import Struct, field

from protocol.records import Status, Verdict
from town.base.errors import InputError
from town.trials import Faults, TrialResult

TRIALS = "trials.jsonl"

_SYNC_EVERY_S = 1.0


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of trials.jsonl."""

    format: Literal[1]
    cell: int = field(default_factory=int)  # Unlike a plain default, it is written when it is 0.
    """Its place in a campaign's plan, from 0."""
    trial: int
    """Its number in that cell, or in a search, from 1."""
    seed: int | None = None
    faults: Faults | None = None
    """What a search tried."""
    settings: dict[str, Any] = {}
    """What a campaign's cell, or a search, changed besides."""
    verdict: Verdict
    stages: dict[str, Status] = {}
    measures: dict[str, int | float | None] = {}
    note: str = ""
    trace_digest: str | None = None
    bundle: str | None = None
    """The name of its bundle, beside this file."""


class Record:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._synced_at = time.monotonic()

    def earlier_rows(self) -> Iterator[Row]:
        """Read before adding. A last line that a crash cut short is dropped. Raises `InputError`."""
        decode, whole_bytes = msgspec.json.Decoder(Row).decode, 0
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            if not line.endswith(b"\n"):
                break
            whole_bytes += len(line)
            try:
                yield decode(line)
            except msgspec.DecodeError as error:
                raise InputError(f"{self._file.name}, line {number}: cannot be read: {error}.") from None
        self._file.truncate(whole_bytes)

    def add(
        self,
        outcome: TrialResult,
        trial: int,
        seed: int | None,
        *,
        cell: int = 0,
        faults: Faults | None = None,
        settings: Mapping[str, Any] = {},
    ) -> Row:
        row = Row(
            format=1,
            cell=cell,
            trial=trial,
            seed=seed,
            faults=faults,
            settings=dict(settings),
            verdict=outcome.verdict,
            stages=outcome.stages,
            measures=outcome.measures,
            note=outcome.note,
            trace_digest=outcome.trace_digest,
            bundle=outcome.bundle,
        )
        self._file.write(msgspec.json.encode(row) + b"\n")
        self._file.flush()
        if time.monotonic() - self._synced_at > _SYNC_EVERY_S:
            self.sync()
        return row

    def sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced_at = time.monotonic()


@contextmanager
def open_record(folder: Path) -> Iterator[Record]:
    """Raises `InputError` if another process has it open."""
    with (folder / TRIALS).open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: this campaign is still running. Stop it first.") from None
        record = Record(file)
        try:
            yield record
        finally:
            record.sync()


def name_folder(out: Path, prefix: str) -> Path:
    return out / f"{prefix}-{secrets.token_hex(6)}"


def make_folder(folder: Path) -> None:
    """Raises `InputError`."""
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        problem = f"nothing can be written here: {error.strerror}"
        raise InputError(f"{folder.parent}: {problem}. Choose another --out.") from None
