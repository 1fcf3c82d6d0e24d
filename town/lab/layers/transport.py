"""The stock transport and communication layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from protocol.records import Json
from town.lab import faults as declared
from town.lab.layers.interfaces import Envelope
from town.lab.rules import FaultRule, altered

if TYPE_CHECKING:
    from town.lab.world import World

LATENCY_S = 0.1

_Rule = FaultRule[declared.MessageFault]


class _Cut:
    def __init__(self, world: World, fault: declared.Partition) -> None:
        self._start, self._end = fault.window
        self._one_way = fault.one_way
        self._sides = {
            member: side
            for side, group in enumerate(fault.groups)
            for name in group
            for member in world.roster.members(name)
        }

    def severs(self, sender: str, to: str, now: float) -> bool:
        if sender == to or not self._start <= now < self._end:
            return False
        near, far = self._sides.get(sender), self._sides.get(to)
        return near is None or far is None or (near < far if self._one_way else near != far)


@dataclass(eq=False)
class _Held:
    envelope: Envelope
    delays: list[float]
    fault: int


class MemoryTransport:
    """Delivers each envelope after 0.1 s, unless a declared fault says otherwise."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._rules: list[_Rule] = []
        # A search's faults are many, and each names one kind on one link.
        self._link_rules: dict[tuple[str, str, str], list[_Rule]] = {}
        self._kinds: set[str] = set()
        """Those that some fault selects. An empty one stands for all."""
        self._twins = Counter[bytes]()
        self._cuts: dict[int, _Cut] = {}
        self._held: dict[str, _Held] = {}

    def configure(self, faults: Sequence[declared.Fault]) -> None:
        for index, fault in enumerate(faults):
            if isinstance(fault, declared.NetworkFault):
                self.arm(index, fault)

    def arm(self, index: int, fault: declared.NetworkFault) -> None:
        """Take one more fault, at any time. A partition replaces an earlier one with its index."""
        if isinstance(fault, declared.Partition):
            self._cuts[index] = _Cut(self.world, fault)
            return
        spelled = msgspec.json.encode(fault)
        rule: _Rule = FaultRule(self.world, index, fault, self._twins[spelled])
        self._twins[spelled] += 1
        # Any message may overtake one that is held.
        self._kinds.add("" if isinstance(fault, declared.Reorder) else fault.kind)
        if fault.kind and all(
            end and self.world.roster.members(end) == [end] for end in (fault.sender, fault.to)
        ):
            self._link_rules.setdefault((fault.sender, fault.to, fault.kind), []).append(rule)
        else:
            self._rules.append(rule)

    def _rules_for(self, sender: str, to: str, kind: str) -> list[_Rule]:
        """Those that may match, in the scenario's order."""
        own = self._link_rules.get((sender, to, kind))
        return sorted(self._rules + own, key=attrgetter("index")) if own else self._rules

    def blocks(self, sender: str, to: str, kind: str) -> bool:
        """Whether a partition, or a spell of total loss, would stop such a message now."""
        return any(cut.severs(sender, to, self.world.now) for cut in self._cuts.values()) or any(
            type(rule.fault) is declared.DropRate and rule.fault.rate == 1 and rule.matches(sender, to, kind)
            for rule in self._rules_for(sender, to, kind)
        )

    def send(self, sender: str, to: str, envelope: Envelope) -> None:
        if not self._cuts and "" not in self._kinds and envelope.kind not in self._kinds:
            self.world.timeline.add(LATENCY_S, envelope)
            return
        hits = [
            rule
            for rule in self._rules_for(sender, to, envelope.kind)
            if rule.counts(sender, to, envelope.kind) and _fires(rule, envelope)
        ]
        cuts = [index for index, cut in self._cuts.items() if cut.severs(sender, to, self.world.now)]
        drops = [rule.index for rule in hits if isinstance(rule.fault, declared.Drop | declared.DropRate)]
        if cuts or drops:
            self._report("message_dropped", envelope, cuts + drops, reason="partition" if cuts else "lost")
        else:
            self._carry(envelope, hits)

    def _carry(self, envelope: Envelope, hits: list[_Rule]) -> None:
        latency, copies, hold = LATENCY_S, [0.0], None
        for rule in hits:
            match fault := rule.fault:
                case declared.Delay() | declared.Latency():
                    extra = fault.delay
                    if isinstance(fault, declared.Latency):
                        extra = round(extra + fault.jitter * rule.draw(envelope.sender, envelope.to), 6)
                    latency += extra
                    self._report("message_delayed", envelope, [rule.index], delay=extra)
                case declared.Duplicate():
                    copies.append(fault.delay)
                    self._report("message_duplicated", envelope, [rule.index])
                case declared.Corrupt():
                    envelope = replace(envelope, body=altered(envelope.body, fault))
                    self._report("message_corrupted", envelope, [rule.index])
                case declared.Reorder():
                    hold = (rule.index, fault.within)
        delays = [latency + later for later in copies]
        if hold and envelope.to not in self._held:
            held = self._held[envelope.to] = _Held(envelope, delays, hold[0])
            self.world.schedule(hold[1], partial(self._release, held, 0.0))
            return
        for delay in delays:
            self.world.deliver(envelope, delay)
        if overtaken := self._held.get(envelope.to):
            self._report("message_reordered", overtaken.envelope, [overtaken.fault], by=envelope.message_id)
            self._release(overtaken, latency)

    def _release(self, held: _Held, not_before: float) -> None:
        if self._held.get(held.envelope.to) is held:
            del self._held[held.envelope.to]
            for delay in held.delays:
                self.world.deliver(held.envelope, max(delay, not_before))

    def _report(self, event: str, envelope: Envelope, faults: list[int], **more: object) -> None:
        detail = {"from": envelope.sender, "to": envelope.to, "kind": envelope.kind, "faults": faults, **more}
        self.world.record("transport", event, envelope.message_id, detail)


def _fires(rule: _Rule, envelope: Envelope) -> bool:
    match rule.fault:
        case declared.DropRate(rate=rate) | declared.Reorder(rate=rate):
            return rule.draw(envelope.sender, envelope.to) < rate
        case declared.Drop() | declared.Duplicate() | declared.Delay() | declared.Corrupt():
            return rule.matched == rule.fault.nth
    return True


class Envelopes:
    """Numbers each sender's messages. A conversation is named after its first message."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._sent: dict[str, int] = {}

    def envelope(self, sender: str, to: str, kind: str, body: Json, conversation: str | None) -> Envelope:
        number = self._sent[sender] = self._sent.get(sender, 0) + 1
        message_id = f"{sender}/m{number}"
        return Envelope(
            message_id, conversation or message_id, sender, to, kind, body, self.world.timeline.now
        )
