"""Playing a scenario and judging it, with or without a bundle."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import trio

from protocol.records import Event, Json, Stage, Verdict
from town.base.errors import InputError
from town.evidence.verdicts import verdict_of
from town.lab.checks.check import Mark
from town.lab.engine import Engine, Guests, Probe
from town.lab.loading import Setup
from town.lab.recorder import MemorySink, Sink


@dataclass(frozen=True)
class Outcome:
    stages: list[Stage]
    marks: dict[str, Mark]
    """For each stage: `safety` may never fail; `progress` must pass once the faults have stopped."""
    trace_digest: str
    messages: int
    profile: Json
    sink: Sink
    measures: dict[str, float | None] = field(default_factory=dict)
    """What each `@measure` took. None if it had no value in this run, or failed."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.stages)

    @property
    def events(self) -> Iterable[Event]:
        return self.sink.events()

    def measure_problems(self) -> list[str]:
        taken = (it for it in self.events if it.kind == "measure_taken" and "problem" in it.detail)
        failed = taken if None in self.measures.values() else ()
        return [f"The measure {it.subject} failed: {it.detail['problem']}." for it in failed]

    def violations(self, *, faults_stopped: bool = True) -> list[Stage]:
        """The stages that show a bug, as opposed to a fault that never fired or never ended."""
        return [
            stage
            for stage in self.stages
            if (stage.status in ("failed", "error") and self.marks[stage.name] == "safety")
            or (
                stage.status not in ("passed", "not_tested")
                and self.marks[stage.name] == "progress"
                and faults_stopped
            )
        ]


def simulate(setup: Setup, seed: int | None = None) -> Outcome:
    """Run in memory, with no bundle. Inside Trio, `await play(setup)` saves starting it for each run."""
    require_setup(setup)
    return trio.run(play, setup if seed is None else setup.but(seed=seed))


def require_setup(setup: object) -> None:
    if not isinstance(setup, Setup):
        raise InputError(f"expected a Setup, got a {type(setup).__name__}. Pass it through load() first.")


async def play(setup: Setup) -> Outcome:
    require_setup(setup)
    return (await play_into(setup, MemorySink(), {}))[0]


async def play_into(
    setup: Setup, sink: Sink, guests: Guests, deadline: float = math.inf, probe: Probe | None = None
) -> tuple[Outcome, Engine]:
    engine = Engine(setup, sink, guests, probe)
    await engine.run(deadline)
    digest = engine.world.recorder.trace_digest
    stages = engine.judge.stages()
    measures = dict.fromkeys(setup.measures) | {name: it["value"] for name, it in engine.measures.items()}
    outcome = Outcome(stages, engine.judge.marks, digest, engine.post.sent, engine.profile, sink, measures)
    return outcome, engine
