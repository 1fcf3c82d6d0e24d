"""Trials in the Lab."""

from __future__ import annotations

import math
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import msgspec
import trio
from msgspec.structs import replace as with_fields

from protocol.canonical import fingerprint
from protocol.records import Stage
from town import lab
from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.shapes import ShapeError, fit
from town.evidence.bundle import Bundle
from town.lab.checks.judge import Judge
from town.lab.faults import TIME_MAX, Fault
from town.lab.invariants import is_blind
from town.lab.layers.transport import MemoryTransport
from town.lab.recorder import MemorySink
from town.lab.runs import Request, run
from town.lab.search import openings, simpler, story
from town.lab.search.behaviours import Behaviours
from town.lab.search.nemesis import Nemesis
from town.lab.simulation import play_into
from town.lab.sweeps import measures_of
from town.lab.unread import unread_settings
from town.trials import Faults, Spec, Subject, Symptom, Trial, TrialResult, Unfolding

_RECOVERY_S = 120.0
"""Once the faults have stopped, a town gets this long to finish, or its `max_time` if that is longer."""
_LIMIT_S = 60.0
_LIMIT_S_AN_AGENT = 0.01


@dataclass(frozen=True)
class _Run:
    outcome: lab.Outcome
    stopped_at: float | None = None
    is_cut_short: bool = False
    """Whether its end came while the town was still busy, and still owed progress."""
    reached: dict[int, float] = field(default_factory=dict)


async def _simulate(setup: lab.Setup, probe: Behaviours | None = None) -> _Run:
    outcome, engine = await play_into(setup, MemorySink(), {}, probe=probe)
    owes_progress = outcome.violations() != outcome.violations(faults_stopped=False)
    is_busy = engine.stop is None and bool(engine.world.timeline)
    stopped_at = setup.scenario.max_time if is_busy else None
    return _Run(outcome, stopped_at, is_busy and owes_progress, probe.reached if probe else {})


def _cause_of(stage: Stage) -> str:
    """Crashes in two handlers are two bugs."""
    found = re.search(r" in (\S+) \(.+, line \d+\)", stage.note) if stage.name == "agents_ran" else None
    return found[1] if found else ""


