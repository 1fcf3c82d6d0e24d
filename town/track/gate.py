"""Faults at the boundary between an agent and the town. The agent does not cooperate, and cannot tell."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import trio

from protocol import mailbox as m
from protocol.envelopes import Call, Reply
from protocol.operations import OPERATIONS, Operation, runs
from protocol.refusals import Refused
from town.coordinator.runs import internal
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.machine import RunMachine
from town.coordinator.scopes import Scopes
from town.service.dispatcher import Caller, Handler, Handlers, HangUp
from town.track.profile import BoundaryFault, TrackProfile

# The connection makes these on a subscriber's behalf. They are not the agent's requests.
_NOT_THE_AGENTS = (internal.PULL.name, internal.ROUSE.name)
_ITEM_OPERATIONS: dict[str, Operation[Any, Any]] = {
    runs.SEND_MANY.name: runs.SEND,
    runs.ACK_MANY.name: runs.ACK,
}
# Leases run on the wall clock, and sleeps on another.
_CLOCK_SLACK_S = 0.02


@dataclass(frozen=True)
class DaemonPlan:
    run_id: str
    profile: TrackProfile
    store: Path
    killers: Mapping[str, Callable[[], None]]
    """How to kill each participant whose process Town owns."""
    network: bool


class Gate:
    def __init__(self, plan: DaemonPlan, scopes: Scopes, nursery: trio.Nursery) -> None:
        profile = plan.profile
        self._plan = plan
        self._scopes = scopes
        self._nursery = nursery
        self._to_crash = profile.player("seller") if "crash_after_claim" in profile.named_faults else None
        self._planned = profile.boundary_faults
        self._handlers: Handlers = {}
        self._names: dict[str, str] = {}
        self._sessions: dict[str, str] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._given: defaultdict[str, dict[str, m.Renew]] = defaultdict(dict)
        """The claims that each participant was given and has not settled, even those that have lapsed."""
        self._dying: set[str] = set()
        self._in_flight: defaultdict[str, set[trio.CancelScope]] = defaultdict(set)

    def guard(self, handlers: Handlers) -> Handlers:
        self._handlers = handlers
        return {operation: partial(self._admit, handler) for operation, handler in handlers.items()}

    async def fence_off(self, name: str) -> None:
        self._silence(name)
        run_id = self._plan.run_id
        revoked = await self._scopes.call(RunMachine, run_id, internal.REVOKE, internal.Revoke(name))
        for lease in (self._given.pop(name, {}) | {it.fence: it for it in revoked}).values():
            await self._present(name, lease)
        self._dying.discard(name)

    async def _admit(self, handler: Handler, caller: Caller, calls: list[Call]) -> list[Reply]:
        name = self._names.get(caller.session)
        no_fault_left = not (self._to_crash or self._planned or self._dying)
        if name is not None and no_fault_left and all(call.op != runs.JOIN.name for call in calls):
            return await self._forward(name, handler, caller, calls)
        replies = []
        for call in calls:
            if name is None or call.op == runs.JOIN.name:
                (reply,) = await handler(caller, [call])
                self._learn_session(call, reply)
            elif call.op == runs.CLAIM_MANY.name:
                reply = await self._watch_acks_and_claim(name, handler, caller, call)
            elif call.op in _ITEM_OPERATIONS:
                reply = await self._watch_items(name, handler, caller, call)
            else:
                reply = await self._watch(name, handler, caller, call)
            replies.append(reply)
        return replies

    def _learn_session(self, call: Call, reply: Reply) -> None:
        if call.op == runs.JOIN.name and reply.error is None:
            joined = runs.JOIN.answer(reply)
            self._names[joined.session] = joined.participant_id
            self._sessions[joined.participant_id] = joined.session

    async def _watch_acks_and_claim(self, name: str, handler: Handler, caller: Caller, call: Call) -> Reply:
        try:
            request = runs.CLAIM_MANY.read(call)
            acks, claim = m.AckMany(request.acks), m.ClaimMany(request.limit, request.wait)
            acked = await self._watch_items(name, self._handlers[runs.ACK], caller, runs.ACK_MANY.call(acks))
            refused = runs.ACK_MANY.answer(acked).refused
            claimed = await self._watch(name, handler, caller, runs.CLAIM_MANY.call(claim))
            return Reply.of(call, m.Claims(runs.CLAIM_MANY.answer(claimed).claims, refused))
        except Refused as refusal:
            return Reply.refusing(call, refusal)

    async def _watch_items(self, name: str, handler: Handler, caller: Caller, call: Call) -> Reply:
        """Each item of a batch is a boundary of its own."""
        try:
            items = OPERATIONS[call.op].read(call).items
        except Refused as refusal:
            return Reply.refusing(call, refusal)
        refused = {}
        for position, item in enumerate(items):
            reply = await self._watch(name, handler, caller, _ITEM_OPERATIONS[call.op].call(item))
            if reply.error is not None:
                if reply.error["code"] in OPERATIONS[call.op].errors:
                    return Reply(call.id, error=reply.error)
                refused[position] = reply.error
        return Reply.of(call, m.Refusals(refused))

    async def _watch(self, name: str, handler: Handler, caller: Caller, call: Call) -> Reply:
        if name in self._dying:
            raise HangUp
        if name == self._to_crash and self._given[name] and call.op not in _NOT_THE_AGENTS:
            self._to_crash = None
            await self._strike(name, {"action": "kill", "at": call.op})
        fault = await self._due(name, call.op) if call.op in (runs.SEND.name, runs.ACK.name) else None
        if fault is not None and fault.action in ("kill", "disconnect"):
            await self._strike(name, _described(fault))
        (reply,) = await self._forward(name, handler, caller, [call])
        if claims := _claims_in(call, reply):
            if name == self._to_crash and name not in self._plan.killers:
                await self._withhold(name, claims)
                return await self._watch(name, handler, caller, call)
            self._given[name] |= {it.fence: m.Renew(it.message_id, it.fence) for it in claims}
            fault = await self._due(name, runs.CLAIM.name)
        elif fence := _fence_used_up(call, reply):
            self._given[name].pop(fence, None)
        if fault is not None:
            await self._strike(name, _described(fault))
        return reply

    async def _forward(self, name: str, handler: Handler, caller: Caller, calls: list[Call]) -> list[Reply]:
        in_flight = self._in_flight[name]
        with trio.CancelScope() as alive:
            in_flight.add(alive)
            try:
                return await handler(caller, calls)
            finally:
                in_flight.remove(alive)
        raise HangUp

    async def _due(self, name: str, at: str) -> BoundaryFault | None:
        self._counts[name, at] += 1
        for fault in self._planned:
            if (fault.participant, fault.at, fault.nth) == (name, at, self._counts[name, at]):
                if name in self._plan.killers or not fault.action.startswith("kill"):
                    return fault
                await self._record("fault_skipped", name, _described(fault))
        return None

    async def _strike(self, name: str, fault: dict[str, Any]) -> None:
        killing = fault["action"].startswith("kill")
        if killing:
            self._silence(name)
        with trio.CancelScope(shield=True):
            await self._record("fault_injected", name, fault)
        if killing:
            self._plan.killers[name]()
        raise HangUp

    def _silence(self, name: str) -> None:
        """A dead process's waiting calls must not claim what is meant for its successor."""
        self._dying.add(name)
        for call in self._in_flight[name]:
            call.cancel()

    async def _withhold(self, name: str, claims: list[m.Claim]) -> None:
        """Stand in for a crash: the agent never sees these claims, so their leases lapse."""
        self._to_crash = None
        for claim in claims:
            self._nursery.start_soon(self._present_once_lapsed, name, claim)
            await self._record("claim_withheld", claim.message_id, {"claimant": name, "fence": claim.fence})

    async def _present_once_lapsed(self, name: str, claim: m.Claim) -> None:
        await trio.sleep(max(0.0, claim.lease_expires_at - time.time()) + _CLOCK_SLACK_S)
        await self._present(name, m.Renew(claim.message_id, claim.fence))

    async def _present(self, name: str, lease: m.Renew) -> None:
        """The evaluator reads the outcome from the log, where an accepted ack would show as Town's error."""
        ack = m.Ack(lease.message_id, lease.fence, "processed", {"presented_by": "town"})
        with suppress(Refused):
            caller = hash_secret(self._sessions[name])
            await self._scopes.call(RunMachine, self._plan.run_id, runs.ACK, ack, caller)

    async def _record(self, kind: str, subject: str, detail: dict[str, Any]) -> None:
        event = m.NewEvent("town", kind, subject, detail)
        await self._scopes.call(RunMachine, self._plan.run_id, runs.ADD_EVENT, event)


def _described(fault: BoundaryFault) -> dict[str, Any]:
    return {"action": fault.action, "at": fault.at, "nth": fault.nth}


def _fence_used_up(call: Call, reply: Reply) -> str | None:
    if reply.error is not None or call.op != runs.ACK.name:
        return None
    ack = runs.ACK.read(call)
    return None if ack.status == "received" else ack.fence


def _claims_in(call: Call, reply: Reply) -> list[m.Claim]:
    if reply.error is None and call.op == runs.CLAIM_MANY.name:
        return runs.CLAIM_MANY.answer(reply).claims
    if reply.error is not None or call.op not in (runs.CLAIM.name, internal.PULL.name):
        return []
    if call.op == internal.PULL.name and internal.PULL.read(call).resume:
        return []
    found = msgspec.json.decode(reply.result, type=list[m.Claim] | m.Claim | None)
    return [found] if isinstance(found, m.Claim) else found or []
