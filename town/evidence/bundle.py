"""A bundle on disk: five records, and a manifest of their digests."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from protocol.records import BUNDLE_FORMAT, Event, Intent, Json, Manifest, Result, RunRecord
from town.base.errors import CheckFailed, InputError

T = TypeVar("T")

PROFILE = "profile.json"
RUN = "run.json"
INTENTS = "intents.jsonl"
EVENTS = "events.jsonl"
RESULT = "result.json"
RECORDS = (PROFILE, RUN, INTENTS, EVENTS, RESULT)
MANIFEST = "manifest.json"
REPORT = "report.md"
STATE = "state"
"""The folder of what is private to the run, such as agents' output. It is not evidence."""


class BadRecord(CheckFailed):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name}: {problem}")


@dataclass(frozen=True)
class Bundle:
    """The small records, read but not verified. The long ones are streamed."""

    path: Path
    manifest: Manifest
    profile: Json
    run: RunRecord
    result: Result

    def events(self) -> Iterator[Event]:
        return read_lines(self.path / EVENTS, Event)

    def intents(self) -> Iterator[Intent]:
        return read_lines(self.path / INTENTS, Intent)


def open_bundle(path: Path) -> Bundle:
    """Raises `InputError` if `path` is no bundle, and `BadRecord` if a record cannot be read."""
    return Bundle(
        path,
        read_manifest(path),
        read_record(path / PROFILE, Json),
        read_record(path / RUN, RunRecord),
        read_record(path / RESULT, Result),
    )


def read_manifest(path: Path) -> Manifest:
    if not any((path / name).exists() for name in (MANIFEST, *RECORDS)):
        raise InputError(
            f"{path}: this is not a bundle. Give the folder of one run, such as runs/run-1a2b3c."
        )
    manifest = read_record(path / MANIFEST, Manifest)
    if (manifest.format or 0) > BUNDLE_FORMAT:
        raise BadRecord(MANIFEST, f"format {manifest.format} is newer than this Town reads. Upgrade Town.")
    return manifest


def read_record(path: Path, shape: type[T]) -> T:
    require_regular(path)
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (ValueError, RecursionError) as error:
        raise BadRecord(path.name, f"cannot be read: {error}.") from None


def read_lines(path: Path, shape: type[T]) -> Iterator[T]:
    require_regular(path)
    decode = msgspec.json.Decoder(shape).decode
    with path.open("rb", buffering=1 << 20) as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = decode(line)
            except (ValueError, RecursionError) as error:
                raise BadRecord(path.name, f"line {number} cannot be read: {error}.") from None
            yield record


def require_regular(path: Path) -> None:
    if path.is_symlink() or not path.is_file():
        raise BadRecord(
            path.name, "is not a regular file." if path.is_symlink() or path.exists() else "is missing."
        )


def spell_record(record: object) -> bytes:
    """The bytes of one of the single-value files."""
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"
