"""The part of a run's machine that delivers: send, claim, renew and ack, and the three mailbox faults."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from protocol import mailbox as m
from protocol.operations import Nothing, Operation, runs
from protocol.refusals import Refused
from town.base.text import unknown
from town.coordinator.machine import Wait, handles
from town.coordinator.runs import facts, internal
from town.coordinator.runs.admission import Admission
from town.coordinator.runs.state import Member, content_of

T = TypeVar("T")

# A push stays well under the frame limit, whatever the window.
_PUSH_BYTES_MAX = 4 << 20
_RECORDED = m.Recorded(True)


class Mailboxes(Admission):
    """Each participant's name is the topic on which its waiting calls are woken."""

    @handles(runs.SEND)
    def send(self, caller: str, request: m.Send) -> m.Accepted:
        return self._accept(self.admit(caller, runs.SEND, request), request)

    @handles(runs.SEND_MANY)
    def send_many(self, caller: str, request: m.SendMany) -> m.Refusals:
        return _each(self._accept, self.admit(caller, runs.SEND_MANY, request), request.items)

    def _accept(self, member: Member, request: m.Send) -> m.Accepted:
        state, message_id, to = self.state, request.message_id, request.to
        if message_id in state.receipts or to not in state.seats:
            return self._replay_or_refuse(member, request)
        self.record(facts.Accepted(message_id, member.name, to, request.kind, request.body))
        if "drop_wakeup" in state.armed and (to == state.subject if state.subject else self._sells(to)):
            self.record(facts.WakeupDropped(message_id, to))
        else:
            self.woken.add(to)
        return m.Accepted(message_id, self.now, False)

    @handles(runs.NOTIFY)
    def notify(self, caller: str, request: m.Notify) -> m.Hint | Wait:
        member = self.admit(caller, runs.NOTIFY, request)
        if member.hints:
            self.record(facts.HintTaken(member.name))
            return m.Hint(True)
        return Wait(member.name) if request.wait > 0 else m.Hint(False)

    @handles(runs.CLAIM)
    def claim(self, caller: str, request: Nothing) -> m.Claim | None:
        member = self.admit(caller, runs.CLAIM, request)
        self._rouse(member)
        if not member.inbox:
            self.attempted(member, runs.CLAIM, request)
            return None
        return self._lease_oldest(member, member.name)

    @handles(internal.PULL)
    def pull(self, caller: str, request: internal.Pull) -> list[m.Claim] | Wait:
        member = self.admit(caller, internal.PULL, request)
        holder = f"{len(member.name)}:{member.name}/{request.consumer}"
        held = self.state.leases.held_by(holder)
        if request.resume:
            return [self._claim_of(message_id) for message_id in held]
        room, size, claims = request.window - len(held), 0, list[m.Claim]()
        while member.inbox and len(claims) < room and size < _PUSH_BYTES_MAX and not member.unwoken:
            size += self.state.messages[member.inbox[0][1]].size
            claims.append(self._lease_oldest(member, holder))
        return claims or Wait(member.name)

    @handles(internal.ROUSE)
    def rouse(self, caller: str, request: Nothing) -> None:
        self._rouse(self.admit(caller, internal.ROUSE, request))

    @handles(runs.RENEW)
    def renew(self, caller: str, request: m.Renew) -> m.Renewed:
        member = self.admit(caller, runs.RENEW, request)
        if not self._holds(member, request):
            self._refuse_fence(member, runs.RENEW, request)
        expires_at = self.now + self.profile.lease_seconds
        self.record(facts.Renewed(request.message_id, member.name, request.fence, expires_at))
        return m.Renewed(expires_at)

    @handles(runs.ACK)
    def ack(self, caller: str, request: m.Ack) -> m.Recorded:
        return self._settle(self.admit(caller, runs.ACK, request), request)

    @handles(runs.ACK_MANY)
    def ack_many(self, caller: str, request: m.AckMany) -> m.Refusals:
        return _each(self._settle, self.admit(caller, runs.ACK_MANY, request), request.items)

    def _settle(self, member: Member, request: m.Ack) -> m.Recorded:
        state, message_id, status = self.state, request.message_id, request.status
        if status not in m.ACK_STATUSES:
            self.attempted(member, runs.ACK, request)
            raise Refused("unknown_status", unknown("status", status, m.ACK_STATUSES))
        last = state.receipts.get(message_id)
        if (
            last
            and last.acked_fence == request.fence
            and (last.acked_status, last.to) == (status, member.name)
        ):
            self.attempted(member, runs.ACK, request)
            return _RECORDED
        if not self._holds(member, request):
            self._refuse_fence(member, runs.ACK, request)
        if "lost_ack" in state.armed and status == "processed" and state.subject in (None, member.name):
            self.attempted(member, runs.ACK, request)
            self.record(facts.AckDropped(message_id, member.name))
            raise Refused("ack_lost")
        message = state.messages[message_id]
        self.record(
            facts.Acked(message_id, member.name, request.fence, message.attempts, status, request.note)
        )
        if status == "retryable":
            self._return_or_park(message_id)
        elif "duplicate_delivery" in state.armed and status == "processed" and self._sells(member.name):
            self.record(facts.Duplicated(message_id, message))
        self.woken.add(member.name)
        return _RECORDED

    def on_time(self) -> None:
        while (due := self.state.leases.next_expiry())[0] <= self.now:
            self.end_lease(due[1], revoked=False)

    def due_at(self) -> float:
        return self.state.leases.next_expiry()[0]

    def end_lease(self, message_id: str, *, revoked: bool) -> None:
        claimant = self.state.messages[message_id].to
        self.record(facts.Expired(message_id, claimant, self.state.leases.live[message_id].fence, revoked))
        self._return_or_park(message_id)
        self.woken.add(claimant)

    def _replay_or_refuse(self, member: Member, request: m.Send) -> m.Accepted:
        message_id = request.message_id
        self.attempted(member, runs.SEND, request)
        receipt = self.state.receipts.get(message_id)
        if receipt is None:
            self.observe("unknown_recipient_rejected", message_id, sender=member.name, to=request.to)
            raise Refused(
                "unknown_recipient", unknown("recipient", request.to, self.state.seats), to=request.to
            )
        if receipt.content != content_of(member.name, request.to, request.kind, request.body)[0]:
            self.observe("identity_reuse_rejected", message_id, sender=member.name)
            raise Refused("identity_reuse", message_id=message_id)
        self.observe("replay_returned", message_id, sender=member.name)
        return m.Accepted(message_id, receipt.accepted_at, True)

    def _lease_oldest(self, member: Member, holder: str) -> m.Claim:
        message_id = member.inbox[0][1]
        message, fence = self.state.messages[message_id], self.state.leases.next_fence()
        expires_at = self.now + self.profile.lease_seconds
        self.record(facts.Claimed(message_id, member.name, holder, fence, message.attempts + 1, expires_at))
        if message.duplicate:
            self.observe("duplicate_offered", message_id, fault="duplicate_delivery", fence=fence)
        return self._claim_of(message_id)

    def _claim_of(self, message_id: str) -> m.Claim:
        message, lease = self.state.messages[message_id], self.state.leases.live[message_id]
        assert lease.expires_at is not None
        return m.Claim(
            message_id,
            message.kind,
            message.body,
            message.sender,
            message.attempts,
            lease.fence,
            lease.expires_at,
            message.duplicate,
        )

    def _holds(self, member: Member, request: m.Ack | m.Renew) -> bool:
        state, message_id = self.state, request.message_id
        live = state.leases.holds(message_id, request.fence, self.now)
        return live and state.messages[message_id].to == member.name

    def _refuse_fence(
        self, member: Member, operation: Operation[Any, Any], request: m.Ack | m.Renew
    ) -> NoReturn:
        self.attempted(member, operation, request)
        self.observe("stale_fence_rejected", request.message_id, participant=member.name, fence=request.fence)
        raise Refused("stale_fence", message_id=request.message_id)

    def _return_or_park(self, message_id: str) -> None:
        message = self.state.messages[message_id]
        if message.attempts - message.attempts_before_requeue >= self.profile.attempts_max:
            self.record(facts.Parked(message_id, message.to, message.attempts))
        else:
            self.record(facts.Returned(message_id))

    def _rouse(self, member: Member) -> None:
        if member.unwoken:
            self.record(facts.Roused(member.name))
            self.woken.add(member.name)

    def _sells(self, name: str) -> bool:
        return self.profile.roles[name] == "seller"


def _each(handle: Callable[[Member, T], object], member: Member, items: list[T]) -> m.Refusals:
    refused = {}
    for position, item in enumerate(items):
        try:
            handle(member, item)
        except Refused as refusal:
            refused[position] = refusal.error()
    return m.Refusals(refused)
