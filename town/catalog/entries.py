"""A catalog on disk: one pinned folder an entry. It appears whole or not at all, and is never replaced."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from protocol.canonical import digest
from protocol.records import Verdict
from town.base.errors import CheckFailed, InputError
from town.base.files import GITIGNORE, IGNORE_ALL
from town.base.text import unknown
from town.catalog.checks import EvidenceRecord, some
from town.evidence.bundle import encode_record
from town.evidence.staging import Staging, moved_into_place
from town.evidence.verdicts import verdict_of

ENTRY_FILE = "entry.json"
ENTRY_FORMAT = 1


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    format: int = ENTRY_FORMAT
    name: str
    fingerprint: str
    checks: list[EvidenceRecord]
    digests: dict[str, str]
    """Of each pinned file, by its path in the entry's folder."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)


E = TypeVar("E", bound=Entry)


class Pinned(msgspec.Struct, Generic[E], frozen=True):
    entry: E
    folder: Path
    created: bool
    """False if the catalog already held it."""


def digests_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: digest(data) for path, data in files.items()}


class Entries(Generic[E]):
    def __init__(self, folder: Path, shape: type[E], noun: str) -> None:
        self.folder = folder
        self._shape = shape
        self._noun = noun

    def entries(self) -> list[E]:
        """Raises `InputError` for an entry that cannot be read."""
        return [self.read(name) for name in self.names()]

    def find(self, name: str) -> Pinned[E]:
        """Raises `InputError`, or `CheckFailed` if its files are no longer the pinned ones."""
        if (name := name.lower().rstrip("/")) not in (names := self.names()):
            raise InputError(f"{self.folder}: {unknown(self._noun, name, names)}")
        entry, folder = self.read(name), self.folder / name
        if changed := [path for path, pinned in entry.digests.items() if _digest(folder, path) != pinned]:
            fix = "Delete the folder and import it again."
            raise CheckFailed(f"{folder}: changed since it was pinned: {some(changed)}. {fix}")
        return Pinned(entry, folder, created=False)

    def pin(self, entry: E, files: Mapping[str, bytes], *, private: Collection[str]) -> Pinned[E]:
        """Add an entry, or return the same one if it is there.

        Only their owner may read `private` files, and Git ignores an entry that has any.
        Raises `InputError` if the name is taken by anything else.
        """
        folder = self.folder / entry.name
        if not os.path.lexists(folder):
            record = encode_record(entry)
            try:
                _publish(
                    folder,
                    {**files, **({GITIGNORE: IGNORE_ALL} if private else {}), ENTRY_FILE: record},
                    private,
                )
                return Pinned(entry, folder, created=True)
            except OSError as error:
                # If the folder is there now, another import won the race.
                if not folder.exists():
                    raise InputError(f"{folder}: cannot be written: {error.strerror}.") from None
        if entry.name in self.names() and self.read(entry.name).fingerprint == entry.fingerprint:
            return self.find(entry.name)
        raise InputError(
            f"{folder} already holds something else, and a pinned snapshot is never overwritten. "
            "Choose another --name or --out."
        )

    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self.folder.glob(f"[!.]*/{ENTRY_FILE}"))

    def read(self, name: str) -> E:
        path = self.folder / name / ENTRY_FILE
        try:
            entry = msgspec.json.decode(path.read_bytes(), type=self._shape)
        except (OSError, ValueError):
            raise InputError(f"{path} is not the entry of a {self._noun}. Move its folder away.") from None
        if entry.format > ENTRY_FORMAT:
            raise InputError(f"{path} was written by a newer Town. Upgrade to read it.")
        return msgspec.structs.replace(entry, name=name)


def _digest(folder: Path, path: str) -> str | None:
    file = (folder / path).resolve()
    return digest(file.read_bytes()) if file.is_relative_to(folder.resolve()) and file.is_file() else None


def _publish(folder: Path, files: Mapping[str, bytes], private: Collection[str]) -> None:
    with moved_into_place(Staging(folder.parent), folder) as staged:
        for name, data in files.items():
            path = staged / name
            assert path.resolve().is_relative_to(staged.resolve()), "callers vet every path"
            path.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o600 if name in private else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
