"""What the commands ask of a mode: one run, or a subject that plays many trials."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, Literal

import msgspec
import trio
from msgspec import Struct

from protocol.records import Kind, Stage, Status, Verdict
from town import modes
from town.agents.connectors import Connector, parse_connector
from town.base.errors import InputError
from town.base.setting_values import parse_setting, spell_setting
from town.evidence.bundle import Bundle
from town.evidence.rerun import flags, town_command

ENDING_S = 30.0
"""Past its own timeout, how long a run of real processes gets to stop them and write its bundle."""

Severity = Literal["failure", "risk"]
Keep = Literal["none", "failed", "all"]
Pairs = tuple[tuple[str, str], ...]
Faults = list[Any]
"""Faults as JSON, spelled as in the subject's own kind of file."""


class Spec(Struct, frozen=True, omit_defaults=True):
    """What to run, as a command's options give it. Any process can build the subject from this."""

    mode: Kind
    target: str
    wire: str | None = None
    layers: Pairs = ()
    plugins: tuple[str, ...] = ()
    model: str | None = None
    identity: bool = False
    timeout_s: float | None = None
    ca_file: str | None = None
    agents: Pairs = ()
    url: str | None = None
    headers: Pairs = ()
    settings: Pairs = ()
    """As `--set` gives them: each name, and its value as typed."""
    overrides: str = ""
    """Keys of the profile that the command line gave, as JSON. With these, `target` may be empty."""

    @classmethod
    def from_options(cls, mode: Kind, target: str, options: Mapping[str, Any]) -> "Spec":
        """`options` are those of `town run`, by name."""
        return cls(
            mode,
            target,
            wire=options["wire"],
            layers=tuple(options["layer"].items()),
            plugins=tuple(str(plugin.absolute()) for plugin in options["plugin"]),
            model=options["model"],
            identity=options["identity"],
            timeout_s=options["timeout"],
            agents=tuple(options["agent"].items()),
            settings=tuple(options.get("set", {}).items()),
            overrides=msgspec.json.encode(given).decode() if (given := options.get("overrides")) else "",
        )

    @property
    def connectors(self) -> dict[str, Connector]:
        """Raises `InputError`."""
        connectors = {name: parse_connector(text) for name, text in self.agents}
        for name, connector in connectors.items():
            if connector.kind == "external":
                raise InputError(
                    f"--agent {name}: Town must start the agent for each trial. Use cmd:COMMAND."
                )
        return connectors

    @property
    def setting_values(self) -> dict[str, Any]:
        """Raises `InputError`."""
        return {name: parse_setting(name, text) for name, text in self.settings}

    def public(self) -> "Spec":
        """Without what may hold a secret."""
        return msgspec.structs.replace(self, agents=(), url=None, headers=(), overrides="")

    def of_file(self, file: Path) -> "Spec":
        """For a file from `Subject.as_yaml`, which names its own layers and plugins."""
        return msgspec.structs.replace(
            self, target=str(file), layers=(), plugins=(), settings=(), overrides=""
        )

    def run_command(self) -> str:
        words = ["run", os.path.abspath(self.target)]
        for name, connector in self.connectors.items():
            words += ["--agent", f"{name}={connector.public}"]
        given = {"--wire": self.wire, "--model": self.model, "--timeout": self.timeout_s}
        return town_command([*words, *flags(given | {"--identity": self.identity})])


@dataclass(frozen=True)
class Watcher:
    """Whoever waits for a single run."""

    on_progress: Callable[[list[Stage]], object] | None = None
    """Given the stages as they stand. A later step can still change one."""
    on_waiting: Callable[[str], object] = lambda instructions: None
    """Told how to start an agent that joins from outside."""


@dataclass(frozen=True)
class Finished:
    bundle: Bundle
    extra: Mapping[str, object] = field(default_factory=dict)
    """What `--json` adds to the result."""
    outputs: Mapping[str, Path] = field(default_factory=dict)
    """By an agent's name, the file of what it printed, where that may explain the verdict."""


def action_of(fault: Any) -> str:
    return fault if isinstance(fault, str) else str(fault["action"])


