"""Keys, roles and the audit log's hash chain."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from protocol.canonical import fingerprint

Role = Literal["admin", "auditor", "agent"]

KEY_PREFIX = "atp_"
CHAIN_START = "town-audit-1"
"""What the first entry names as the one before it."""


class Principal(Struct, frozen=True):
    """Who a caller has been shown to be. Agents, usage and limits belong to its `identity`."""

    identity: str
    role: Role = "agent"


class IssueKey(Struct, frozen=True):
    owner: Annotated[str, Meta(max_length=200, pattern=r"\S")]
    role: Role = "agent"


class KeyInfo(Struct, frozen=True):
    key_id: str
    prefix: str
    owner: str
    role: Role
    created_at: float
    revoked_at: float | None


class IssuedKey(KeyInfo, frozen=True):
    key: str
    """Shown this once. The store has only its hash."""


class KeyList(Struct, frozen=True):
    keys: list[KeyInfo]


class KeyName(Struct, frozen=True):
    key_id: Annotated[str, Meta(max_length=200, description="The key's id or its prefix.")]


class AuditEntry(Struct, frozen=True):
    number: int
    at: float
    actor: str
    action: Literal["key_issued", "key_revoked"]
    detail: dict[str, str]
    previous: str
    hash: str

    def true_hash(self) -> str:
        return fingerprint([self.number, self.at, self.actor, self.action, self.detail, self.previous])


class AuditPage(Struct, frozen=True):
    after: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None


class AuditLog(Struct, frozen=True):
    entries: list[AuditEntry]


class AuditAnchor(Struct, frozen=True):
    head: Annotated[str, Meta(description="An earlier head, which must still be in the chain.")] | None = None


class AuditVerdict(Struct, frozen=True):
    ok: bool
    entries: int
    head: str
    problem: str | None = None


def find_break(entries: Iterable[AuditEntry], known_head: str | None = None) -> str | None:
    """What is wrong with the chain. Only a `known_head` can show that its end was cut off or rewritten."""
    previous, anchored = CHAIN_START, known_head in (None, CHAIN_START)
    for number, entry in enumerate(entries, 1):
        if (entry.number, entry.previous) != (number, previous):
            return f"entry {number} does not follow the one before it"
        if entry.hash != entry.true_hash():
            return f"entry {number} was changed after it was written"
        previous, anchored = entry.hash, anchored or entry.hash == known_head
    return None if anchored else "the given head is not in the chain, so entries were removed or rewritten"
