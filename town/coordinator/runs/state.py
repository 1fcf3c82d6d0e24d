"""What a run remembers. Only facts change it."""

from bisect import insort
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from protocol.grants import Grant, PinnedIdentity
from protocol.mailbox import RunProfile
from town.coordinator.leases import Leases
from town.coordinator.runs.archive import Archive, add_to_archive


class Inbox(Struct):
    """The ids of one participant's waiting messages, oldest first."""

    returned: list[tuple[int, str]] = []
    """Sorted by order of acceptance. They have been claimed before, so they are older than the rest."""
    unclaimed: list[str] = []
    taken: int = 0
    """How many at the start of `unclaimed` have left. Removing each at once would move all the others."""

    def __len__(self) -> int:
        return len(self.returned) + len(self.unclaimed) - self.taken

    def oldest(self, count: int) -> list[str]:
        again = [message_id for _, message_id in self.returned[:count]]
        return again + self.unclaimed[self.taken : self.taken + count - len(again)]

    def take(self, count: int) -> None:
        self.taken += max(0, count - len(self.returned))
        del self.returned[:count]
        if 2 * self.taken >= len(self.unclaimed):
            del self.unclaimed[: self.taken]
            self.taken = 0


class Member(Struct):
    """One participant. Secrets are kept only as hashes."""

    name: str
    token_hash: str
    pinned: PinnedIdentity | None
    grant: Grant | None = None
    inbox: Inbox = msgspec.field(default_factory=Inbox)
    hints: int = 0
    unwoken: bool = False
    """Its wake-up was dropped, so nothing is pushed until it asks."""


class Message(Struct, array_like=True, gc=False):
    order: int
    sender: str
    to: str
    kind: str
    body: Raw
    accepted_at: float
    accepted_in: int
    """The number of the log's entry."""
    attempts: int = 0
    lease: str = ""
    """The key of the lease that holds it, if one does."""
    fence: str = ""
    """Of its latest claim."""
    acked_fence: str = ""
    acked_status: str = ""
    attempts_before_requeue: int = 0
    duplicate: bool = False

    def __post_init__(self) -> None:
        self.body = self.body.copy()  # Or it would keep a whole entry or snapshot alive.


class RunState(Struct, forbid_unknown_fields=True):
    """A snapshot of format 1 does not fit this, and so is passed over for the log."""

    profile: RunProfile | None = None
    seats: dict[str, Member] = {}
    sessions: dict[str, str] = {}
    """The hash of each session, to its participant."""
    messages: dict[str, Message] = {}
    """Waiting, leased or parked."""
    done: dict[str, Message] = {}
    """Finished in the current entry."""
    archive: Archive = {}
    """Finished before it."""
    parked: dict[str, None] = {}
    leases: Leases = msgspec.field(default_factory=Leases)
    """One for all the messages that were claimed together."""
    leased: dict[str, dict[str, None]] = {}
    """The ids that each lease still holds."""
    armed: set[str] = set()
    """The faults that have yet to fire."""
    subject: str | None = None
    finished: bool = False
    event_count: int = 0
    entry: int = 0
    version: Literal[2] = 2

    def begin_entry(self, seq: int) -> None:
        if self.done:
            add_to_archive(self.archive, ((key, it.accepted_in) for key, it in self.done.items()), self.entry)
            self.done = {}
        self.entry = seq

    def lease(self, message_ids: list[str], holder: str, expires_at: float) -> str:
        key = self.leases.next_fence()
        self.leases.grant(key, holder, key, expires_at)
        self.leased[key] = dict.fromkeys(message_ids)
        return key

    def release(self, message_id: str, message: Message) -> None:
        held = self.leased[message.lease]
        del held[message_id]
        if not held:
            del self.leased[message.lease]
            self.leases.release(message.lease)
        message.lease = ""

    def put_back(self, message_id: str) -> None:
        message = self.messages[message_id]
        member = self.seats[message.to]
        insort(member.inbox.returned, (message.order, message_id))
        member.hints += 1