class Unfolding(Struct, frozen=True):
    """Has the subject choose faults as its run unfolds."""

    temper: int
    """Seeds which kinds of fault it favours, and where."""
    dice: int
    """Seeds each choice."""
    from_s: float = 0.0
    """It begins at this time, in place of those of the trial's faults that come later."""
    skip: tuple[str, ...] = ()


class Trial(Struct, frozen=True, omit_defaults=True):
    spec: Spec
    seed: int | None = None
    faults: Faults | None = None
    """In place of the subject's own."""
    file: str | None = None
    """Where the subject is spelled out with those faults, for a bundle's rerun command."""
    keep: Keep = "none"
    observe: bool = False
    """Whether the outcome should have `openings` and `pace_s`."""
    pace_s: float | None = None
    """Set in a search, from the clean run. The subject then fits its time limits to the faults."""
    confirming: bool = False
    """Whether a finding rests on it, so that no shortcut may be taken."""
    place: tuple[int, int] = (0, 0)
    """In a campaign, its cell and its number there."""
    unfolding: Unfolding | None = None
    settings: dict[str, Any] = {}
    """What a search has changed besides the faults, by the names that `--set` takes."""

    def as_played(self, result: "TrialResult") -> "Trial":
        """The same run with nothing left to choose."""
        faults = self.faults if result.faults is None else result.faults
        return msgspec.structs.replace(
            self, faults=faults, settings=self.settings | result.settings, unfolding=None
        )

    def keeps(self, verdict: Verdict) -> bool:
        return self.keep == "all" or (self.keep == "failed" and verdict != "passed")

    def settle(self, bundle: Bundle | None) -> str | None:
        """The bundle's name if it is to be kept. If not, it is removed."""
        if bundle is None or self.keeps(bundle.result.verdict):
            return bundle.path.name if bundle else None
        shutil.rmtree(bundle.path)
        return None


class Symptom(Struct, frozen=True):
    """One way in which a trial broke. Trials with the same `id` and severity show the same bug."""

    stage: Stage
    severity: Severity = "failure"
    cause: str = ""
    """What tells it from other bugs that break the same stage."""
    story: list[str] = []
    """What happened and what to change, if the mode can tell more than the faults."""

    @property
    def id(self) -> str:
        return f"{self.stage.name}: {self.cause}" if self.cause else self.stage.name


class TrialResult(Struct, frozen=True, omit_defaults=True):
    verdict: Verdict
    stages: dict[str, Status] = {}
    note: str = ""
    """What went wrong first."""
    broken: list[Stage] = []
    """The stages that show a bug, as opposed to a fault that never fired."""
    symptoms: list[Symptom] = []
    doubt: str = ""
    """Why it may have broken, though it has no symptom."""
    trace_digest: str | None = None
    bundle: str | None = None
    """Its name, in the runner's folder."""
    openings: Faults = []
    """The single faults that this run gave a place for."""
    pace_s: float = 0.0
    """The longest wait between two events."""
    faults: Faults | None = None
    """If the subject chose any of its faults: all that it had. Those that did nothing may be left out."""
    settings: dict[str, Any] = {}
    """What the subject changed for this run, such as its end."""
    fired: Faults | None = None
    """The faults that fired, if the mode can tell."""
    behaviours: dict[int, float] = {}
    """Each that the run reached, and when. Without these, its openings stand for them."""
    stopped_at: float | None = None
    """When the run was stopped, if it did not fall quiet by itself."""
    measures: dict[str, int | float | None] = {}

    @classmethod
    def of(
        cls, verdict: Verdict, stages: Sequence[Stage], broken: list[Stage], *, remark: str = "", **more: Any
    ) -> "TrialResult":
        """`remark` is its note if no stage is amiss."""
        amiss = [stage for stage in (*broken, *stages) if stage.status not in ("passed", "not_tested")]
        amiss.sort(key=lambda stage: stage.status != verdict)
        note = f"{amiss[0].name}: {amiss[0].note}" if amiss else remark
        statuses = {stage.name: stage.status for stage in stages}
        broken = [] if verdict == "error" else broken
        # Later stages most often break because the first did.
        more.setdefault("symptoms", list(map(Symptom, broken[:1])))
        return cls(verdict, statuses, note, broken, **more)

    @property
    def fails(self) -> bool:
        return any(symptom.severity == "failure" for symptom in self.symptoms)

    def showing(self, symptom: Symptom) -> Symptom | None:
        """Its own symptom in the same stage and as grave, if it has one."""
        alike = [it for it in self.symptoms if it.stage.name == symptom.stage.name]
        return next((it for it in alike if symptom.severity in ("risk", it.severity)), None)


