"""A message's way from one agent to another, through the layers."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from protocol.records import Json
from town.lab.faults import Byzantine
from town.lab.layers.interfaces import Envelope
from town.lab.rules import FaultRule, altered
from town.lab.world import World

_REPLAY_AFTER_S = 1.0


class Post:
    def __init__(self, world: World) -> None:
        self.sent = 0
        self.latencies = array("d")
        self._world = world
        self._layers = world.layers
        self._liars: dict[str, list[FaultRule[Byzantine]]] = {}
        self.on_send: Callable[[Envelope], object] | None = None
        """Told of each message, in time to arm a fault for it."""

    def arm(self, index: int, fault: Byzantine) -> None:
        for name in self._world.roster.members(fault.agent):
            rule = FaultRule(self._world, index, replace(fault, agent=name))
            self._liars.setdefault(name, []).append(rule)

    def send(
        self, sender: str, to: str, kind: str, body: Json, conversation: str | None, message_id: str | None
    ) -> str:
        """Sign and send, and return the message's id. `body` must be the town's own copy."""
        envelope = self._layers.communication.envelope(sender, to, kind, body, conversation)
        if message_id is not None:
            envelope.message_id = message_id
        if self.on_send is not None:
            self.on_send(envelope)
        if sender not in self._liars or self._let_lie(envelope):
            self._dispatch(envelope)
        return envelope.message_id

    def admit(self, envelope: Envelope) -> bool:
        """Check an envelope that has arrived, and record what becomes of it."""
        sender, message_id = envelope.sender, envelope.message_id
        if not self._layers.auth.verify(sender, envelope.signed_bytes(), envelope.signature, message_id):
            self.drop(envelope, "signature")
            return False
        detail = {"from": sender, "to": envelope.to, "kind": envelope.kind, "body": envelope.body}
        self._world.record("town", "message_delivered", message_id, detail)
        self.latencies.append(self._world.timeline.now - envelope.sent_at)
        return True

    def drop(self, envelope: Envelope, reason: str) -> None:
        detail = {"from": envelope.sender, "to": envelope.to, "kind": envelope.kind, "reason": reason}
        self._world.record("town", "message_dropped", envelope.message_id, detail)

    def _dispatch(self, envelope: Envelope) -> None:
        sender, to = envelope.sender, envelope.to
        detail = {
            "from": sender,
            "to": to,
            "kind": envelope.kind,
            "conversation": envelope.conversation,
            "body": envelope.body,
        }
        envelope.signature = self._layers.auth.sign_as(sender, envelope.signed_bytes())
        self.sent += 1
        self._world.record("town", "message_sent", envelope.message_id, detail)
        self._layers.transport.send(sender, to, envelope)

    def _let_lie(self, envelope: Envelope) -> bool:
        """Apply the sender's byzantine faults, before signing. False if it withholds the message."""
        lies = [
            rule
            for rule in self._liars[envelope.sender]
            if rule.counts(envelope.sender, envelope.to, envelope.kind)
        ]
        withheld = [rule for rule in lies if rule.fault.behavior == "withhold"]
        for rule in withheld or lies:
            if rule.fault.behavior == "equivocate":
                if rule.matched % 2 == 0:
                    continue
                envelope.body = altered(envelope.body, rule.fault)
            elif rule.fault.behavior == "replay":
                self._world.schedule(_REPLAY_AFTER_S, partial(self._replay, envelope))
            detail = {"behavior": rule.fault.behavior, "to": envelope.to, "kind": envelope.kind}
            self._world.record("town", "agent_lied", envelope.sender, detail | {"faults": [rule.index]})
        return not withheld

    def _replay(self, old: Envelope) -> None:
        """The same words under a new id and signature, which no check of ids can tell from a new message."""
        self._dispatch(
            self._layers.communication.envelope(old.sender, old.to, old.kind, old.body, old.conversation)
        )
