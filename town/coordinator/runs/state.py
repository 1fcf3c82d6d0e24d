"""What a run remembers. Only facts change it."""

import hashlib
import heapq

import msgspec
from msgspec import Struct

from protocol.grants import Grant, PinnedIdentity
from protocol.mailbox import RunProfile
from protocol.records import Json
from town.coordinator.leases import Leases

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Member(Struct):
    """One participant. Secrets are kept only as hashes."""

    name: str
    token_hash: str
    pinned: PinnedIdentity | None
    grant: Grant | None = None
    inbox: list[tuple[int, str]] = []
    """A heap of the waiting messages' ids, by order of acceptance."""
    hints: int = 0
    unwoken: bool = False
    """Its wake-up was dropped, so nothing is pushed until it asks."""


class Message(Struct, array_like=True, gc=False):
    """Waiting, leased or parked."""

    order: int
    sender: str
    to: str
    kind: str
    body: Json
    size: int
    attempts: int = 0
    attempts_before_requeue: int = 0
    duplicate: bool = False


class Receipt(Struct, array_like=True, gc=False):
    """What outlives a message: enough to recognise a repeat of its send, or of its last ack."""

    content: bytes
    accepted_at: float
    to: str
    acked_fence: str = ""
    acked_status: str = ""


class RunState(Struct):
    profile: RunProfile | None = None
    seats: dict[str, Member] = {}
    sessions: dict[str, str] = {}
    """The hash of each session, to its participant."""
    messages: dict[str, Message] = {}
    receipts: dict[str, Receipt] = {}
    parked: dict[str, None] = {}
    leases: Leases = msgspec.field(default_factory=Leases)
    armed: set[str] = set()
    """The faults that have yet to fire."""
    subject: str | None = None
    finished: bool = False
    event_count: int = 0

    def enqueue(self, message_id: str) -> None:
        message = self.messages[message_id]
        member = self.seats[message.to]
        heapq.heappush(member.inbox, (message.order, message_id))
        member.hints += 1


def content_of(sender: str, to: str, kind: str, body: Json) -> tuple[bytes, int]:
    """A digest that two sends share only if one replays the other, and their size."""
    spelled = _encode_sorted((sender, to, kind, body))
    return hashlib.blake2b(spelled, digest_size=15).digest(), len(spelled)
