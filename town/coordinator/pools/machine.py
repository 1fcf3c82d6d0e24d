"""A pool's rules, put together from those for its members, its tasks and its facts."""

from typing import Any

from msgspec import structs

from protocol import pools as p
from protocol.envelopes import Call
from protocol.operations import pools
from town.coordinator.machine import handles
from town.coordinator.pools import facts
from town.coordinator.pools.claims import Claims
from town.coordinator.pools.exhibits import Exhibits
from town.coordinator.pools.state import PoolState


class PoolMachine(Claims, Exhibits):
    kind = "pool"
    state_type = PoolState
    fact_type = facts.PoolFact
    keeps_history = False
    erasing_facts = (facts.Emptied,)

    def handle(self, caller: str, call: Call) -> Any:
        changes = self.state.changes
        answer = super().handle(caller, call)
        if self.state.changes != changes:
            self.wake_watchers()
        return answer

    @handles(pools.CONFIGURE_POOL)
    def configure(self, caller: str, request: p.ConfigurePool) -> p.PoolSettings:
        asked = {name: getattr(request, name) for name in p.PoolSettings.__struct_fields__}
        given = {name: value for name, value in asked.items() if value is not None}
        settings = structs.replace(
            self.state.settings, **given | ({"ttl_s": None} if request.ttl_s == 0 else {})
        )
        self.enrol(caller)
        if settings != self.state.settings:
            self.record(facts.Configured(settings))
            self.end_lifetimes()
        return settings

    def on_time(self) -> None:
        changes = self.state.changes
        self.end_leases()
        self.end_lifetimes()
        while (due := self.state.invitations.next_expiry())[0] <= self.now:
            self.record(facts.Uninvited(due[1]))
        if self.state.changes != changes:
            self.wake_watchers()

    def due_at(self) -> float:
        """Nobody waits for a fact or an invitation to expire, so those can wait for the next call."""
        state = self.state
        return min(table.next_expiry()[0] for table in (state.leases, state.fetching, state.backoffs))
