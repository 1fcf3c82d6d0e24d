"""Receipts: a signed summary of a verified bundle, small enough and clean enough to hand out."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from protocol.records import Claim, Receipt, Window
from town.base.errors import CheckFailed
from town.base.text import excerpt, printable
from town.base.urls import withhold_in_text
from town.evidence.bundle import BadRecord, Bundle
from town.evidence.report import SCOPE, format_time, subject_of, summarise, unreplayed
from town.evidence.signatures import read_signed
from town.evidence.verdicts import STATUS_LABELS
from town.evidence.verify import NOT_REPLAYED, Verification
from town.modes import MODES

_SIGNATURE_SCOPE = (
    "The signature shows that the observer's key committed to this receipt. "
    "It does not show that the observation is true or that the agent is safe."
)


def draft_receipt(
    verified: Verification, observer: str, *, release: str | None = None, limitations: Iterable[str] = ()
) -> Receipt:
    """What `observer`, an identifier, is to sign. Raises `CheckFailed` unless the bundle verified."""
    bundle = _fit_for_receipt(verified)
    stated = [*_limitations(bundle, verified, observer), *limitations]
    return Receipt(
        format=1,
        release=release and withhold_in_text(printable(release)),
        observer=observer,
        limitations=[withhold_in_text(printable(limitation)) for limitation in stated],
        issued_at=time.time(),
        **_facts(bundle),
    )


def check_receipt(path: Path, verified: Verification | None = None, *, signer: str | None = None) -> Receipt:
    """Check its shape and signature and, given its bundle, all that it says of it. Raises `CheckFailed`."""
    receipt, signed_by = read_signed(path, Receipt)
    if receipt.observer != signed_by:
        raise BadRecord(
            path.name, f"names the observer {excerpt(receipt.observer)}, but {signed_by} signed it."
        )
    if signer is not None and signed_by != signer:
        raise BadRecord(path.name, f"is signed by {signed_by}, and {signer} must have signed.")
    if verified is not None:
        for part, actual in _facts(_fit_for_receipt(verified)).items():
            if getattr(receipt, part) != actual:
                raise BadRecord(path.name, f"is not about this bundle: the two differ in their {part}.")
    return receipt


def require_replayed(receipt: Receipt) -> None:
    """Raises `CheckFailed` if its observer did not replay the verdict."""
    if NOT_REPLAYED in receipt.limitations:
        raise CheckFailed(
            f"the receipt says: {NOT_REPLAYED}. To check all but the verdict, add --integrity-only."
        )


def describe(receipt: Receipt) -> Iterator[str]:
    claim = receipt.claim
    verdict = unreplayed(claim.verdict) if NOT_REPLAYED in receipt.limitations else claim.verdict.upper()
    yield f"Claim: {claim.profile} on {claim.subject}: {verdict}"
    if receipt.release:
        yield f"Release: {receipt.release}"
    yield f"Observer: {receipt.observer}"
    yield f"Window: {format_time(receipt.window.start)} to {format_time(receipt.window.end)}"
    for status, names in receipt.coverage.items():
        if names:
            yield f"{STATUS_LABELS[status]}: {', '.join(names)}"
    yield from (f"Limitation: {limitation}" for limitation in receipt.limitations)


def _fit_for_receipt(verified: Verification) -> Bundle:
    bundle = verified.require()
    version = bundle.result.evaluator_version
    foreign = MODES[bundle.manifest.mode].foreign_evaluators
    if not (verified.replayed or (bundle.is_foreign and foreign and re.fullmatch(foreign, version))):
        raise CheckFailed(
            f"the bundle names the evaluator {excerpt(version)}, "
            "which is neither this Town's nor NANDA Town's. If a newer Town made it, upgrade."
        )
    return bundle


def _facts(bundle: Bundle) -> dict[str, Any]:
    """The parts of a receipt that follow from its bundle."""
    run, result, manifest = bundle.run, bundle.result, bundle.manifest
    profile, subject = withhold_in_text(run.profile_name), subject_of(bundle)
    return {
        "digests": {"bundle": manifest.bundle_fingerprint, **manifest.files},
        "claim": Claim(run.run_id, manifest.mode, profile, subject, result.verdict, result.evaluator_version),
        # A simulated run may start at logical time zero.
        "window": Window(run.created_at or result.evaluated_at, result.evaluated_at),
        "coverage": {
            status: [stage.name for stage in result.stages if stage.status == status]
            for status in STATUS_LABELS
        },
    }


def _limitations(bundle: Bundle, verified: Verification, observer: str) -> Iterator[str]:
    yield from (SCOPE, _SIGNATURE_SCOPE)
    if not verified.replayed:
        yield NOT_REPLAYED
    if verified.signer != observer:
        attester = f"{verified.signer} attests the run" if verified.signer else "nobody attests the run"
        yield f"The observer checked the bundle; {attester}."
    yield from summarise(bundle).notes
