"""Signed statements about a bundle, and the one that every run makes: its attestation."""

import json
import time
from pathlib import Path
from typing import TypeVar

import msgspec

from protocol.records import Attestation, Json, Signed
from protocol.signing import Signer, agent_id, verify
from protocol.strict_json import RepeatedKey, unique_keys
from town.base.text import excerpt
from town.evidence.bundle import ATTESTATION, BadRecord, Bundle, is_present, read_record

T = TypeVar("T")


def sign(statement: msgspec.Struct, signer: Signer) -> Signed:
    payload = msgspec.to_builtins(statement)
    return Signed(payload, signer.sign(payload), signer.public_hex)


def read_signed(path: Path, shape: type[T]) -> tuple[T, str]:
    """The statement in a signed file, and the identifier of the key that signed it. Raises `BadRecord`."""
    signed = read_record(path, Signed)
    _require_one_reading(path)
    if not verify(signed.controller_public, signed.payload, signed.signature):
        raise BadRecord(path.name, "its signature does not match what it says; it changed after signing.")
    try:
        # One key has one identifier, however its hex was spelled.
        return msgspec.convert(signed.payload, shape), agent_id(bytes.fromhex(signed.controller_public).hex())
    except msgspec.ValidationError as error:
        raise BadRecord(path.name, f"is no {shape.__name__.lower()} that this Town reads: {error}.") from None


def _require_one_reading(path: Path) -> None:
    """The signature covers the payload as parsed, so nothing else in the file may speak to a reader."""
    try:
        keys = json.loads(path.read_bytes(), object_pairs_hook=unique_keys, parse_int=str)
    except RepeatedKey as repeat:
        problem = f"repeats the key {excerpt(repeat.key)}; only one of the two was signed."
        raise BadRecord(path.name, problem) from None
    except (ValueError, RecursionError) as error:
        raise BadRecord(path.name, f"cannot be read: {error}.") from None
    if unsigned := [key for key in keys if key not in Signed.__struct_fields__]:
        raise BadRecord(path.name, f"holds {excerpt(unsigned[0])}, which its signature does not cover.")


def attest(bundle: Bundle, signer: Signer) -> Signed:
    return sign(Attestation(**_facts(bundle), signer=signer.agent_id, signed_at=time.time()), signer)


def attester_of(bundle: Bundle) -> str | None:
    """Who signed this very bundle, or None if it is unsigned. Raises `BadRecord`."""
    if not is_present(bundle.path / ATTESTATION):
        return None
    attestation, signer = read_signed(bundle.path / ATTESTATION, Attestation)
    for field, actual in _facts(bundle).items():
        if (stated := getattr(attestation, field)) != actual:
            problem = f"was made for other records: its {field} is {excerpt(stated)}, not {excerpt(actual)}."
            raise BadRecord(ATTESTATION, problem)
    # Another program may name its signer in another way. Only the key is reported.
    if attestation.signer != signer and (attestation.signer.startswith("did:town:") or not bundle.is_foreign):
        raise BadRecord(ATTESTATION, f"names {excerpt(attestation.signer)}, but {signer} signed it.")
    return signer


def _facts(bundle: Bundle) -> Json:
    return {
        "run_id": bundle.run.run_id,
        "bundle_fingerprint": bundle.manifest.bundle_fingerprint,
        "verdict": bundle.result.verdict,
        "evaluator_version": bundle.result.evaluator_version,
    }
