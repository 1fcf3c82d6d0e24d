"""Checking a bundle: its digests, the bindings between its records, and its verdict."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from protocol.canonical import fingerprint
from protocol.records import Event, Intent, Manifest
from town.base.text import excerpt
from town.evidence import bundle as files
from town.evidence.bundle import BadRecord, Bundle
from town.evidence.evaluators import find_evaluator
from town.evidence.verdicts import verdict_of

Line = TypeVar("Line", Event, Intent)


@dataclass
class Verification:
    problems: list[str] = field(default_factory=list)
    """Each begins with the name of the file at fault."""
    bundle: Bundle | None = None
    replayed: bool = False

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(path: Path) -> Verification:
    """Read each record once or twice, in bounded memory. Raises `InputError` if `path` is no bundle."""
    verification = Verification()
    try:
        verification.problems += _digest_problems(path, files.read_manifest(path))
        if verification.ok:
            bundle = verification.bundle = files.open_bundle(path)
            verification.problems += _binding_problems(bundle)
            deque(_numbered(bundle, files.INTENTS, bundle.intents()), maxlen=0)
            verification.replayed = _replay(bundle)
    except BadRecord as problem:
        verification.problems.append(str(problem))
    return verification


def _digest_problems(path: Path, manifest: Manifest) -> Iterator[str]:
    if sorted(manifest.files) != sorted(files.RECORDS):
        raise BadRecord(files.MANIFEST, f"must list exactly {', '.join(files.RECORDS)}.")
    if fingerprint(manifest.files) != manifest.bundle_fingerprint:
        raise BadRecord(files.MANIFEST, "its fingerprint is not that of the digests it lists.")
    for name in files.RECORDS:
        files.require_regular(path / name)
        with (path / name).open("rb") as file:
            if f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}" != manifest.files[name]:
                yield f"{name}: has changed since the run; its digest is not the one in the manifest."


def _binding_problems(bundle: Bundle) -> Iterator[str]:
    manifest, run, result = bundle.manifest, bundle.run, bundle.result
    if run.profile_fingerprint != fingerprint(bundle.profile):
        yield f"{files.RUN}: its profile fingerprint is not that of {files.PROFILE}."
    if result.run_id != run.run_id:
        yield f"{files.RESULT}: belongs to {excerpt(result.run_id)}, not to {excerpt(run.run_id)}."
    if not manifest.evaluator_version == run.releases.get("evaluator") == result.evaluator_version:
        yield f"{files.MANIFEST}: disagrees with {files.RUN} and {files.RESULT} on the evaluator version."
    if result.verdict != verdict_of(result.stages):
        yield f"{files.RESULT}: the verdict {result.verdict} does not follow from its stages."
    if "town" in run.releases and (
        (manifest.format, manifest.town_version, manifest.created_at)
        != (1, run.releases["town"], result.evaluated_at)
        or files.spell_record(manifest) != (bundle.path / files.MANIFEST).read_bytes()
    ):
        yield f"{files.MANIFEST}: has changed since the run."


def _numbered(bundle: Bundle, name: str, lines: Iterable[Line]) -> Iterator[Line]:
    """Pass the lines on, checking that each belongs to this run and has the next id."""
    run_id = bundle.run.run_id
    for number, line in enumerate(lines, 1):
        found, due = (
            (line.event_id, f"ev-{number}") if isinstance(line, Event) else (line.intent_id, f"in-{number}")
        )
        if found != due:
            raise BadRecord(name, f"line {number} has the id {excerpt(found)}, where {due} is due.")
        if line.run_id != run_id:
            raise BadRecord(name, f"line {number} belongs to another run, {excerpt(line.run_id)}.")
        yield line


def _replay(bundle: Bundle) -> bool:
    """Judge the events again. False if this Town lacks the evaluator that the bundle names."""
    events = _numbered(bundle, files.EVENTS, bundle.events())
    evaluator = find_evaluator(bundle.manifest.mode, bundle.result.evaluator_version)
    if evaluator is None:
        deque(events, maxlen=0)
        return False
    try:
        stages = evaluator(bundle.profile, events)
    except (ValueError, LookupError, TypeError) as error:
        raise BadRecord(files.RESULT, f"cannot be replayed from these records: {error!r}.") from None
    deque(events, maxlen=0)
    # Wording may improve between releases; the judgement may not change.
    recorded, replayed = (
        [(s.name, s.status, s.evidence) for s in side] for side in (bundle.result.stages, stages)
    )
    if recorded != replayed:
        differing = next((stage for stage in replayed if stage not in recorded), None)
        detail = f"{differing[0]} comes out {differing[1]}" if differing else "the stages differ"
        raise BadRecord(files.RESULT, f"is not what the evaluator makes of the events: {detail}.")
    return True
