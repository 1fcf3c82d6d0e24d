"""A run that leaves a bundle."""

from __future__ import annotations

import gc
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import trio

from protocol.records import Json
from town.agents.connectors import Connector
from town.base.errors import InputError
from town.base.percentiles import percentiles
from town.base.programs import Output, require_program
from town.base.setting_values import spell_setting
from town.base.text import counted, unknown
from town.evidence.bundle import Bundle
from town.evidence.rerun import flags, rerun_config
from town.evidence.writer import BundleWriter, open_writer
from town.lab.checks import VERSION
from town.lab.engine import Engine
from town.lab.loading import Setup, load
from town.lab.simulation import Outcome, play_into
from town.lab.unread import unread_settings
from town.trials import Spec

_GC_THRESHOLDS = (100_000, 100, 100)


@dataclass(frozen=True)
class Request:
    """What `town run` was asked for."""

    target: str
    seed: int | None = None
    layers: Mapping[str, str] = field(default_factory=dict)
    plugins: Sequence[Path] = ()
    agents: Mapping[str, Connector] = field(default_factory=dict)
    wire: str = "memory"
    timeout_s: float | None = None
    announce: Callable[[Mapping[str, str]], object] = print
    """Shows the variables that an external agent joins with."""
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Spec, agents: Mapping[str, Connector]) -> Request:
        """Raises `InputError`."""
        plugins, wire = [Path(plugin) for plugin in spec.plugins], spec.wire or "memory"
        layers, settings = dict(spec.layers), spec.setting_values
        return cls(spec.target, None, layers, plugins, agents, wire, spec.timeout_s, settings=settings)

    @property
    def spec(self) -> Spec:
        """For many trials of it, with no outside agents."""
        settings = tuple((name, spell_setting(value)) for name, value in self.settings.items())
        layers, plugins = tuple(self.layers.items()), tuple(str(path.absolute()) for path in self.plugins)
        return Spec("lab", self.target, None, layers, plugins, timeout_s=self.timeout_s, settings=settings)

    @property
    def outsiders(self) -> dict[str, Connector]:
        return {name: connector for name, connector in self.agents.items() if connector.kind != "scripted"}

    def load(self) -> Setup:
        """Raises `InputError`."""
        setup = load(self.target, seed=self.seed, layers=self.layers, plugins=self.plugins)
        if self.settings:
            setup = setup.but(self.settings)
            self._refuse_secrets(setup.scenario.redact_fields)
        if self.wire not in ("memory", "ws"):
            raise InputError(f"--wire {self.wire}: the Lab runs on memory or ws.")
        names = {name for entry in setup.scenario.agents for name in entry.names} if self.agents else set()
        for name, connector in self.agents.items():
            if name not in names:
                raise InputError(f"--agent: {unknown('agent', name, names)}")
            if connector.kind not in ("scripted", "cmd", "external"):
                raise InputError(
                    f"--agent {name}: the Lab takes scripted, cmd:COMMAND or external, not {connector.kind}."
                )
            if connector.kind == "cmd":
                require_program(connector.argv)
        return setup

    def _refuse_secrets(self, fields: Sequence[str]) -> None:
        words = set(re.split(r'[."]', msgspec.json.encode(self.settings).decode()))
        if secret := next((name for name in fields if name in words), None):
            raise InputError(f"--set: {secret} is redacted, and a command is recorded. Set it in the file.")

    def rerun(self, seed: int) -> Json:
        words = ["run", self.target, "--seed", str(seed), *flags({"--wire": self.wire == "ws" and "ws"})]
        words += [word for path in self.plugins for word in ("--plugin", str(path))]
        words += [word for layer, name in self.layers.items() for word in ("--layer", f"{layer}={name}")]
        for name, value in self.settings.items():
            words += ["--set", f"{name}={spell_setting(value)}"]
        for name, connector in self.outsiders.items():
            words += ["--agent", f"{name}={connector.public}"]
        inputs = [f"the command of {name}" for name, it in self.outsiders.items() if it.placeholder]
        return rerun_config(words, inputs)


def run(request: Request, out: Path, setup: Setup | None = None) -> Bundle:
    """Raises `InputError`. The bundle's `run.config` holds `messages` and `trace_digest`."""
    setup = setup or request.load()
    with open_writer(out, "lab") as writer, _fewer_collections():
        started_at = time.time()
        outcome, engine = trio.run(_play, request, setup, writer)
        outsiders = request.outsiders
        participants = [
            {"name": name, "role": entry.role}
            | ({"connector": outsiders[name].kind} if name in outsiders else {})
            for entry in setup.scenario.agents
            for name in entry.names
        ]
        return writer.publish(
            profile=outcome.profile,
            profile_name=setup.scenario.name,
            created_at=started_at,
            participants=participants,
            config=_config(request, setup, outcome, engine),
            evaluator_version=VERSION,
            stages=outcome.stages,
        )


async def _play(request: Request, setup: Setup, writer: BundleWriter) -> tuple[Outcome, Engine]:
    deadline = trio.current_time() + (request.timeout_s or math.inf)
    if request.wire == "memory" and not request.outsiders:
        return await play_into(setup, writer, {}, deadline)
    from town.lab.wire.hosting import keep_outputs, open_guests

    outputs: list[Output] = []
    everyone = request.wire == "ws"
    async with open_guests(
        setup,
        request.outsiders,
        writer,
        outputs,
        everyone=everyone,
        announce=request.announce,
        deadline=deadline,
    ) as guests:
        outcome, engine = await play_into(setup, writer, guests, deadline)
    keep_outputs(outputs, writer, engine.world.recorder.redact)
    return outcome, engine


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A run makes few cycles, and a large town is costly to search for them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _config(request: Request, setup: Setup, outcome: Outcome, engine: Engine) -> Json:
    scenario, post = setup.scenario, engine.post
    latency_s = {name: round(seconds, 6) for name, seconds in percentiles(post.latencies).items()}
    notes = [*outcome.profile["adaptations"], *unread_settings(setup, request.outsiders)]
    if engine.stop is None and engine.world.timeline:
        notes.append(f"Stopped at max_time, {scenario.max_time:g} s, before the town fell quiet.")
    if engine.denials and setup.catalog.sources:
        notes.append(
            f"{counted(engine.denials, 'turn')} ended early, at an operation that the town turned down. "
            "The turn_rejected events say why."
        )
    if scenario.expect_verdict != "passed":
        notes.append(f"This scenario is meant to come out {scenario.expect_verdict}.")
    notes += outcome.measure_problems()
    return {
        "seed": scenario.seed,
        "wire": request.wire,
        "layers": scenario.layers,
        "plugins": [{"file": path.name, "digest": digest} for path, digest in setup.catalog.files.items()],
        "logical_time": engine.world.now,
        "messages": outcome.messages,
        "deliveries": len(post.latencies),
        "latency_s": latency_s,
        "measures": outcome.measures,
        "trace_digest": outcome.trace_digest,
        **request.rerun(scenario.seed),
        "notes": notes,
        "figures": {
            "Town": f"{counted(scenario.population, 'agent')}, seed {scenario.seed}",
            "Logical time": f"{engine.world.now:g} s",
            "Messages": f"{outcome.messages:,} sent, {len(post.latencies):,} delivered",
            "Latency": ", ".join(f"{name} {seconds:.3g} s" for name, seconds in latency_s.items())
            or "none measured",
            **{
                name: "none" if it["value"] is None else f"{it['value']:,.6g} {it['unit']}".strip()
                for name, it in engine.measures.items()
            },
            "Trace digest": outcome.trace_digest,
        },
    }