class Subject(ABC):
    """Building one checks its spec, and raises `InputError`."""

    name: str
    fingerprint: str
    """Of the profile and plugins, so that a change to them is noticed."""
    limit_s: float
    """A trial that takes longer has hung."""
    seed: int | None = None
    simulated = False
    """Whether a trial is deterministic and starts no process. Users' code may then run inside it."""
    unfolds = False
    """Whether it takes a trial's `unfolding`."""
    search_trials = 200
    units: Mapping[str, str] = {}
    """Its measures, each with its unit."""
    actions: Collection[str] = ()
    """The names of its faults, if it can list them."""

    @property
    def repeatable(self) -> bool:
        """Whether the same faults nearly always give the same result, so that one more run confirms it."""
        return self.simulated

    async def serve(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Hold what its trials share, until cancelled. It is started before the first trial."""
        task_status.started()

    def declared_schedules(self) -> list[Faults]:
        """The file's own faults, to be tried first."""
        return []

    def confirming(self, trial: Trial, file: Path) -> Trial:
        """The trial that checks a suspect, whose file has been written."""
        return Trial(trial.spec.of_file(file), keep="failed", confirming=True)

    def notes(self) -> list[str]:
        """After its trials: what was assumed, and what could not be seen."""
        return []

    @abstractmethod
    async def play(self, trial: Trial, out: Path) -> TrialResult:
        """If cancelled, it leaves no process."""

    @abstractmethod
    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        """A file for `folder` that `town run` runs as this trial. Raises `InputError` for a bad fault."""

    @abstractmethod
    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        """A line for each fault of a run."""

    def simpler(self, trial: Trial, result: TrialResult, symptom: Symptom) -> Iterator[Trial]:
        """Smaller forms of a trial that breaks, other than by fewer faults. The boldest come first."""
        return iter(())

    def combine(
        self, singles: Faults, followers: Sequence[Faults], random: Random
    ) -> Iterator[tuple[int | None, Faults]]:
        """Seeds and schedules to try after the single faults. `followers` has each one's openings.

        Here, every pair. Those that strike while the subject recovers from the first fault come first.
        """
        pairs = {
            frozenset(map(msgspec.json.encode, (first, second))): [first, second]
            for first, openings in zip(singles, followers, strict=True)
            for second in openings
            if self.place_of(first) != self.place_of(second)
        }
        shuffled = random.sample(list(pairs.values()), len(pairs))
        return ((self.seed, pair) for pair in sorted(shuffled, key=lambda pair: pair[1] in singles))

    def cell_of(self, fault: Any) -> tuple[str, str]:
        """Its place and its kind, as the grid of a search heads them."""
        if isinstance(fault, str):
            return "the exchange", fault
        return f"{fault.get('participant', 'the agent')}'s {fault['at']} {fault.get('nth', 1)}", fault[
            "action"
        ]

    def place_of(self, fault: Any) -> object:
        """Only one fault can strike in one place."""
        return (
            fault
            if isinstance(fault, str)
            else (fault.get("participant"), fault.get("at"), fault.get("nth", 1))
        )


def build_subject(spec: Spec) -> Subject:
    """Raises `InputError`."""
    subject: Subject = modes.load(modes.MODES[spec.mode].trials)(spec)
    return subject


def table_row(
    settings: Mapping[str, Any],
    own: Mapping[str, Any],
    measures: Mapping[str, float | None],
    stages: Mapping[str, Status],
) -> dict[str, Any]:
    """One trial as a flat row. A setting or a measure whose name is taken gets a prefix."""
    row = {
        f"set.{name}" if name in own else name: spell_setting(it) if isinstance(it, list | dict) else it
        for name, it in settings.items()
    } | dict(own)
    row |= {f"measure.{name}" if name in row else name: value for name, value in measures.items()}
    return row | {f"stage.{name}": status for name, status in stages.items()}
