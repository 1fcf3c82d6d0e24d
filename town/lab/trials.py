"""Trials in the Lab."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from random import Random

import msgspec
import trio

from protocol.canonical import fingerprint
from protocol.records import Stage
from town import lab
from town.base.errors import InputError
from town.base.shapes import ShapeError, fit
from town.evidence.bundle import Bundle
from town.lab import openings as lab_faults
from town.lab.checks.judge import Judge
from town.lab.faults import TIME_MAX, Fault
from town.lab.recorder import MemorySink
from town.lab.runs import Request, run
from town.trials import Faults, Spec, Subject, Trial, TrialResult

_RECOVERY_S = 120.0
"""Once the faults have stopped, a town gets this long to finish, or its `max_time` if that is longer."""
_LIMIT_S = 60.0
_LIMIT_S_AN_AGENT = 0.01
_SEEDS = 1_000_000


class LabSubject(Subject):
    def __init__(self, spec: Spec) -> None:
        plugins = [Path(plugin) for plugin in spec.plugins]
        request = Request(
            spec.target, None, dict(spec.layers), plugins, spec.connectors, spec.wire or "memory"
        )
        self._setup = request.load()
        scenario = self._setup.scenario
        self.name, self.seed = scenario.name, scenario.seed
        self.fingerprint = fingerprint([msgspec.to_builtins(scenario), *self._setup.catalog.files.values()])
        self.limit_s = spec.timeout_s or _LIMIT_S + _LIMIT_S_AN_AGENT * scenario.population
        self.simulated = request.wire == "memory" and not request.outsiders
        self.search_trials = 1000 if self.simulated else 200
        self._request = request

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        played = bundle = None
        if self.simulated and trial.keep != "all":
            played = await lab.play(self._fresh(trial))
        if played is None or trial.keeps(played.verdict):
            bundle = await self._with_bundle(trial, out)
            if played is None or _statuses(played.stages) == _statuses(bundle.result.stages):
                played = (
                    played if played and played.trace_digest == _digest_of(bundle) else _read_back(bundle)
                )
            else:
                # A town that is not deterministic went another way. The first outcome is the one that counts.
                shutil.rmtree(bundle.path)
                bundle = None
        # Nobody can make progress if nothing ever arrives.
        faults_stopped = not trial.faults or any(event.kind == "message_delivered" for event in played.events)
        return TrialResult.of(
            played.verdict,
            played.stages,
            played.violations(faults_stopped=faults_stopped),
            trace_digest=played.trace_digest,
            bundle=trial.settle(bundle),
            openings=lab_faults.openings(played.events) if trial.observe and not trial.faults else [],
        )

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        try:
            setup = self._varied(trial)
            lab.prepare(setup.scenario, setup.catalog)
        except ShapeError as error:
            raise InputError(f"a fault does not fit {self.name}: {error}") from None
        return setup.to_yaml(folder).encode()

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        return lab_faults.tell(fit(faults, list[Fault]), bundle.events())

    def combine(
        self, singles: Faults, followers: Sequence[Faults], random: Random
    ) -> Iterator[tuple[int | None, Faults]]:
        draw = lab_faults.Schedules(singles, random)
        return ((random.randrange(_SEEDS), draw()) for _ in count()) if singles else iter(())

    def _varied(self, trial: Trial) -> lab.Setup:
        scenario = self._setup.scenario
        faults = scenario.faults if trial.faults is None else fit(trial.faults, list[Fault])
        max_time = scenario.max_time
        if trial.pace_s is not None and faults:
            max_time = min(math.ceil(lab_faults.over_by(faults) + max(max_time, _RECOVERY_S)), TIME_MAX)
        seed = scenario.seed if trial.seed is None else trial.seed
        return self._setup.but(seed=seed, faults=faults, max_time=max_time)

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
            request = replace(request, target=trial.file, layers={}, plugins=())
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
    messages = bundle.run.config["messages"]
    return lab.Outcome(judge.stages(), judge.marks, _digest_of(bundle), messages, bundle.profile, sink)
