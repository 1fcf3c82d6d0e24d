"""Playing a scenario and judging it, with or without a bundle."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import trio

from protocol.records import Event, Json, Stage, Verdict
from town.evidence.evaluators.lab import Judge
from town.evidence.evaluators.lab.check import Mark
from town.evidence.verdicts import verdict_of
from town.lab.engine import Engine, Guests
from town.lab.invariants import judge_invariants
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

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.stages)

    @property
    def events(self) -> Iterable[Event]:
        return self.sink.events()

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
    return trio.run(play, setup if seed is None else setup.but(seed=seed))


async def play(setup: Setup) -> Outcome:
    return (await play_into(setup, MemorySink(), {}))[0]


async def play_into(
    setup: Setup, sink: Sink, guests: Guests, deadline: float = math.inf
) -> tuple[Outcome, Engine]:
    engine = Engine(setup, sink, guests)
    await engine.run(deadline)
    recorder = engine.world.recorder
    if setup.invariants and engine.stop is None:
        for stage, mark in list(judge_invariants(setup, sink.events())):
            detail = {"status": stage.status, "note": stage.note, "evidence": stage.evidence, "mark": mark}
            recorder.event("plugin", "invariant_judged", stage.name, detail)
        recorder.flush()
    profile = _profile(engine)
    judge = Judge(profile)
    stages = judge.stages(sink.events())
    return Outcome(stages, judge.marks, recorder.trace_digest, engine.post.sent, profile, sink), engine


def _profile(engine: Engine) -> Json:
    """The scenario with every default filled in, and with what its author wrote freely redacted."""
    scenario = engine.world.scenario
    profile: Json = msgspec.to_builtins(msgspec.structs.asdict(scenario))
    profile["max_steps"] = scenario.steps_max
    if scenario.redact_fields:
        agents = [entry for entry in profile["agents"] if "config" in entry]
        faults = [fault for fault in profile["faults"] if "value" in fault]
        values = [{fault.get("field", ""): fault["value"]} for fault in faults]
        configs, values, profile["description"] = engine.redact(
            [[entry["config"] for entry in agents], values, scenario.description]
        )
        for entry, config in zip(agents, configs, strict=True):
            entry["config"] = config
        for fault, value in zip(faults, values, strict=True):
            [fault["value"]] = value.values()
    return profile
