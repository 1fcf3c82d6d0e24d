"""Checking a bundle: its digests, the bindings between its records, its attestation and its verdict."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from protocol.canonical import fingerprint
from protocol.records import Event, Intent, Stage
from town.base.errors import CheckFailed
from town.base.text import excerpt
from town.evidence import bundle as files
from town.evidence.bundle import BadRecord, Bundle
from town.evidence.digests import LINE_ENDS_CONVERTED, digest_problems
from town.evidence.expectations import Runaway
from town.evidence.signatures import attester_of
from town.evidence.verdicts import verdict_of
from town.modes import MODES, find_evaluator

Line = TypeVar("Line", Event, Intent)

NOT_REPLAYED = "evaluator replay not checked"


@dataclass
class Verification:
    problems: list[str] = field(default_factory=list)
    """Each begins with the name of the file at fault."""
    bundle: Bundle | None = None
    replayed: bool = False
    signer: str | None = None
    """The identifier of the key that attests the bundle."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def require(self) -> Bundle:
        """Raises `CheckFailed` with the problems, if there are any."""
        if self.problems or self.bundle is None:
            raise CheckFailed(f"the bundle does not verify. {' '.join(self.problems)}")
        return self.bundle


def verify(path: Path, *, signer: str | None = None, integrity_only: bool = False) -> Verification:
    """Read each record twice, in bounded memory. Raises `InputError` if `path` is no bundle.

    With `signer`, an identifier, that key must attest the bundle. With `integrity_only`, one whose evaluator
    this Town lacks can be `ok`, though not `replayed`.
    """
    found = Verification()
    try:
        found.problems += digest_problems(path)
        if found.ok:
            bundle = found.bundle = files.open_bundle(path)
            found.problems += _binding_problems(bundle)
            deque(_in_order(bundle, files.INTENTS, Intent, "intent_id", "in"), maxlen=0)
            found.replayed = _replay(bundle)
            # Otherwise a failed run could be called passed, given only a new name for its evaluator.
            if found.ok and not (found.replayed or integrity_only):
                raise BadRecord(files.RESULT, _lacking(bundle))
            found.signer = attester_of(bundle)
            if signer is not None and found.signer != signer:
                state = f"is signed by {found.signer}" if found.signer else "is missing"
                raise BadRecord(files.ATTESTATION, f"{state}, and {signer} must have signed.")
    except BadRecord as problem:
        found.problems.append(str(problem))
    except OSError as error:
        found.problems.append(f"{Path(error.filename or path).name}: cannot be read: {error.strerror}.")
    return found


def _lacking(bundle: Bundle) -> str:
    return (
        f"names the evaluator {excerpt(bundle.result.evaluator_version)}, which this Town lacks, "
        f"so its verdict cannot be replayed.{'' if bundle.is_foreign else ' Upgrade Town.'} "
        "To check all but the verdict, add --integrity-only."
    )


def _binding_problems(bundle: Bundle) -> Iterator[str]:
    manifest, run, result = bundle.manifest, bundle.run, bundle.result
    if run.profile_fingerprint != fingerprint(bundle.profile):
        yield f"{files.RUN}: its profile fingerprint is not that of {files.PROFILE}."
    if result.run_id != run.run_id:
        yield f"{files.RESULT}: belongs to {excerpt(result.run_id)}, not to {excerpt(run.run_id)}."
    # No digest covers the mode, and another mode would dodge the replay.
    if not re.fullmatch(rf"{MODES[manifest.mode].run_id_prefix}-[0-9A-Za-z_-]{{1,64}}", run.run_id):
        yield f"{files.MANIFEST}: says {manifest.mode}, but {excerpt(run.run_id)} is no id of such a run."
    elif not bundle.is_foreign and run.config.get("mode", manifest.mode) != manifest.mode:
        yield f"{files.MANIFEST}: disagrees with {files.RUN} on the mode."
    if not manifest.evaluator_version == run.releases.get("evaluator") == result.evaluator_version:
        yield f"{files.MANIFEST}: disagrees with {files.RUN} and {files.RESULT} on the evaluator version."
    if result.verdict != verdict_of(result.stages):
        yield f"{files.RESULT}: the verdict {result.verdict} does not follow from its stages."
    if not bundle.is_foreign and (problem := _manifest_change(bundle)):
        yield f"{files.MANIFEST}: {problem}"


def _manifest_change(bundle: Bundle) -> str | None:
    """Every byte of Town's own manifests follows from the records."""
    manifest = bundle.manifest
    due, saved = files.encode_record(manifest), (bundle.path / files.MANIFEST).read_bytes()
    if saved == due.replace(b"\n", b"\r\n"):
        return LINE_ENDS_CONVERTED
    stamps = (1, bundle.run.releases["town"], bundle.result.evaluated_at)
    if saved != due or (manifest.format, manifest.town_version, manifest.created_at) != stamps:
        return "has changed since the run."
    return None


def _in_order(
    bundle: Bundle, name: str, shape: type[Line], id_field: str, prefix: str
) -> Iterator[list[Line]]:
    """Pass the lines on, checking that each belongs to this run and has the next id.

    Another program's ids may skip numbers, but must rise.
    """
    run_id, id_of = bundle.run.run_id, attrgetter(id_field)
    number = last = 0
    for batch in files.read_batches(bundle.path / name, shape):
        for line in batch:
            number += 1
            last += 1
            if (found := id_of(line)) != f"{prefix}-{last}":
                skipped_to = re.fullmatch(rf"{prefix}-([0-9]{{1,18}})", found) if bundle.is_foreign else None
                if not skipped_to or int(skipped_to[1]) < last:
                    problem = f"line {number} has the id {excerpt(found)}, where {prefix}-{last} is due."
                    raise BadRecord(name, f"{problem} Lines were reordered, repeated or removed.")
                last = int(skipped_to[1])
            if line.run_id != run_id:
                raise BadRecord(name, f"line {number} belongs to another run, {excerpt(line.run_id)}.")
        yield batch


def _replay(bundle: Bundle) -> bool:
    """Judge the events again. False if this Town lacks the evaluator that the bundle names."""
    batches = _in_order(bundle, files.EVENTS, Event, "event_id", "ev")
    evaluator = find_evaluator(bundle.manifest.mode, bundle.result.evaluator_version)
    try:
        stages = evaluator and evaluator(bundle.profile, chain.from_iterable(batches))
    except Runaway as error:
        raise BadRecord(files.PROFILE, f"cannot be replayed: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadRecord(files.RESULT, f"cannot be replayed from these records: {error!r}.") from None
    deque(batches, maxlen=0)
    if stages is None:
        return False
    if difference := _difference(bundle.result.stages, stages):
        raise BadRecord(files.RESULT, f"is not what the evaluator makes of the events: {difference}.")
    return True


def _difference(recorded: list[Stage], replayed: list[Stage]) -> str | None:
    """Wording may improve between releases. The judgement and its evidence may not change."""
    if [stage.name for stage in recorded] != [stage.name for stage in replayed]:
        return "its stages are not the evaluator's"
    for then, now in zip(recorded, replayed, strict=True):
        if then.status != now.status:
            return f"{now.name} comes out {now.status}, not {then.status}"
        if then.evidence != now.evidence:
            return f"{now.name} rests on other events"
    return None
