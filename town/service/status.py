"""A look inside a running node. It calls no actor, so it works when one is stuck, and wakes none."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from actors import Ref, Supervisor
from protocol.operations.admin import STATUS
from protocol.status import ActorStatus, LiveRun, Status, StatusQuery
from town.coordinator.machine import Machine
from town.coordinator.runs.machine import RunMachine
from town.coordinator.scopes import Scopes
from town.service.dispatcher import Caller, Handlers, one_by_one
from town.service.traffic import Traffic, shown_name
from town.tasks.engine import Engine
from town.version import __version__

# Another node may finish a run unseen, so one that is not in memory is listed only for so long.
_RESTING_S, _RESTING_MAX = 3600.0, 1000


@dataclass(frozen=True)
class Inspector:
    traffic: Traffic
    root: Supervisor
    scopes: Scopes
    engine: Engine | None
    _resting: dict[str, tuple[LiveRun, float]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.scopes.on_leave = self._remember

    def handlers(self) -> Handlers:
        async def answer(_caller: Caller, query: StatusQuery) -> Status:
            return self.status(query.limit)

        return {STATUS: one_by_one(STATUS, answer)}

    def status(self, limit: int) -> Status:
        traffic, actors, runs = self.traffic, self.actors(), list(self._live_runs())
        listed = heapq.nlargest(limit, range(len(actors)), lambda index: _interest(actors[index]))
        return Status(
            version=__version__,
            store=self.scopes.store.address.shown,
            uptime_s=round(monotonic() - traffic.started_s, 3),
            draining=not traffic.ready,
            calls=traffic.calls.total(),
            connections=traffic.connections,
            agents=self.engine.agents_in_memory if self.engine else 0,
            tasks_running=traffic.tasks_running,
            crashes=traffic.crashes,
            actor_count=len(actors),
            actors=[actors[index] for index in sorted(listed)],
            run_count=len(runs),
            runs=runs[:limit],
        )

    def actors(self) -> list[ActorStatus]:
        roots = [self.root, *([self.engine.shop.sandbox.supervisor] if self.engine else [])]
        return [actor for root in roots for actor in _walk(root, [])]

    def _live_runs(self) -> Iterable[LiveRun]:
        resting = {name: run for name, (run, until) in self._resting.items() if until > monotonic()}
        loaded = {machine.name: _live_run(machine) for machine in self.scopes.in_memory(RunMachine)}
        return filter(None, {**resting, **loaded}.values())

    def _remember(self, machine: Machine[Any]) -> None:
        """A quiet run leaves memory, though a message may still wait in it."""
        if isinstance(machine, RunMachine):
            self._resting.pop(machine.name, None)
            if (run := _live_run(machine)) and run.waiting + run.leased + run.parked:
                self._resting[machine.name] = run, monotonic() + _RESTING_S
            if len(self._resting) > _RESTING_MAX:
                del self._resting[next(iter(self._resting))]


def _live_run(machine: RunMachine) -> LiveRun | None:
    state = machine.state
    if state.profile is None or state.finished:
        return None
    leased, parked = sum(map(len, state.leased.values())), len(state.parked)
    waiting = len(state.messages) - leased - parked
    return LiveRun(
        machine.name, state.profile.name, [*state.seats], state.event_count, waiting, leased, parked
    )


def _walk(child: Any, above: list[str]) -> Iterator[ActorStatus]:
    path = [*above, shown_name(child.name)]
    yield ActorStatus(
        path, child.state.value, child.restarts, child.queued if isinstance(child, Ref) else None
    )
    if isinstance(child, Supervisor):
        for below in child.children:
            yield from _walk(below, path)


def _interest(actor: ActorStatus) -> tuple[bool, int, int]:
    return actor.mailbox is None, actor.mailbox or 0, actor.restarts
