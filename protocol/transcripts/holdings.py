"""The facts that an agent or a pool holds. The first writer of each wins."""

import time
from collections import Counter
from collections.abc import Iterable

import msgspec

from protocol.transcripts.document import SIGNATURES_PER_FACT_MAX, Transcript
from protocol.transcripts.facts import Fact, Kind
from protocol.transcripts.trust import Policy, TranscriptRefused, judge

LINES_MAX = 10_000


class Admission(msgspec.Struct):
    """What a transcript would add. Admitting it again after `Facts.add` gives no facts."""

    facts: list[Fact]
    """Those that are new, and those that are held but have gained a signer."""
    lines: list[str]
    conflicts: list[str]
    """Names held with another value, which stays."""
    unsigned: list[str]
    unverifiable: list[str]
    expired: list[str] = []
    """Left out."""


class Facts(msgspec.Struct):
    exhibits: dict[str, Fact] = {}
    stipulations: dict[str, Fact] = {}
    lines: list[str] = []
    """The newest `LINES_MAX`."""

    def of_kind(self, kind: Kind) -> dict[str, Fact]:
        return self.exhibits if kind == "exhibit" else self.stipulations

    def export(self, *, raw: bool = False) -> Transcript:
        """Without those that have expired."""
        now_s = time.time()
        exhibits, stipulations = (
            {name: fact for name, fact in group.items() if fact.expires_at > now_s}
            for group in (self.exhibits, self.stipulations)
        )
        return Transcript.of(exhibits, stipulations, self.lines, raw)

    def admit(self, transcript: Transcript, policy: Policy | None = None) -> Admission:
        """Verify every fact and work out what is new, changing nothing. Raises `TranscriptRefused`."""
        offered = list(transcript.facts())
        findings = judge(transcript, offered, policy or Policy())
        if refused := {
            name: each for name, each in findings.items() if each.status in ("invalid", "untrusted")
        }:
            raise TranscriptRefused(refused)
        admission = self.sift(offered, transcript.lines)
        admission.unsigned = [name for name, each in findings.items() if each.status == "unsigned"]
        admission.unverifiable = [name for name, each in findings.items() if each.status == "unverifiable"]
        return admission

    def sift(self, offered: Iterable[Fact], lines: list[str]) -> Admission:
        """Work out what is new among facts that are already verified."""
        admission, now_s = Admission([], self._unseen(lines[-LINES_MAX:]), [], [], []), time.time()
        for fact in offered:
            held = self.of_kind(fact.kind).get(fact.name)
            if fact.expires_at <= now_s:
                admission.expired.append(fact.name)
            elif held and not held.agrees_with(fact):
                admission.conflicts.append(fact.name)
            elif not held or _cosigned(held, fact) is not held:
                admission.facts.append(fact)
        return admission

    def add(self, facts: Iterable[Fact], lines: Iterable[str] = ()) -> list[Fact]:
        """Keep facts that are already verified, and return those that changed anything."""
        kept = []
        for fact in facts:
            group = self.of_kind(fact.kind)
            held = group.get(fact.name)
            merged = fact if held is None else _cosigned(held, fact) if held.agrees_with(fact) else held
            if merged is not held:
                group[fact.name] = merged
                kept.append(fact)
        self.lines += lines
        del self.lines[:-LINES_MAX]
        return kept

    def _unseen(self, lines: list[str]) -> list[str]:
        """A line that a transcript has three times and we have twice is taken once."""
        if not lines:
            return []
        held, unseen = Counter(self.lines), []
        for line in lines:
            held[line] -= 1
            if held[line] < 0:
                unseen.append(line)
        return unseen


def _cosigned(held: Fact, offered: Fact) -> Fact:
    """`held` with the checked signatures of any new signers, or `held` itself if there are none."""
    known = {signature.signer_pubkey for signature in held.signatures if signature.is_checkable}
    checked = {each.signer_pubkey: each for each in offered.signatures if each.is_checkable}
    new = [signature for key, signature in checked.items() if key not in known]
    signatures = (*held.signatures, *new)[:SIGNATURES_PER_FACT_MAX]
    return msgspec.structs.replace(held, signatures=signatures) if signatures != held.signatures else held
