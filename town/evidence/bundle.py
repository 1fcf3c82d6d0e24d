"""A bundle on disk: five records, and a manifest of their digests."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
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
ATTESTATION = "attestation.json"
RECEIPT = "receipt.json"
VIEWER = "town.html"
BADGE = "badge.svg"
STATE = "state"
"""The folder of what is private to the run, such as agents' output. It is not evidence."""
LINE_BYTES_MAX = 64 << 20

_BATCH_BYTES = 1 << 16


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

    @property
    def is_foreign(self) -> bool:
        """Whether another program wrote it, in the same layout."""
        return "town" not in self.run.releases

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


def is_bundle(path: Path) -> bool:
    """Whether the folder is meant as one. It may be damaged."""
    return any((path / name).exists() for name in (MANIFEST, *RECORDS))


def read_manifest(path: Path) -> Manifest:
    if not is_bundle(path):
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
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=shape)
    except (ValueError, RecursionError) as error:
        raise BadRecord(path.name, f"cannot be read: {error}.") from None


def read_lines(path: Path, shape: type[T]) -> Iterator[T]:
    return chain.from_iterable(read_batches(path, shape))


def read_batches(path: Path, shape: type[T]) -> Iterator[list[T]]:
    """The records of a JSONL file, as many at a time as suit the processor's cache."""
    require_regular(path)
    decode = msgspec.json.Decoder(shape).decode
    lines_before = 0
    with path.open("rb") as file:
        while block := file.read(_BATCH_BYTES):
            rest = file.readline(LINE_BYTES_MAX)
            lines = (block + rest).removesuffix(b"\n").split(b"\n")
            if len(rest) == LINE_BYTES_MAX:
                limit = LINE_BYTES_MAX >> 20
                raise BadRecord(path.name, f"line {lines_before + len(lines)} is over {limit} MiB.")
            records: list[T] = []
            try:
                records.extend(map(decode, lines))
            except (ValueError, RecursionError) as error:
                number = lines_before + len(records) + 1
                raise BadRecord(path.name, f"line {number} cannot be read: {error}.") from None
            lines_before += len(lines)
            yield records


def require_regular(path: Path) -> None:
    if path.is_symlink():
        raise BadRecord(path.name, "is a symbolic link. A bundle holds its own files.")
    if not path.is_file():
        raise BadRecord(path.name, "is not a regular file." if is_present(path) else "is missing.")


def is_present(path: Path) -> bool:
    """A link to nothing is present too, so that it is refused and not passed over."""
    return path.is_symlink() or path.exists()


def encode_record(record: object) -> bytes:
    """The bytes of one of the single-value files."""
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"
