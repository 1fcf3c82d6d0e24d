"""A run's log: each kind of fact, and how it changes the state.

Facts are stored as arrays led by their tag. A stored tag keeps its fields, and new ones go last with a
default, so every old log stays readable.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct

from protocol.envelopes import encode
from protocol.grants import Grant, PinnedIdentity
from protocol.mailbox import RunProfile
from protocol.records import Json
from town.coordinator.runs.state import Inbox, Member, Message, RunState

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


class Sent(_Fact, frozen=True):
    sender: str
    messages: list[tuple[str, str, str, Raw]]
    """The id, recipient, kind and body of each."""

    def apply(self, state: RunState, at: float) -> None:
        sender, messages, seats, entry = self.sender, state.messages, state.seats, state.entry
        for order, (message_id, to, kind, body) in enumerate(self.messages, state.event_count + 1):
            messages[message_id] = Message(order, sender, to, kind, body, at, entry)
            member = seats[to]
            member.inbox.unclaimed.append(message_id)
            member.hints += 1
        state.event_count += len(self.messages)

    def one_by_one(self) -> Iterator["Accepted"]:
        for message_id, to, kind, body in self.messages:
            yield Accepted(message_id, self.sender, to, kind, msgspec.json.decode(body))


class Leased(_Fact, frozen=True):
    """The claimant's oldest messages, under one lease. Each has a fence of its own."""

    claimant: str
    holder: str
    fence: str
    expires_at: float
    message_ids: list[str]
    attempts: list[int]

    def apply(self, state: RunState, at: float) -> None:
        ids, inbox, messages = self.message_ids, state.seats[self.claimant].inbox, state.messages
        assert inbox.oldest(len(ids)) == ids, "claims take the oldest messages"
        inbox.take(len(ids))
        lease = state.lease(ids, self.holder, self.expires_at)
        for message_id, attempt, fence in zip(ids, self.attempts, self._fences(), strict=True):
            message = messages[message_id]
            message.attempts, message.lease, message.fence = attempt, lease, fence
        state.event_count += len(ids)

    def one_by_one(self) -> Iterator["Claimed"]:
        for message_id, attempt, fence in zip(self.message_ids, self.attempts, self._fences(), strict=True):
            yield Claimed(message_id, self.claimant, self.holder, fence, attempt, self.expires_at)

    def _fences(self) -> list[str]:
        return [self.fence, *[f"{self.fence}-{place}" for place in range(1, len(self.message_ids))]]


class Settled(_Fact, frozen=True):
    claimant: str
    acks: list[tuple[str, str, int, str, Json]]
    """The message's id, fence, attempt, status and note of each."""

    def apply(self, state: RunState, at: float) -> None:
        messages, done, release = state.messages, state.done, state.release
        for message_id, fence, _, status, _ in self.acks:
            message = messages[message_id]
            message.acked_fence, message.acked_status = fence, status
            if status != "received":
                release(message_id, message)
            if status in FINAL_STATUSES:
                done[message_id] = messages.pop(message_id)
        state.event_count += len(self.acks)

    def one_by_one(self) -> Iterator["Acked"]:
        for message_id, *rest in self.acks:
            yield Acked(message_id, self.claimant, *rest)  # type: ignore[arg-type]


class Accepted(_Fact, frozen=True):
    """One message of a `Sent`. Format 1 stored this and the next two in place of batches."""

    message_id: str
    sender: str
    to: str
    kind: str
    body: Json

    def apply(self, state: RunState, at: float) -> None:
        self.as_batch().apply(state, at)

    def as_batch(self) -> Sent:
        return Sent(self.sender, [(self.message_id, self.to, self.kind, Raw(encode(self.body)))])


class Claimed(_Fact, frozen=True):
    message_id: str
    claimant: str
    holder: str
    fence: str
    attempt: int
    expires_at: float

    def apply(self, state: RunState, at: float) -> None:
        ids, attempts = [self.message_id], [self.attempt]
        Leased(self.claimant, self.holder, self.fence, self.expires_at, ids, attempts).apply(state, at)


class Acked(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    attempt: int
    status: str
    note: Json

    def apply(self, state: RunState, at: float) -> None:
        self.as_batch().apply(state, at)

    def as_batch(self) -> Settled:
        return Settled(self.claimant, [(self.message_id, self.fence, self.attempt, self.status, self.note)])


class Renewed(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    expires_at: float

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        message = state.messages[self.message_id]
        holder = state.leases.live[message.lease].holder
        state.release(self.message_id, message)
        message.lease = state.lease([self.message_id], holder, self.expires_at)


class Expired(_Fact, frozen=True):
    message_id: str
    claimant: str
    fence: str
    revoked: bool

    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        message = state.messages[self.message_id]
        state.release(self.message_id, message)
        # A `received` under the dead fence is no longer a success to repeat.
        message.acked_fence = ""


class Returned(_Fact, frozen=True):
    """After a lost lease or a `retryable`, the message waits again. It is not an event of its own."""

    message_id: str

    def apply(self, state: RunState, at: float) -> None:
        state.put_back(self.message_id)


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
        state.put_back(self.message_id)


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

    def apply(self, state: RunState, at: float) -> None:
        state.armed.remove("duplicate_delivery")
        message = state.messages[self.message_id] = state.done.pop(self.message_id)
        message.order, message.attempts_before_requeue = state.event_count, message.attempts
        message.duplicate = True
        state.seats[message.to].inbox.unclaimed.append(self.message_id)
        state.seats[message.to].hints += 1


class Finished(_Fact, frozen=True):
    def apply(self, state: RunState, at: float) -> None:
        state.event_count += 1
        state.finished = True
        state.done, state.archive, state.leased = {}, {}, {}
        state.messages = {message_id: state.messages[message_id] for message_id in state.parked}
        state.leases = type(state.leases)()
        for member in state.seats.values():
            member.inbox = Inbox()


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
    | Sent
    | Leased
    | Settled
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
