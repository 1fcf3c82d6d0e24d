"""One run: supervised agents take turns, one at a time, in the order of a virtual timeline."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import Any, Protocol

import trio

from actors import (
    BadMessage,
    DeadlineExceeded,
    Notice,
    Policy,
    Ref,
    RestartsExhausted,
    Stalled,
    open_supervisor,
    take_turns,
)
from protocol.records import Json
from town.agents.api import Agent, Message, Reject
from town.lab.agent_actor import AgentActor, Resident, Turn
from town.lab.blame import stop_for
from town.lab.checks.judge import Judge
from town.lab.context import Commons, LabContext
from town.lab.errors import AgentCrashed, Denied, RunStopped
from town.lab.faults import Byzantine, Crash, Fault, LateTimer, Pause
from town.lab.invariants import judge_invariants, trace_for
from town.lab.layers.interfaces import Envelope
from town.lab.layers.privacy import Redactor
from town.lab.loading import Setup
from town.lab.measures import take_measures
from town.lab.outages import Outages
from town.lab.post import Post
from town.lab.recorder import Sink
from town.lab.scenario import profile_of
from town.lab.timers import Timers
from town.lab.values import snapshot
from town.lab.world import World

CRASHES_MAX = 100
PROBE_FAULTS_MAX = 128
_BALANCES_AN_EVENT = 1000
_TURNS_BETWEEN_BOUND_CHECKS = 256
_FAILURES = (Exception, SystemExit, Stalled, RunStopped)

Guests = Mapping[str, Callable[[], Agent]]
"""Agents that are played from elsewhere: for each name, what builds its stand-in."""


Turns = Iterator[tuple[Ref[Any, None], Turn]]


class Probe(Protocol):
    """A search's eye and hand in a run. It may add to the scenario's faults, so the run is judged last."""

    def attach(self, engine: Engine) -> None:
        """The layers are built, and no agent has had a turn."""

    def watch(self, turns: Turns) -> Turns:
        """Pass on each turn. It is over when the next is asked for."""


class Engine:
    profile: Json
    judge: Judge

    def __init__(self, setup: Setup, sink: Sink, guests: Guests, probe: Probe | None = None) -> None:
        self.world = World(setup.scenario, sink, guarded=setup.has_plugin_layers)
        self.post = Post(self.world)
        self.timers = Timers(self.world)
        self.measures: dict[str, Json] = {}
        self.stop: RunStopped | None = None
        self.denials = 0
        """How many turns ended on a `Denied` that the agent did not catch."""
        self._setup = setup
        self._sink = sink
        self._guests = guests
        self._residents: dict[str, Resident] = {}
        self._outages = Outages(self.world, self._residents)
        self._probe = probe
        self._pauses = self.world.recorder.pauses
        self._steps = 0
        self._limit_s = setup.scenario.turn_timeout

    async def run(self, deadline: float = math.inf) -> None:
        """Play the scenario to its end, or to `deadline` on Trio's clock. Failures go in the trace."""
        self._limit_s = min(self._limit_s, max(deadline - trio.current_time(), 0.01))
        with self._pauses.for_collections(), self._watch():
            self._attempt(self._found_town)
            if self.stop is None:
                await self._play(deadline)
            self.world.recorder.steps_max = math.inf
            self._attempt(self._finish)
        if self.stop is None and (self._setup.invariants or self._setup.measures):
            trace = trace_for(self._setup, self._sink.events())
            judged = dict(judge_invariants(self._setup, trace))
            self.measures = dict(take_measures(self._setup, trace))
            with self._watch():
                self._attempt(partial(self._record_all, "invariant_judged", judged))
                self._attempt(partial(self._record_all, "measure_taken", self.measures))
        if self.stop is not None:
            self._record_stop(self.stop)

    def _watch(self) -> AbstractContextManager[None]:
        return self._setup.catalog.watch(
            self._limit_s, lambda: (self._steps, self.world.recorder.count), self._pauses.clock
        )

    def _appoint_judge(self) -> None:
        """It sees each event as exported, and so judges what a verifier will."""
        self.profile = profile_of(self.world.scenario, self.world.recorder.redact)
        self.judge = Judge(self.profile)
        if self._probe is not None:
            self.judge.feed(list(self._sink.events()))
        self.world.recorder.on_events = self.judge.feed

    def _found_town(self) -> None:
        world = self.world
        world.build_layers(self._setup.layers)
        if world.scenario.redact_fields:
            world.recorder.redact = world.layers.privacy.redact
            if type(world.layers.privacy) is Redactor:
                world.recorder.may_hold_secret = world.layers.privacy.may_occur_in
        self._appoint_judge()
        if self._probe is not None:
            world.recorder.on_events = None
        commons = Commons(world, self.post, self.timers, self._residents)
        for entry in world.scenario.agents:
            role = self._setup.roles[entry.role]
            for name in entry.names:
                context = LabContext(name, snapshot(entry.config), commons)
                self._residents[name] = Resident(context, self._guests.get(name, role))
                world.layers.identity.create(name)
                world.layers.payments.open_account(name, entry.config.get("balance_cents", 0))
                world.timeline.add(0, (name, None))
        for index, fault in enumerate(world.scenario.faults):
            self.arm(index, fault)
        if self._probe is not None:
            self._probe.attach(self)

    def arm(self, index: int, fault: Fault, *, ahead: bool = False) -> None:
        """Put a fault in force, unless it is the network's, which the transport has."""
        if isinstance(fault, Crash | Pause):
            self._outages.arm(index, fault, ahead=ahead)
        elif isinstance(fault, Byzantine):
            self.post.arm(index, fault)
        elif isinstance(fault, LateTimer):
            self.timers.arm(index, fault)

    async def _play(self, deadline: float) -> None:
        scenario = self.world.scenario
        planned = sum(
            len(self.world.roster.members(f.agent)) for f in scenario.faults if isinstance(f, Crash)
        )
        policy = Policy(
            restarts_max=CRASHES_MAX + planned + PROBE_FAULTS_MAX * bool(self._probe),
            window_s=math.inf,
            backoff_s=0,
        )
        try:
            async with open_supervisor(
                policy, observer=self._observe, clock=lambda: self.world.now
            ) as supervisor:
                for name, resident in self._residents.items():
                    actor = partial(AgentActor, resident, self)
                    resident.ref = await supervisor.spawn(
                        name, actor, deadline_s=scenario.turn_timeout, shutdown_s=0
                    )
                with trio.move_on_at(deadline) as limit:
                    await take_turns(self._probe.watch(self._turns()) if self._probe else self._turns())
                if limit.cancelled_caught:
                    acting = self._pauses.acting.name if self._pauses.acting else "nobody"
                    self._halt(RunStopped("timeout", acting, f"--timeout ran out at a turn of {acting}"))
        except RestartsExhausted:
            pass  # `_observe` has put it on record.
        except BadMessage as error:
            self._halt(error)

    def _turns(self) -> Turns:
        world, residents, admit, pauses = self.world, self._residents, self.post.admit, self._pauses
        try:
            for item in world.timeline.until(world.scenario.max_time):
                self._steps += 1
                if not self._steps % _TURNS_BETWEEN_BOUND_CHECKS:
                    world.recorder.check_bound()
                if type(item) is Envelope:
                    resident = residents.get(item.to)
                    if resident is None or resident.crashes or resident.context._finished:
                        self.post.drop(item, "the recipient is not running")
                    elif resident.outages:
                        resident.overdue.append(item)
                    elif admit(item):
                        pauses.acting = resident.ref
                        resident.context._conversation = item.conversation
                        yield resident.ref, Message(item.message_id, item.sender, item.kind, item.body)
                elif type(item) is not tuple:
                    item()
                elif (resident := residents[item[0]]).outages:
                    resident.overdue.append(item)
                elif not resident.context._finished:
                    pauses.acting = resident.ref
                    resident.context._conversation = None
                    yield resident.ref, item[1]
                if self.stop is not None:
                    return
        except _FAILURES as error:
            self._halt(error)

    # Crashes

    def _observe(self, notice: Notice) -> None:
        name, error = notice.name, notice.error
        if notice.kind == "gave_up":
            self._halt(RunStopped("agent", name, f"agents crashed more than {CRASHES_MAX} times"))
        elif isinstance(error, DeadlineExceeded):
            self._halt(RunStopped("agent", name, f"a turn took over {self.world.scenario.turn_timeout:g} s"))
        elif isinstance(error, AgentCrashed):
            self._attempt(partial(self.world.record, "town", "agent_crashed", name, {"error": str(error)}))

    def rejected(self, name: str, turn: Turn, rejection: Reject) -> None:
        reason = str(rejection)[:300]
        if isinstance(rejection, Denied):
            self.denials += 1
        during = turn.id if isinstance(turn, Message) else "start" if turn is None else turn[0]
        self._attempt(partial(self.world.emit, name, "turn_rejected", during, {"reason": reason}))

    def failed(self, name: str, error: BaseException) -> Exception | None:
        if isinstance(error, AgentCrashed):
            return error
        culprit = self._setup.catalog.blame(error)
        all_ours = not (self._setup.catalog.sources or self._guests)
        if isinstance(error, Stalled | RunStopped) or (culprit.layer if culprit else all_ours):
            self._halt(error, name)
            return None
        return AgentCrashed(self._setup.catalog.explain(error))

    # The end

    def _attempt(self, work: Callable[[], object]) -> None:
        """Do what may run a plugin's code, unless the run has stopped."""
        try:
            if self.stop is None:
                work()
        except _FAILURES as error:
            self._halt(error)

    def _halt(self, error: BaseException, agent: str = "") -> None:
        """End the run. Only the first reason counts."""
        self.stop = self.stop or stop_for(error, self._setup, agent, self._limit_s)

    def _finish(self) -> None:
        if self._probe is not None:
            self._appoint_judge()
        self._audit()
        self.world.recorder.flush()
        self.world.record("town", "run_finished", "run", {"quiet": not self.world.timeline})
        self.world.recorder.flush()

    def _record_all(self, kind: str, details: Mapping[str, Json]) -> None:
        for name, detail in details.items():
            self.world.record("plugin", kind, name, detail)
        self.world.recorder.flush()

    def _record_stop(self, stop: RunStopped) -> None:
        self._distrust_privacy_plugin()
        if self._probe is not None or not hasattr(self, "judge"):
            self._appoint_judge()
        self.world.record("town", "run_stopped", stop.subject, {"cause": stop.cause, "problem": str(stop)})
        self.world.recorder.flush()

    def _audit(self) -> None:
        """Put on record what the payments layer holds, for the checks to compare with what it reported."""
        payments, names = self.world.layers.payments, iter(self._residents)
        while batch := list(islice(names, _BALANCES_AN_EVENT)):
            self.world.emit(
                "town",
                "balances_audited",
                "payments",
                {"balances": [[n, payments.balance(n)] for n in batch]},
            )
        self.world.emit("town", "total_audited", "payments", {"cents": payments.total()})

    def _distrust_privacy_plugin(self) -> None:
        """It may be what broke the run, and the rest of the record must still get out, redacted."""
        recorder, fields = self.world.recorder, self.world.scenario.redact_fields
        if fields and (recorder.redact is None or self._setup.layers["privacy"] is not Redactor):
            fallback = Redactor(self.world)
            fallback.configure(fields)
            recorder.redact, recorder.may_hold_secret = fallback.redact, fallback.may_occur_in
