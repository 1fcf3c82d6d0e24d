"""What clients were told, and the checker that reads it. It sees no log and no daemon's state."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from protocol.mailbox import Claim

LOST_WRITE = "lost write"
TWO_HOLDERS = "two live holders"
STALE_FENCE = "stale fence accepted"

_ROUNDING_S = 1e-4


@dataclass
class History:
    lease_s: float
    sent: set[str] = field(default_factory=set)
    """The messages whose sends were confirmed."""
    claims: dict[str, dict[str, Claim]] = field(default_factory=lambda: defaultdict(dict))
    """Each message's claims, by fence."""
    accepted: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The fences under which each message's final ack was confirmed."""
    known_stale: set[str] = field(default_factory=set)
    """The fences that were acked after a later claim of their message had been seen."""
    refused_acks: int = 0

    def is_superseded(self, claim):
        return any(other.attempt > claim.attempt for other in self.claims[claim.message_id].values())


def violations(history, stored):
    """Each as (kind, explanation). `stored` names the messages that the town still knew at the end."""
    found = [(LOST_WRITE, f"{name} was confirmed, and is gone") for name in sorted(history.sent - stored)]
    for name, by_fence in history.claims.items():
        claims = sorted(by_fence.values(), key=lambda claim: (claim.attempt, claim.lease_expires_at))
        for earlier, later in pairwise(claims):
            overlap_s = earlier.lease_expires_at - (later.lease_expires_at - history.lease_s)
            if overlap_s > _ROUNDING_S:
                found.append((TWO_HOLDERS, f"{name} was claimed with {overlap_s:.3f} s of a lease to run"))
            elif earlier.attempt == later.attempt:
                found.append((LOST_WRITE, f"{name}'s attempt {later.attempt} was granted twice"))
        for fence in history.accepted.get(name, ()):
            if fence in history.known_stale:
                found.append((STALE_FENCE, f"{name} was acked under {fence}, after its next claim"))
            elif history.is_superseded(by_fence[fence]):
                found.append((LOST_WRITE, f"{name} was offered again after its ack under {fence}"))
    return found
