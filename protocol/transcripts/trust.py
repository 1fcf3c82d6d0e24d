"""Who signed each fact, and whether that is enough for the receiver."""

import time
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from protocol.signing import PUBLIC_KEY_BYTES
from protocol.transcripts.document import Transcript, TranscriptError, quoted
from protocol.transcripts.facts import Fact, read_base64

Status = Literal["ok", "unsigned", "unverifiable", "expired", "untrusted", "invalid"]

_WORST_LAST: tuple[Status, ...] = ("ok", "unsigned", "unverifiable", "expired", "untrusted", "invalid")
_NAMED_IN_A_REFUSAL = 3


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a receiver asks of every fact. By default, only that no signature is wrong."""

    require_signed: bool = False
    """Each fact needs a signature that can be checked, from any key."""
    signers: frozenset[str] | None = None
    """Each fact needs signatures from `quorum` of these base64 public keys."""
    quorum: int = 1

    def __post_init__(self) -> None:
        for key in self.signers or ():
            if len(read_base64(key)) != PUBLIC_KEY_BYTES:
                raise ValueError(f"the signer {quoted(key)} is not a base64 Ed25519 public key")
        # Anyone can make more keys, so a quorum means something only among named signers.
        if not 1 <= self.quorum <= (1 if self.signers is None else len(self.signers)):
            raise ValueError("quorum must be between 1 and the number of named signers")


class Finding(msgspec.Struct, frozen=True, gc=False):
    status: Status
    """`ok` means attributable and unchanged since signing, not true."""
    reason: str
    signer_pubkey: str | None = None


class TranscriptRefused(TranscriptError):
    """A fact was tampered with, or falls short of the policy. `findings` has each such fact."""

    def __init__(self, findings: dict[str, Finding]) -> None:
        named = [f"{quoted(name)}: {finding.reason}" for name, finding in findings.items()]
        rest = len(named) - _NAMED_IN_A_REFUSAL
        listed = "; ".join(named[:_NAMED_IN_A_REFUSAL]) + (f"; and {rest:,} more" if rest > 0 else "")
        super().__init__(f"the transcript was refused and nothing was taken from it. {listed}")
        self.findings = findings


def verify(transcript: Transcript, policy: Policy | None = None) -> dict[str, Finding]:
    """A finding for each name. Where an exhibit and a stipulation share one, it is the worse of the two."""
    return judge(transcript, transcript.facts(), policy or Policy())


def judge(transcript: Transcript, facts: Iterable[Fact], policy: Policy) -> dict[str, Finding]:
    findings = dict.fromkeys(_orphans(transcript), Finding("invalid", "its signature has no fact"))
    for fact in facts:
        finding = _judge_fact(fact, policy)
        if fact.expires_at <= time.time() and finding.status in ("ok", "unverifiable"):
            finding = Finding("expired", "its time to live is over", finding.signer_pubkey)
        if fact.name in findings:
            finding = max(findings[fact.name], finding, key=lambda each: _WORST_LAST.index(each.status))
        findings[fact.name] = finding
    return findings


def _orphans(transcript: Transcript) -> Iterator[str]:
    """Without this, renaming a signed fact would only make it an unsigned one."""
    for name, signature in transcript.signatures.items():
        if name not in transcript.exhibits and name not in transcript.stipulations and signature.is_checkable:
            yield name
    for name, signature in transcript.stipulation_signatures.items():
        if not (name in transcript.exhibits and name in transcript.stipulations) and signature.is_checkable:
            yield name


def _judge_fact(fact: Fact, policy: Policy) -> Finding:
    keys = []
    for signature in fact.signatures:
        if signature.is_checkable:
            if not fact.is_signed_by(signature):
                return Finding("invalid", f"the {fact.kind} does not match its signature")
            keys.append(signature.signer_pubkey)
    signer = keys[0] if keys else None
    if policy.signers is not None and (count := len(policy.signers.intersection(keys))) < policy.quorum:
        return Finding("untrusted", f"{count} of the named signers signed it, not {policy.quorum}", signer)
    if keys:
        return Finding("ok", "ok", signer)
    reason = "its signature is over bytes of an unknown layout" if fact.signatures else "it has no signature"
    if policy.require_signed:
        return Finding("untrusted", reason)
    return Finding("unverifiable" if fact.signatures else "unsigned", reason)
