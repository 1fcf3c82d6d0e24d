"""Evidence records: what one observer saw of one subject at one time."""

import time
from collections.abc import Iterable, Mapping, Sequence

from protocol.records import Json, Stage, Status
from town.base.text import counted
from town.catalog.secret_scan import Secret

RECORD_FORMAT = 1
_LISTED_MAX = 5


class EvidenceRecord(Stage, frozen=True, kw_only=True):
    """A stage that stands outside any run. Its `evidence` names places in the subject."""

    format: int = RECORD_FORMAT
    observer: str
    subject: str
    at: float
    detail: Json = {}  # noqa: RUF012 - msgspec copies it


def check(name: str, status: Status, note: str, places: Iterable[str] = ()) -> Stage:
    return Stage(name, status, list(places), note)


def on_record(checks: Iterable[Stage], *, observer: str, subject: str) -> list[EvidenceRecord]:
    now = time.time()
    return [
        EvidenceRecord(
            check.name, check.status, check.evidence, check.note, observer=observer, subject=subject, at=now
        )
        for check in checks
    ]


def secret_check(secrets_by_file: Mapping[str, Sequence[Secret]], *, only_samples: bool = False) -> Stage:
    found = [
        (f"{file}:{secret.line}", secret) for file, secrets in secrets_by_file.items() for secret in secrets
    ]
    if not secrets_by_file:
        return check("secret_scan", "not_tested", "There was no file to scan.")
    if not found:
        return check("secret_scan", "passed", "Nothing looks like a credential.")
    where = some([f"{secret.kind} at {place}" for place, secret in found])
    if only_samples:
        note = f"Only examples hold likely secrets: {where}. Check that each is made up."
        return check("secret_scan", "not_enough_evidence", note, (place for place, _ in found))
    note = f"Found {counted(len(found), 'likely secret')}: {where}. Revoke any that is real."
    return check("secret_scan", "failed", note, (place for place, _ in found))


def some(items: Sequence[str]) -> str:
    """The first few items, and how many more there are."""
    more = len(items) - _LISTED_MAX
    return ", ".join(items[:_LISTED_MAX]) + (f" and {more:,} more" if more > 0 else "")