class LabSubject(Subject):
    unfolds = True
    actions = tuple(str(fault.__struct_config__.tag) for fault in get_args(Fault))

    def __init__(self, spec: Spec) -> None:
        self._request = request = Request.of(spec, spec.connectors)
        self._setup = request.load()
        scenario = self._setup.scenario
        self.name, self.seed = scenario.name, scenario.seed
        spelled = msgspec.to_builtins(scenario)
        self.fingerprint = fingerprint([spelled, *self._setup.catalog.files.values()])
        self.limit_s = spec.timeout_s or _LIMIT_S + _LIMIT_S_AN_AGENT * scenario.population
        self.simulated = request.wire == "memory" and not request.outsiders
        self.search_trials = 1000 if self.simulated else 200
        self.units = {"messages": ""} | {name: measure.unit for name, measure in self._setup.measures.items()}
        self._own_faults: Faults = spelled.get("faults", [])

    def declared_schedules(self) -> list[Faults]:
        return [self._own_faults] if self._own_faults else []

    def notes(self) -> list[str]:
        return list(unread_settings(self._setup, self._request.outsiders))

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        planned, played, bundle = trial, None, None
        if trial.unfolding is not None:
            trial, played = await self._unfold(trial, trial.unfolding)
        if self.simulated and trial.keep != "all":
            played = played or await _simulate(self._fresh(trial), Behaviours() if trial.observe else None)
            for longer in self._with_time_to_recover(trial) if played.is_cut_short else ():
                if played.is_cut_short:
                    again = await _simulate(self._fresh(longer))
                    trial, played = longer, replace(again, reached=played.reached)
        else:
            *_, trial = trial, *self._with_time_to_recover(trial)
        if played is None or trial.keeps(played.outcome.verdict):
            played, bundle = await self._on_record(trial, out, played)
        return self._result(planned, trial, played, trial.settle(bundle))

    async def _unfold(self, trial: Trial, unfolding: Unfolding) -> tuple[Trial, _Run | None]:
        """The trial with its faults chosen, and the run that chose them if that was the subject's own.

        The nemesis needs the stock transport, and agents in this process. For any other town it chooses in a
        twin that has those.
        """
        earlier = [it for it in trial.faults or () if simpler.start_of(it) < unfolding.from_s]
        setup = self._fresh(with_fields(trial, faults=earlier))
        is_stock = setup.layers["transport"] is MemoryTransport
        twin = replace(setup, layers=setup.layers | {"transport": MemoryTransport})
        played = await _simulate(twin, Nemesis(unfolding))
        trial = with_fields(trial, faults=msgspec.to_builtins(twin.scenario.faults), unfolding=None)
        return trial, played if is_stock and self.simulated else None

    def _with_time_to_recover(self, trial: Trial) -> Iterator[Trial]:
        """Ever later ends. In a search, progress is owed only some time after the faults have stopped."""
        if trial.pace_s is None or not trial.faults:
            return
        own_s, over_by = self._setup.scenario.max_time, openings.over_by(fit(trial.faults, list[Fault]))
        for recovery_s in sorted({own_s / 2, max(own_s, _RECOVERY_S)}):
            if (end := min(math.ceil(over_by + recovery_s), TIME_MAX)) > trial.settings.get(
                "max_time", own_s
            ):
                yield with_fields(trial, settings=trial.settings | {"max_time": end})

    async def _on_record(self, trial: Trial, out: Path, played: _Run | None) -> tuple[_Run, Bundle | None]:
        bundle = await self._with_bundle(trial, out)
        if played is not None and played.outcome.trace_digest == _digest_of(bundle):
            return played, bundle
        if played is None or _statuses(played.outcome.stages) == _statuses(bundle.result.stages):
            return _Run(_read_back(bundle)), bundle
        # A town that is not deterministic went another way. The first outcome is the one that counts.
        shutil.rmtree(bundle.path)
        return played, None

    def _result(self, planned: Trial, trial: Trial, played: _Run, bundle: str | None) -> TrialResult:
        outcome, seen = played.outcome, dict[str, Any]()
        # Nobody can make progress if nothing ever arrives.
        faults_stopped = (
            trial.pace_s is None
            or not trial.faults
            or any(event.kind == "message_delivered" for event in outcome.events)
        )
        broken = outcome.violations(faults_stopped=faults_stopped)
        if trial.observe or trial.pace_s is not None:
            strikes = story.strikes_in(outcome.events)
            fired = [fault for index, fault in enumerate(trial.faults or ()) if index in strikes]
            seen = {"faults": fired, "fired": fired, "behaviours": played.reached, "settings": trial.settings}
        if trial.observe and not planned.faults and planned.unfolding is None:
            seen["openings"] = openings.openings(outcome.events)
        if outcome.verdict != "error":
            seen["symptoms"] = [Symptom(stage, cause=_cause_of(stage)) for stage in broken[:1]]
        blind = (it for it in outcome.stages if it.name in self._setup.invariants and is_blind(it))
        return TrialResult.of(
            outcome.verdict,
            outcome.stages,
            broken,
            remark=" ".join(outcome.measure_problems()),
            doubt=next((f"{it.name}: {it.note}" for it in blind), ""),
            # An outage that the nemesis ended early leaves a mark on the clock, which a replay lacks.
            trace_digest=None if planned.unfolding else outcome.trace_digest,
            bundle=bundle,
            stopped_at=played.stopped_at,
            measures=measures_of(outcome),
            **seen,
        )

    def simpler(self, trial: Trial, result: TrialResult, symptom: Symptom) -> Iterator[Trial]:
        faults = trial.faults or []
        if self.simulated:
            scenario = self._varied(trial).scenario
            agents = [name for entry in scenario.agents for name in entry.names]
            yield from (with_fields(trial, faults=fewer) for fewer in simpler.merged_losses(faults, agents))
            for fewer, kept in simpler.fewer_agents(scenario, faults):
                yield with_fields(trial, faults=kept, settings=trial.settings | fewer)
            yield from (with_fields(trial, faults=shorter) for shorter in simpler.shorter_faults(faults))
            # A town that falls quiet keeps its time, which it may need once its bug is mended.
            for end in simpler.earlier_ends(faults, result.stopped_at or 0):
                yield with_fields(trial, settings=trial.settings | {"max_time": end})

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        try:
            setup = self._varied(trial)
            lab.prepare(setup.scenario, setup.catalog)
        except ShapeError as error:
            raise InputError(f"a fault does not fit {self.name}: {error}") from None
        file = locate(str(self._request.target), "scenario", scenarios := bundled("scenarios"))
        return setup.to_yaml(folder, None if file in scenarios.values() else file).encode()

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        return story.tell(fit(faults, list[Fault]), bundle.events())

    def cell_of(self, fault: Any) -> tuple[str, str]:
        if "agent" in fault:
            return "agent " + re.sub(r"-\d+$", "-N", fault["agent"]), fault["action"]
        return f"{fault['kind']} messages" if fault.get("kind") else "the network", fault["action"]

    def _varied(self, trial: Trial) -> lab.Setup:
        setup = self._setup
        faults = setup.scenario.faults if trial.faults is None else fit(trial.faults, list[Fault])
        seed = setup.scenario.seed if trial.seed is None else trial.seed
        setup = setup.unchecked(seed=seed, faults=faults)
        return setup.but(trial.settings) if trial.settings else setup

    def _fresh(self, trial: Trial) -> lab.Setup:
        """Plugin files are run again, so that nothing that they keep in a global reaches the next trial."""
        setup = self._varied(trial)
        if not setup.catalog.files:
            return setup
        catalog = lab.Catalog()
        for path in setup.catalog.files:
            catalog.load_file(path)
        return lab.prepare(setup.scenario, catalog)

    async def _with_bundle(self, trial: Trial, out: Path) -> Bundle:
        request = replace(self._request, timeout_s=None if self.simulated else self.limit_s)
        if trial.file:
            request = replace(request, target=trial.file, layers={}, plugins=(), settings={})
        bundle = await trio.to_thread.run_sync(run, request, out, self._fresh(trial))
        try:
            await trio.lowlevel.checkpoint()  # A run that its limit cut short shows nothing of the agents.
        except trio.Cancelled:
            shutil.rmtree(bundle.path)
            raise
        return bundle


def _statuses(stages: Sequence[Stage]) -> list[str]:
    return [stage.status for stage in stages]


def _digest_of(bundle: Bundle) -> str:
    return str(bundle.run.config["trace_digest"])


def _read_back(bundle: Bundle) -> lab.Outcome:
    judge, sink = Judge(bundle.profile), MemorySink()
    sink.add_events(bundle.events())
    judge.feed(sink.events())
    messages, measures = bundle.run.config["messages"], bundle.run.config["measures"]
    digest = _digest_of(bundle)
    return lab.Outcome(judge.stages(), judge.marks, digest, messages, bundle.profile, sink, measures)
