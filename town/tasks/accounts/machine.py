"""An account's rules."""

import secrets

from msgspec import structs

from protocol import tasks as t
from protocol.operations import Nothing, tasks
from protocol.refusals import Refused
from protocol.transcripts import Facts, Transcript, public_key_text
from protocol.transcripts.savings import METHOD
from town.coordinator.machine import Machine, handles
from town.tasks.accounts import calls, facts
from town.tasks.sandbox.state import AgentState, Change, Dropped

_SPARES_IN_PLENTY = 64


def new_stamp() -> str:
    return secrets.token_hex(8)


class AccountMachine(Machine[facts.AccountState]):
    kind = "account"
    state_type = facts.AccountState
    fact_type = facts.AccountFact
    keeps_history = False
    erasing_facts = (facts.Deleted,)

    @handles(calls.OPEN)
    def open(self, _caller: str, request: calls.Open) -> calls.Opened | None:
        agent = self.state.agents.get(request.agent) or self._create(request.agent, request.agents_max)
        return None if agent.stamp == request.stamp else calls.Opened(agent.stamp, agent.state)

    @handles(calls.BORROW)
    def borrow(self, _caller: str, request: calls.Borrow) -> AgentState:
        agent = self.state.agents.get(request.agent) or self._create(request.agent, request.agents_max)
        return AgentState(agent.state.seed, agent.state.programs)

    @handles(calls.SAVE)
    def save(self, _caller: str, request: calls.Save) -> bool:
        agent, counts = self.state.agents.get(request.agent), request.counts
        if request.read_stamp is not None and not (agent and agent.stamp == request.read_stamp):
            # The tasks will run again. What the model and the fetcher did for them was real.
            spent = structs.replace(counts, tasks=0, failed_tasks=0, authored_tasks=0)
            self.record(facts.Used(structs.replace(spent, estimated_tokens_saved=0)))
            return False
        if agent and request.changes:
            if self._has_room(sum(map(agent.growth, request.changes)), request.bytes_max):
                self.record(facts.Changed(request.agent, request.stamp, request.changes))
            elif request.stamp != request.read_stamp:  # Trace lines alone are not worth a refusal.
                self.record(facts.Used(structs.replace(counts, failed_tasks=counts.tasks)))
                raise _over_quota("stored_bytes", request.bytes_max)
        self.record(facts.Used(counts))
        return True

    @handles(calls.IMPORT)
    def inherit(self, _caller: str, request: calls.Import) -> t.Admitted:
        agent = self.state.agents.get(request.agent) or facts.StoredAgent(AgentState(""), "")
        if expired := agent.state.expired():
            self.record(facts.Changed(request.agent, new_stamp(), [expired]))
        new = agent.state.facts.sift(request.offer.facts, request.offer.lines)
        change = Change(facts=new.facts, lines=new.lines)
        if not self._has_room(agent.growth(change), request.bytes_max - request.bytes_to_come):
            raise _over_quota("stored_bytes", request.bytes_max)
        if request.agent not in self.state.agents:
            self._create(request.agent, request.agents_max)
        if change:
            self.record(facts.Changed(request.agent, new_stamp(), [change]))
        return t.Admitted(len(new.facts), new.conflicts, expired=new.expired)

    @handles(tasks.EXPORT_TRANSCRIPT)
    def export(self, _caller: str, request: t.AgentName) -> Transcript:
        return self._known(request.agent).facts.export(raw=True)

    @handles(tasks.READ_AGENT)
    def read(self, _caller: str, request: t.AgentName) -> t.AgentContents:
        agent = self._known(request.agent)
        live = Facts({}, agent.facts.stipulations).export(raw=True).stipulations
        return t.AgentContents(request.agent, agent.functions, dict.fromkeys(agent.packed) | live)

    @handles(tasks.FORGET)
    def forget(self, _caller: str, request: t.Forget) -> t.Dropped:
        agent, prefix = self._known(request.agent), request.prefix
        uris = request.uris + [
            uri for uri in agent.facts.exhibits if prefix is not None and uri.startswith(prefix)
        ]
        dropped = Dropped(
            sorted(agent.functions.keys() & request.functions),
            sorted({name for name in request.stipulations if agent.stipulation(name)}),
            sorted(agent.facts.exhibits.keys() & uris),
        )
        if count := sum(map(len, structs.astuple(dropped))):
            self.record(facts.Changed(request.agent, new_stamp(), [Change(dropped=dropped)]))
        return t.Dropped(count)

    @handles(tasks.LIST_AGENTS)
    def list_agents(self, _caller: str, _request: Nothing) -> t.AgentList:
        return t.AgentList([_summary(name, agent) for name, agent in self.state.agents.items()])

    @handles(tasks.DELETE_AGENT)
    def delete_agent(self, _caller: str, request: t.AgentName) -> t.Deleted:
        if known := request.agent in self.state.agents:
            self.record(facts.Deleted(request.agent))
        return t.Deleted(known)

    @handles(tasks.USAGE)
    def usage(self, _caller: str, _request: Nothing) -> t.Usage:
        state = self.state
        return t.Usage(
            *structs.astuple(state.counts),
            agents=len(state.agents),
            pools=len(state.pools),
            stored_bytes=state.stored_bytes,
            savings_method=METHOD,
        )

    @handles(calls.POOLS)
    def pools(self, _caller: str, _request: Nothing) -> dict[str, int]:
        return self.state.pools

    @handles(calls.TAKE_ROOM)
    def take_room(self, _caller: str, request: calls.TakeRoom) -> int:
        if request.pool_id not in self.state.pools and len(self.state.pools) >= request.pools_max:
            raise _over_quota("pools", request.pools_max)
        if not self._has_room(request.size, request.bytes_max):
            raise _over_quota("stored_bytes", request.bytes_max)
        # Near the quota, room that one worker holds in reserve would be missed by another.
        plenty = self._has_room(request.size + _SPARES_IN_PLENTY * request.spare, request.bytes_max)
        self.record(facts.Pooled(request.pool_id, size := request.size + request.spare * plenty))
        return size

    @handles(calls.GIVE_ROOM)
    def give_room(self, _caller: str, request: calls.GiveRoom) -> None:
        if taken := self.state.pools.get(request.pool_id):
            self.record(facts.Pooled(request.pool_id, -min(request.size or taken, taken)))

    @handles(calls.DRAW)
    def draw(self, _caller: str, request: calls.Draw) -> calls.Drawn:
        # A clock that was set back refills the bucket, as one that was set forward does.
        refilled = abs(self.now - self.state.drawn_at) * request.rate
        owed = min(max(self.state.owed_tokens - refilled, 0.0), request.burst)
        if tokens := min(request.tokens, int(request.burst - owed)):
            self.record(facts.Drew(owed + tokens))
        return calls.Drawn(tokens, max(owed + tokens + 1 - request.burst, 0) / request.rate)

    @handles(calls.CONNECT)
    def connect(self, _caller: str, request: calls.Connection) -> None:
        live = self.state.connections.live
        if request.name not in live and len(live) >= request.connections_max:
            raise _over_quota("connections", request.connections_max)
        self.record(facts.Connected(request.name, self.now + calls.CONNECTION_LEASE_S))

    @handles(calls.DISCONNECT)
    def disconnect(self, _caller: str, request: calls.Connection) -> None:
        if request.name in self.state.connections.live:
            self.record(facts.Disconnected(request.name))

    def on_time(self) -> None:
        while (due := self.state.connections.next_expiry())[0] <= self.now:
            self.record(facts.Disconnected(due[1]))

    def _known(self, name: str) -> AgentState:
        if name not in self.state.agents:
            raise Refused("unknown_agent", agent=name)
        return self.state.agents[name].state

    def _create(self, name: str, agents_max: int) -> facts.StoredAgent:
        if len(self.state.agents) >= agents_max:
            raise _over_quota("agents", agents_max)
        self.record(facts.Created(name, AgentState.new().seed, new_stamp()))
        return self.state.agents[name]

    def _has_room(self, growth: int, bytes_max: int) -> bool:
        return growth <= 0 or self.state.stored_bytes + growth <= bytes_max


def _over_quota(quota: str, limit: int) -> Refused:
    fix = "Close one" if quota == "connections" else "Delete agents or pools that are no longer needed"
    reason = f"This would pass the key's quota of {limit:,} {quota.replace('_', ' ')}. {fix}."
    return Refused("quota_exceeded", reason, quota=quota, limit=limit)


def _summary(name: str, agent: facts.StoredAgent) -> t.AgentSummary:
    state = agent.state
    count = len(state.facts.exhibits) + len(state.facts.stipulations)
    return t.AgentSummary(name, public_key_text(state.signer), list(state.functions), count, agent.size)
