"""A run's log: each kind of fact, and how it changes the state.

Facts are stored as arrays led by their tag. A stored tag keeps its fields, and new ones go last with a
default, so every old log stays readable.
"""

import heapq
import sys

import msgspec
from msgspec import Struct

from protocol.grants import Grant, PinnedIdentity
from protocol.mailbox import RunProfile
from protocol.records import Json
from town.coordinator.runs.state import Member, Message, Receipt, RunState, content_of

FINAL_STATUSES = frozenset({"processed", "rejected", "failed"})


class _Fact(Struct, frozen=True, array_like=True, gc=False, tag=str.lower):
    def apply(self, state: RunState, at: float) -> None:
        """Most facts are one event of the evidence, which numbers them."""
        state.event_count += 1


class Created(_Fact, frozen=True):
    profile: Json
    token_hashes: dict[str, str]
    identities: dict[str, PinnedIdentity]
    subject: str | None
    salt: str

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        profile = state.profile = msgspec.convert(self.profile, RunProfile)
        state.seats = {
            name: Member(name, self.token_hashes[name], self.identities.get(name)) for name in profile.roles
        }
        state.armed = {fault for fault in (profile.fault, *profile.faults) if isinstance(fault, str)}
        state.subject = self.subject
        state.leases.salt = self.salt


class Joined(_Fact, frozen=True):
    name: str
    session_hash: str

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.sessions[self.session_hash] = self.name


class Granted(_Fact, frozen=True):
    name: str
    grant: Grant

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        member = state.seats[self.name]
        if member.grant is None or self.grant.issued_at >= member.grant.issued_at:
            member.grant = self.grant


class Accepted(_Fact, frozen=True):
    message_id: str
    sender: str
    to: str
    kind: str
    body: Json

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        content, size = content_of(self.sender, self.to, self.kind, self.body)
        state.receipts[self.message_id] = Receipt(content, at, state.seats[self.to].name)
        state.messages[self.message_id] = Message(
            state.event_count, self.sender, self.to, self.kind, self.body, size
        )
        state.enqueue(self.message_id)


class Claimed(_Fact, frozen=True):
    message_id: str
    claimant: str
    holder: str
    fence: str
    attempt: int
    expires_at: float

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        _, oldest = heapq.heappop(state.seats[self.claimant].inbox)
        assert oldest == self.message_id, "claims take the oldest message"
        state.messages[oldest].attempts = self.attempt
        state.leases.grant(oldest, self.holder, self.fence, self.expires_at)


class Renewed(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    expires_at: float

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.leases.renew(self.message_id, self.expires_at)


class Acked(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    attempt: int
    status: str
    note: Json

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        receipt = state.receipts[self.message_id]
        receipt.acked_fence, receipt.acked_status = self.fence, sys.intern(self.status)
        if self.status != "received":
            state.leases.release(self.message_id)
        if self.status in FINAL_STATUSES:
            del state.messages[self.message_id]


class Expired(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    revoked: bool

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.leases.release(self.message_id)
        # A `received` under the dead fence is no longer a success to repeat.
        state.receipts[self.message_id].acked_fence = ""


class Returned(_Fact, frozen=True):
    """After a lost lease or a `retryable`, the message waits again. It is not an event of its own."""

    message_id: str

    def apply(self, state: RunState, at: float) -> None:
        state.enqueue(self.message_id)


class Parked(_Fact, frozen=True):
    message_id: str
    to: str
    attempts: int

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.parked[self.message_id] = None


class Requeued(_Fact, frozen=True):
    message_id: str

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        del state.parked[self.message_id]
        message = state.messages[self.message_id]
        message.attempts_before_requeue = message.attempts
        state.enqueue(self.message_id)


class HintTaken(_Fact, frozen=True):
    name: str

    def apply(self, state: RunState, at: float) -> None:
        state.seats[self.name].hints -= 1


class WakeupDropped(_Fact, frozen=True):
    message_id: str
    to: str

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.armed.remove("drop_wakeup")
        state.seats[self.to].hints -= 1
        state.seats[self.to].unwoken = True


class Roused(_Fact, frozen=True):
    name: str

    def apply(self, state: RunState, at: float) -> None:
        state.seats[self.name].unwoken = False


class AckDropped(_Fact, frozen=True):
    message_id: str
    claimant: str

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.armed.remove("lost_ack")


class Duplicated(_Fact, frozen=True):
    """A finished message waits again. It becomes an event when it is offered."""

    message_id: str
    message: Message

    def apply(self, state: RunState, at: float) -> None:
        state.armed.remove("duplicate_delivery")
        state.messages[self.message_id] = msgspec.structs.replace(
            self.message,
            order=state.event_count,
            attempts_before_requeue=self.message.attempts,
            duplicate=True,
        )
        state.enqueue(self.message_id)


class Finished(_Fact, frozen=True):
    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.finished = True
        state.receipts = {}
        state.messages = {message_id: state.messages[message_id] for message_id in state.parked}
        state.leases = type(state.leases)()
        for member in state.seats.values():
            member.inbox = []


class Observed(_Fact, frozen=True):
    """An event that changes nothing."""

    observer: str
    kind: str
    subject: str
    detail: Json


class Attempted(_Fact, frozen=True):
    """An intent that came to nothing. Those that took effect are read from the facts that they caused."""

    actor: str
    action: str
    payload: Json

    def apply(self, state: RunState, at: float) -> None:
        pass


RunFact = (
    Created
    | Joined
    | Granted
    | Accepted
    | Claimed
    | Renewed
    | Acked
    | Expired
    | Returned
    | Parked
    | Requeued
    | HintTaken
    | WakeupDropped
    | Roused
    | AckDropped
    | Duplicated
    | Finished
    | Observed
    | Attempted
)
