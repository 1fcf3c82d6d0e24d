"""An account's state, and the facts of its log. Stored tags keep their fields, as in a run's log."""

from typing import Literal

import msgspec
from msgspec import Struct

from protocol.tasks import Counts
from protocol.transcripts.holdings import LINES_MAX
from town.coordinator.admissions import stored_size
from town.coordinator.leases import Leases
from town.tasks.sandbox.state import AgentState, Change, Dropped


class StoredAgent(Struct):
    state: AgentState
    stamp: str
    """Changes with its functions or facts, so a node can tell whether its copy is current."""
    size: int = 0

    def growth(self, change: Change) -> int:
        """What the change adds to the size, less what it replaces or pushes out."""
        if change.dropped:
            return -self._size_of(change.dropped)
        state, held = self.state, self.state.facts
        replaced = [old for fact in change.facts if (old := held.of_kind(fact.kind).get(fact.name))]
        pushed_out = held.lines[: max(0, len(held.lines) + len(change.lines) - LINES_MAX)]
        growth = stored_size(change.facts, change.lines[-LINES_MAX:]) - stored_size(replaced, pushed_out)
        if change.programs:
            redefined = {name for program in change.programs for name in program.functions}
            growth += sum(len(program.source) for program in change.programs)
            growth -= sum(len(old.source) for old in state.programs if redefined.issuperset(old.functions))
        return growth + (len(msgspec.json.encode(change.packed)) if change.packed else 0)

    def _size_of(self, dropped: Dropped) -> int:
        state, held, functions = self.state, self.state.facts, set(dropped.functions)
        gone = [held.exhibits[uri] for uri in dropped.exhibits if uri in held.exhibits]
        gone += [held.stipulations[name] for name in dropped.stipulations if name in held.stipulations]
        size = stored_size(gone, []) + sum(len(state.packed.get(name, b"")) for name in dropped.stipulations)
        return size + sum(len(old.source) for old in state.programs if functions.issuperset(old.functions))


class AccountState(Struct):
    agents: dict[str, StoredAgent] = {}
    pools: dict[str, int] = {}
    """The bytes that this identity has put in each."""
    stored_bytes: int = 0
    counts: Counts = Counts()
    owed_tokens: float = 0.0
    """How far below full the bucket was at `drawn_at`."""
    drawn_at: float = 0.0
    connections: Leases = msgspec.field(default_factory=Leases)
    version: Literal[1] = 1


class _Fact(Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Created(_Fact, frozen=True):
    agent: str
    seed: str
    stamp: str

    def apply(self, state: AccountState, at: float) -> None:
        state.agents[self.agent] = StoredAgent(AgentState(self.seed), self.stamp)


class Changed(_Fact, frozen=True):
    agent: str
    stamp: str
    changes: list[Change]

    def apply(self, state: AccountState, at: float) -> None:
        agent = state.agents[self.agent]
        agent.stamp = self.stamp
        for change in self.changes:
            growth = agent.growth(change)
            agent.size += growth
            state.stored_bytes += growth
            agent.state.apply(change)


class Deleted(_Fact, frozen=True):
    agent: str

    def apply(self, state: AccountState, at: float) -> None:
        state.stored_bytes -= state.agents.pop(self.agent).size


class Used(_Fact, frozen=True):
    counts: Counts

    def apply(self, state: AccountState, at: float) -> None:
        state.counts += self.counts


class Pooled(_Fact, frozen=True):
    pool_id: str
    size: int
    """Negative for room that is given back."""

    def apply(self, state: AccountState, at: float) -> None:
        state.stored_bytes += self.size
        if size := state.pools.pop(self.pool_id, 0) + self.size:
            state.pools[self.pool_id] = size


class Drew(_Fact, frozen=True):
    owed_tokens: float

    def apply(self, state: AccountState, at: float) -> None:
        state.owed_tokens, state.drawn_at = self.owed_tokens, at


class Connected(_Fact, frozen=True):
    connection: str
    expires_at: float

    def apply(self, state: AccountState, at: float) -> None:
        if self.connection in state.connections.live:
            state.connections.renew(self.connection, self.expires_at)
        else:
            state.connections.grant(self.connection, "", self.connection, self.expires_at)


class Disconnected(_Fact, frozen=True):
    connection: str

    def apply(self, state: AccountState, at: float) -> None:
        state.connections.release(self.connection)


AccountFact = Created | Changed | Deleted | Used | Pooled | Drew | Connected | Disconnected
