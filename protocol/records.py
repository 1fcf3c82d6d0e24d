"""The five records of an evidence bundle, the manifest that binds them, and what is signed about them."""

from typing import Any, Literal

from msgspec import Struct

BUNDLE_FORMAT = 1

Json = dict[str, Any]
Kind = Literal["track", "lab", "path", "surround", "pool", "mcp"]
"""A mode of testing."""
Status = Literal["passed", "failed", "not_enough_evidence", "not_tested", "error"]
Verdict = Literal["passed", "failed", "incomplete", "error"]


class Intent(Struct, frozen=True, gc=False):
    """Something a participant asked for, whether or not it happened."""

    intent_id: str
    run_id: str
    at: float
    actor: str
    action: str
    payload: Json


class Event(Struct, frozen=True, gc=False):
    """Something that happened, and who saw it."""

    event_id: str
    run_id: str
    at: float
    observer: str
    kind: str
    subject: str
    detail: Json


class Stage(Struct, frozen=True):
    """One claim about a run, with the ids of the events that decide it."""

    name: str
    status: Status
    evidence: list[str]
    note: str


class Result(Struct, frozen=True):
    """An evaluator's judgement of a run."""

    run_id: str
    evaluator_version: str
    stages: list[Stage]
    verdict: Verdict
    evaluated_at: float


class RunRecord(Struct, frozen=True):
    """One attempt at a profile: who took part, on which releases, and how to run it again."""

    run_id: str
    profile_name: str
    profile_fingerprint: str
    created_at: float
    participants: list[Json]
    releases: dict[str, str]
    config: Json


class Manifest(Struct, frozen=True, omit_defaults=True):
    """The digest of each record. NANDA Town's manifests have no `format` or `town_version`."""

    mode: Kind
    files: dict[str, str]
    bundle_fingerprint: str
    created_at: float
    evaluator_version: str
    format: int | None = None
    town_version: str | None = None


class Signed(Struct, frozen=True):
    """An attestation or a receipt on disk. The signature covers the canonical JSON of `payload`."""

    payload: Json
    signature: str
    controller_public: str


class Attestation(Struct, frozen=True):
    """A key's commitment to a bundle and its verdict. NANDA Town's have no `format`."""

    bundle_fingerprint: str
    run_id: str
    verdict: Verdict
    evaluator_version: str
    signer: str
    signed_at: float
    format: Literal[1] = 1


class Claim(Struct, frozen=True):
    """What a receipt says happened."""

    run_id: str
    mode: Kind
    profile: str
    subject: str
    verdict: Verdict
    evaluator_version: str


class Window(Struct, frozen=True):
    """When a run was observed, in Unix seconds."""

    start: float
    end: float


class Receipt(Struct, frozen=True):
    """A summary of a bundle that can be shared without it."""

    format: Literal[1]
    claim: Claim
    release: str | None
    """The observer's own label for what was tested."""
    digests: dict[str, str]
    observer: str
    window: Window
    coverage: dict[Status, list[str]]
    limitations: list[str]
    issued_at: float
