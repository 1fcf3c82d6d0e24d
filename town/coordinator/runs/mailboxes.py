"""The part of a run's machine that delivers: send, claim, renew and ack, and the three mailbox faults.

It works by the batch, and a single call is a batch of one. Neighbouring items that simply succeed share a
fact. Any other item ends that fact, so the log keeps the order of the request.
"""

from typing import Any

import msgspec
from msgspec import Raw

from protocol import mailbox as m
from protocol.envelopes import encode
from protocol.operations import Nothing, Operation, runs
from protocol.refusals import Refused
from town.base.text import unknown
from town.coordinator.machine import Wait, handles
from town.coordinator.runs import facts, internal
from town.coordinator.runs.admission import Admission
from town.coordinator.runs.recall import recall_archived
from town.coordinator.runs.state import Member, Message

# A push stays well under the frame limit, whatever the window.
_PUSH_BYTES_MAX = 4 << 20
# A character of a name takes at most this in JSON.
_ESCAPED_BYTES_MAX = 6
_RECORDED = m.Recorded(True)
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Mailboxes(Admission):
    """Each participant's name is the topic on which its waiting calls are woken."""

    @handles(runs.SEND)
    def send(self, caller: str, request: m.Send) -> m.Accepted:
        outcome = self._accept(self.admit(caller, runs.SEND, request), [request]).get(0)
        if isinstance(outcome, Refused):
            raise outcome
        return outcome or m.Accepted(request.message_id, self.now, False)

    @handles(runs.SEND_MANY)
    def send_many(self, caller: str, request: m.SendMany) -> m.Refusals:
        outcomes = self._accept(self.admit(caller, runs.SEND_MANY, request), request.items)
        return m.Refusals({place: it.error() for place, it in outcomes.items() if isinstance(it, Refused)})

    @handles(runs.NOTIFY)
    def notify(self, caller: str, request: m.Notify) -> m.Hint | Wait:
        member = self.admit(caller, runs.NOTIFY, request)
        if member.hints:
            self.record(facts.HintTaken(member.name))
            return m.Hint(True)
        return Wait(member.name) if request.wait > 0 else m.Hint(False)

    @handles(runs.CLAIM)
    def claim(self, caller: str, request: Nothing) -> m.Claim | None:
        return next(iter(self._claim(self.admit(caller, runs.CLAIM, request), 1)), None)

    @handles(runs.CLAIM_MANY)
    def claim_many(self, caller: str, request: m.ClaimMany) -> m.Claims:
        member, refusals = self.admit(caller, runs.CLAIM_MANY, request), {}
        if request.acks:
            refusals = self._settle(self.admit(caller, runs.ACK_MANY, m.AckMany(request.acks)), request.acks)
        refused = {place: refusal.error() for place, refusal in refusals.items()}
        return m.Claims(self._claim(member, request.limit), refused)

    @handles(internal.AWAIT_WORK)
    def await_work(self, caller: str, request: Nothing) -> Wait | None:
        member = self.admit(caller, internal.AWAIT_WORK, request)
        return Wait(member.name) if member.unwoken or not member.inbox else None

    @handles(internal.PULL)
    def pull(self, caller: str, request: internal.Pull) -> list[m.Claim] | Wait:
        member = self.admit(caller, internal.PULL, request)
        holder = f"{len(member.name)}:{member.name}/{request.consumer}"
        held = [self.state.leased[lease] for lease in self.state.leases.held_by(holder)]
        if request.resume:
            return [claim for message_ids in held for claim in self._claims_of(list(message_ids))]
        room = request.window - sum(map(len, held))
        if room <= 0 or member.unwoken or not member.inbox:
            return Wait(member.name)
        return self._lease_oldest(member, holder, room)

    @handles(internal.ROUSE)
    def rouse(self, caller: str, request: Nothing) -> None:
        self._rouse(self.admit(caller, internal.ROUSE, request))

    @handles(runs.RENEW)
    def renew(self, caller: str, request: m.Renew) -> m.Renewed:
        member = self.admit(caller, runs.RENEW, request)
        if not self._held(member, request):
            raise self._stale_fence(member, runs.RENEW, request)
        expires_at = self.now + self.profile.lease_seconds
        self.record(facts.Renewed(request.message_id, member.name, request.fence, expires_at))
        return m.Renewed(expires_at)

    @handles(runs.ACK)
    def ack(self, caller: str, request: m.Ack) -> m.Recorded:
        if refusal := self._settle(self.admit(caller, runs.ACK, request), [request]).get(0):
            raise refusal
        return _RECORDED

    @handles(runs.ACK_MANY)
    def ack_many(self, caller: str, request: m.AckMany) -> m.Refusals:
        refusals = self._settle(self.admit(caller, runs.ACK_MANY, request), request.items)
        return m.Refusals({place: refusal.error() for place, refusal in refusals.items()})

    def on_entry(self, seq: int) -> None:
        self.state.begin_entry(seq)

    def on_time(self) -> None:
        while (due := self.state.leases.next_expiry())[0] <= self.now:
            for message_id in list(self.state.leased[due[1]]):
                self.end_lease(message_id, revoked=False)

    def due_at(self) -> float:
        return self.state.leases.next_expiry()[0]

    def end_lease(self, message_id: str, *, revoked: bool) -> None:
        message = self.state.messages[message_id]
        self.record(facts.Expired(message_id, message.to, message.fence, revoked))
        self._return_or_park(message_id)
        self.woken.add(message.to)

    # Sending

    def _accept(self, member: Member, sends: list[m.Send]) -> dict[int, m.Accepted | Refused]:
        """The outcome of each that was not new, by its position."""
        state, outcomes = self.state, {}
        messages, done, seats = state.messages, state.done, state.seats
        archived = recall_archived(self, [send.message_id for send in sends])
        new: dict[str, tuple[str, str, str, Raw]] = {}
        for position, send in enumerate(sends):
            key, to = send.message_id, send.to
            if key in messages or key in new or key in done or key in archived or to not in seats:
                self._record_sent(member, new)
                outcomes[position] = self._replay_or_refuse(member, send, self._find(key, archived))
            else:
                new[key] = (key, to, send.kind, Raw(encode(send.body)))
                if "drop_wakeup" in state.armed and self._loses_wakeup(to):
                    self._record_sent(member, new)
                    self.record(facts.WakeupDropped(key, to))
        self._record_sent(member, new)
        return outcomes

    def _record_sent(self, member: Member, new: dict[str, tuple[str, str, str, Raw]]) -> None:
        if rows := list(new.values()):
            new.clear()
            self.record(facts.Sent(member.name, rows))
            self.woken.update([row[1] for row in rows])

    def _replay_or_refuse(self, member: Member, send: m.Send, first: Message | None) -> m.Accepted | Refused:
        message_id = send.message_id
        self.attempted(member, runs.SEND, send)
        if first is None:
            self.observe("unknown_recipient_rejected", message_id, sender=member.name, to=send.to)
            return Refused("unknown_recipient", unknown("recipient", send.to, self.state.seats), to=send.to)
        content = _encode_sorted((first.sender, first.to, first.kind, msgspec.json.decode(first.body)))
        if content != _encode_sorted((member.name, send.to, send.kind, send.body)):
            self.observe("identity_reuse_rejected", message_id, sender=member.name)
            return Refused("identity_reuse", message_id=message_id)
        self.observe("replay_returned", message_id, sender=member.name)
        return m.Accepted(message_id, first.accepted_at, True)

    # Claiming

    def _claim(self, member: Member, count: int) -> list[m.Claim]:
        self._rouse(member)
        if not member.inbox:
            self.attempted(member, runs.CLAIM, Nothing())
            return []
        return self._lease_oldest(member, member.name, count)

    def _lease_oldest(self, member: Member, holder: str, count: int) -> list[m.Claim]:
        state, message_ids, attempts, size = self.state, member.inbox.oldest(count), [], 0
        for message_id in message_ids:
            message = state.messages[message_id]
            attempts.append(message.attempts + 1)
            names = len(message_id) + len(message.kind) + len(message.sender)
            size += len(message.body) + _ESCAPED_BYTES_MAX * names
            if size > _PUSH_BYTES_MAX:
                break
        del message_ids[len(attempts) :]
        fence, expires_at = state.leases.next_fence(), self.now + self.profile.lease_seconds
        self.record(facts.Leased(member.name, holder, fence, expires_at, message_ids, attempts))
        claims = self._claims_of(message_ids)
        for claim in claims:
            if claim.duplicate:
                self.observe(
                    "duplicate_offered", claim.message_id, fault="duplicate_delivery", fence=claim.fence
                )
        return claims

    def _claims_of(self, message_ids: list[str]) -> list[m.Claim]:
        """They share a lease. Each body stays encoded, since a claim is only ever sent."""
        messages: list[Any] = [self.state.messages[message_id] for message_id in message_ids]
        expires_at: Any = self.state.leases.live[messages[0].lease].expires_at
        return [
            m.Claim(key, it.kind, it.body, it.sender, it.attempts, it.fence, expires_at, it.duplicate)
            for key, it in zip(message_ids, messages, strict=True)
        ]

    def _rouse(self, member: Member) -> None:
        if member.unwoken:
            self.record(facts.Roused(member.name))
            self.woken.add(member.name)

    # Acknowledging

    def _settle(self, member: Member, acks: list[m.Ack]) -> dict[int, Refused]:
        """The refusals, by position."""
        state, refusals = self.state, {}
        archived = recall_archived(
            self, [it.message_id for it in acks if it.message_id not in state.messages]
        )
        faultless = state.armed.isdisjoint(("lost_ack", "duplicate_delivery"))
        final: dict[str, tuple[str, str, int, str, dict[str, Any]]] = {}
        for position, ack in enumerate(acks):
            key, message = ack.message_id, self._held(member, ack)
            if message and ack.status in facts.FINAL_STATUSES and key not in final and faultless:
                final[key] = (key, ack.fence, message.attempts, ack.status, ack.note)
            else:
                self._record_settled(member, list(final.values()))
                final.clear()
                if refusal := self._settle_alone(member, ack, self._find(key, archived)):
                    refusals[position] = refusal
        self._record_settled(member, list(final.values()))
        return refusals

    def _settle_alone(self, member: Member, ack: m.Ack, message: Message | None) -> Refused | None:
        state, message_id, status = self.state, ack.message_id, ack.status
        if status not in m.ACK_STATUSES:
            self.attempted(member, runs.ACK, ack)
            return Refused("unknown_status", unknown("status", status, m.ACK_STATUSES))
        if message and (message.acked_fence, message.acked_status, message.to) == (
            ack.fence,
            status,
            member.name,
        ):
            self.attempted(member, runs.ACK, ack)
            return None
        if not (message and self._held(member, ack)):
            return self._stale_fence(member, runs.ACK, ack)
        if "lost_ack" in state.armed and status == "processed" and state.subject in (None, member.name):
            self.attempted(member, runs.ACK, ack)
            self.record(facts.AckDropped(message_id, member.name))
            return Refused("ack_lost")
        self._record_settled(member, [(message_id, ack.fence, message.attempts, status, ack.note)])
        if status == "retryable":
            self._return_or_park(message_id)
        elif "duplicate_delivery" in state.armed and status == "processed" and self._sells(member.name):
            self.record(facts.Duplicated(message_id))
        return None

    def _record_settled(self, member: Member, acks: list[tuple[str, str, int, str, dict[str, Any]]]) -> None:
        if acks:
            self.record(facts.Settled(member.name, acks))
            self.woken.add(member.name)

    def _held(self, member: Member, request: m.Ack | m.Renew) -> Message | None:
        """The message, if this is its live fence."""
        message = self.state.messages.get(request.message_id)
        if message is None or message.fence != request.fence or message.to != member.name:
            return None
        lease: Any = self.state.leases.live.get(message.lease)
        return message if lease and self.now < lease.expires_at else None

    def _stale_fence(
        self, member: Member, operation: Operation[Any, Any], request: m.Ack | m.Renew
    ) -> Refused:
        self.attempted(member, operation, request)
        self.observe("stale_fence_rejected", request.message_id, participant=member.name, fence=request.fence)
        return Refused("stale_fence", message_id=request.message_id)

    def _return_or_park(self, message_id: str) -> None:
        message = self.state.messages[message_id]
        if message.attempts - message.attempts_before_requeue >= self.profile.attempts_max:
            self.record(facts.Parked(message_id, message.to, message.attempts))
        else:
            self.record(facts.Returned(message_id))

    def _find(self, message_id: str, archived: dict[str, Message]) -> Message | None:
        return (
            self.state.messages.get(message_id) or self.state.done.get(message_id) or archived.get(message_id)
        )

    def _loses_wakeup(self, name: str) -> bool:
        return name == self.state.subject if self.state.subject else self._sells(name)

    def _sells(self, name: str) -> bool:
        return self.profile.roles[name] == "seller"
