"""Writing a bundle. It appears under its name whole, or not at all."""

import hashlib
import os
import platform
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from protocol.canonical import digest, fingerprint
from protocol.records import BUNDLE_FORMAT, Event, Intent, Json, Kind, Manifest, Result, RunRecord, Stage
from town.base.errors import InputError
from town.base.files import GITIGNORE, IGNORE_ALL, sync_folder
from town.base.redaction import Redactor
from town.base.spool import Spool
from town.evidence import bundle
from town.evidence.bundle import Bundle
from town.evidence.identity import OPERATOR, ensure_identity
from town.evidence.report import render_markdown
from town.evidence.signatures import attest
from town.evidence.staging import Staging
from town.evidence.verdicts import verdict_of
from town.modes import MODES
from town.version import __version__

Line = TypeVar("Line", Event, Intent)

_UNSIGNED = "This bundle is unsigned: the operator's key is unusable. `town identity show operator` says why."
_encode_lines = msgspec.json.Encoder().encode_lines


def new_run_id(mode: Kind) -> str:
    return f"{MODES[mode].run_id_prefix}-{secrets.token_hex(6)}"


class _HashedFile:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._hash = hashlib.sha256()
        self.spool = Spool(self._write)

    def _write(self, data: memoryview) -> None:
        """Each chunk is synced as it goes, so that a long run does not end with a long wait."""
        self._hash.update(data)
        self._file.write(data)
        self._file.flush()
        os.fsync(self._file.fileno())

    def seal(self) -> str:
        self.spool.drain()
        os.fsync(self._file.fileno())
        return f"sha256:{self._hash.hexdigest()}"

    def close(self) -> None:
        with self._file:
            self.spool.close()


class BundleWriter:
    """Get one from `open_writer`. Events and intents stream to disk as they are added."""

    def __init__(self, folder: Path, mode: Kind, run_id: str, redactor: Redactor | None = None) -> None:
        self.run_id = run_id
        self.redactor = Redactor() if redactor is None else redactor
        """What is added to it is removed from all that is written afterwards."""
        self._folder = folder
        self._mode = mode
        self._events = _HashedFile(folder / bundle.EVENTS)
        self._intents = _HashedFile(folder / bundle.INTENTS)

    def state_folder(self) -> Path:
        """The bundle's private folder, readable by its owner alone and ignored by Git."""
        folder = self._folder / bundle.STATE
        if not folder.exists():
            folder.mkdir(mode=0o700)
            (folder / GITIGNORE).write_bytes(IGNORE_ALL)
        return folder

    def add_events(self, events: Iterable[Event]) -> list[Event]:
        """Append events, whose ids count up from `ev-1`. Gives them as recorded, to be judged or shown."""
        recorded, lines = self._cleaned(list(events), "subject", "detail")
        self._events.spool.add(lines)
        return recorded

    def add_intents(self, intents: Iterable[Intent]) -> None:
        """Append intents, whose ids count up from `in-1`."""
        self._intents.spool.add(self._cleaned(list(intents), "payload")[1])

    def _cleaned(self, records: list[Line], *free_fields: str) -> tuple[list[Line], bytes]:
        """Only the fields that can hold an agent's words are redacted, so no secret can spoil the others."""
        if not self.redactor.occurs_in(lines := _encode_lines(records)):
            return records, lines
        records = [
            replace(record, **{name: self._redacted(getattr(record, name)) for name in free_fields})
            for record in records
        ]
        return records, _encode_lines(records)

    def _redacted(self, value: Any) -> Any:
        return self.redactor(msgspec.json.decode(msgspec.json.encode(value))) if self.redactor else value

    def events(self) -> Iterator[Event]:
        """The events so far, as a verifier will read them."""
        self._events.spool.drain()
        return bundle.read_lines(self._folder / bundle.EVENTS, Event)

    def publish(
        self,
        *,
        profile: Json,
        profile_name: str,
        created_at: float,
        participants: list[Json],
        config: Json,
        evaluator_version: str,
        stages: Sequence[Stage],
    ) -> Bundle:
        """Write the other records, the report, the attestation and the manifest, and put it all in place.

        Reports show these keys of `config`: `rerun_command` (required), `rerun_required_inputs` and
        `notes` (lists of text), and `figures` (label to text).
        """
        try:
            operator = ensure_identity(OPERATOR)
        except (InputError, OSError):
            # The run is over and its evidence is sound, so a bad keystore must not cost the bundle.
            operator, config = None, config | {"notes": [*config.get("notes", ()), _UNSIGNED]}
        files = {bundle.EVENTS: self._events.seal(), bundle.INTENTS: self._intents.seal()}
        files[bundle.PROFILE] = self._write(bundle.PROFILE, bundle.encode_record(self._redacted(profile)))
        profile = bundle.read_record(self._folder / bundle.PROFILE, Json)
        config = {"mode": self._mode} | {key: self._redacted(value) for key, value in config.items()}
        profile_name, participants = self._redacted([profile_name, participants])
        stages = [replace(stage, note=self.redactor.text(stage.note)) for stage in stages]
        releases = {"town": __version__, "evaluator": evaluator_version, "python": platform.python_version()}
        run = RunRecord(
            self.run_id, profile_name, fingerprint(profile), created_at, participants, releases, config
        )
        result = Result(self.run_id, evaluator_version, list(stages), verdict_of(stages), time.time())
        files[bundle.RUN] = self._write(bundle.RUN, bundle.encode_record(run))
        files[bundle.RESULT] = self._write(bundle.RESULT, bundle.encode_record(result))
        files = {name: files[name] for name in bundle.RECORDS}
        manifest = Manifest(
            self._mode,
            files,
            fingerprint(files),
            result.evaluated_at,
            evaluator_version,
            BUNDLE_FORMAT,
            __version__,
        )
        published = Bundle(
            self._folder.with_name(self.run_id),
            manifest,
            profile,
            bundle.read_record(self._folder / bundle.RUN, RunRecord),
            bundle.read_record(self._folder / bundle.RESULT, Result),
        )
        self._write(bundle.REPORT, render_markdown(published).encode())
        if operator is not None:
            self._write(bundle.ATTESTATION, bundle.encode_record(attest(published, operator)))
        self._write(bundle.MANIFEST, bundle.encode_record(manifest))
        sync_folder(self._folder)
        self._folder.rename(published.path)
        sync_folder(published.path.parent)
        return published

    def _write(self, name: str, data: bytes) -> str:
        with (self._folder / name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return digest(data)

    def close(self) -> None:
        with closing(self._events):
            self._intents.close()


@contextmanager
def open_writer(out: Path, mode: Kind, redactor: Redactor | None = None) -> Iterator[BundleWriter]:
    """Start a bundle under `out`. Unless the block publishes it, nothing of it is left."""
    run_id = new_run_id(mode)
    try:
        staging = Staging(out.absolute(), run_id)
    except OSError as error:
        raise InputError(
            f"{out}: bundles cannot be written here: {error.strerror}. Choose another --out."
        ) from None
    with staging as folder, closing(BundleWriter(folder, mode, run_id, redactor)) as writer:
        yield writer
