"""Searching for faults that break a subject, and shrinking them to the fewest that do.

A trial that breaks is only a suspect. It is shrunk, written to a file, and that file is run as `town run`
would run it, under the subject's own time limits. Only if it breaks there too is it a counterexample.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from random import Random

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from protocol.records import Stage
from town.base.files import create_secret
from town.evidence.bundle import open_bundle
from town.explore.record import Record, make_folder, name_folder, open_record
from town.explore.runner import Runner, core_count, open_runner
from town.trials import Faults, Spec, Subject, Trial, TrialResult, build_subject

REPEATS = 5
"""How often the smallest case is run, unless the subject is deterministic."""
# Real processes spend most of a trial waiting, on leases and timeouts.
_TRIALS_A_CORE = 4
_LOOK_AHEAD = 1000
_PACE_AFTER_FALSE_ALARM = 3


class Counterexample(Struct, frozen=True):
    file: str
    faults: Faults
    stages: list[Stage]
    """Those that broke."""
    story: list[str]
    found_with: int
    """How many faults it had before shrinking."""
    reproduced: int
    repeats: int
    bundle: str
    rerun_command: str


class Oddity(Struct, frozen=True):
    trial: int
    faults: Faults
    note: str


class Report(Struct):
    """It is filled in as the search goes, so it is right after an interruption too."""

    subject: str
    folder: str
    seed: int
    trials_max: int
    trials: int = 0
    """Those with faults, up to the counterexample. Shrinking is not counted."""
    single_faults: int = 0
    """How many the clean run gave a place for."""
    exhausted: bool = False
    """Whether nothing was left to try."""
    clean_run: TrialResult | None = None
    clean_rerun_command: str | None = None
    """Given if the clean run did not pass."""
    counterexample: Counterexample | None = None
    errors: list[Oddity] = []
    """Trials that could not be judged, such as those that hung or crashed their worker."""
    unconfirmed: list[Oddity] = []
    """Trials that broke, but never again under the subject's own limits."""


def plan_search(subject: Subject, out: Path, trials: int | None = None, seed: int | None = None) -> Report:
    """The report of a search that has not begun."""
    seed = (subject.seed or 0) if seed is None else seed
    return Report(subject.name, str(name_folder(out, "explore")), seed, trials or subject.search_trials)


async def search(
    spec: Spec, report: Report, jobs: int | None = None, on_trial: Callable[[], object] = bool
) -> None:
    """Fill in the report. Raises `InputError`."""
    folder = Path(report.folder)
    simulated = build_subject(spec).simulated
    width = jobs or core_count() * (1 if simulated else _TRIALS_A_CORE)
    make_folder(folder)
    with open_record(folder) as record:
        async with open_runner(folder, width) as runner:
            await _Search(runner, spec, report, record, on_trial).run()


def _key(trial: Trial) -> bytes:
    return msgspec.json.encode([trial.seed, trial.faults])


class _Search:
    def __init__(
        self, runner: Runner, spec: Spec, report: Report, record: Record, on_trial: Callable[[], object]
    ) -> None:
        self._runner = runner
        self._spec = spec
        self._subject = runner.subject(spec)
        self._report = report
        self._record = record
        self._on_trial = on_trial
        self._seed = None if self._subject.seed is None else report.seed
        self._pace_s = 0.0
        self._suspects = 0
        self._known: dict[bytes, TrialResult] = {}

    async def run(self) -> None:
        report, subject = self._report, self._subject
        file = self._runner.out / "clean.yaml"
        clean = Trial(self._spec, self._seed, [], str(file), keep="failed", observe=True)
        outcome = await self._outcome(clean)
        self._record.add(outcome, 0, clean.seed, faults=[])
        report.clean_run = replace(outcome, openings=[], broken=[], pace_s=0.0)
        if outcome.verdict != "passed":
            report.clean_rerun_command = self._write(clean, file).run_command()
            return
        self._pace_s, singles, random = outcome.pace_s, outcome.openings, Random(report.seed)
        report.single_faults = len(singles)
        # A simulated town may have more places than there are trials, and schedules must get their share.
        if subject.simulated and len(singles) > (share := (report.trials_max + 1) // 2):
            singles = random.sample(singles, share)
        alone = [Trial(self._spec, self._seed, [fault], observe=not subject.simulated) for fault in singles]
        if await self._sweep(alone):
            followers = [self._known[_key(trial)].openings for trial in alone]
            schedules = subject.combine(outcome.openings, followers, random)
            trials = (Trial(self._spec, seed, faults) for seed, faults in schedules)
            report.exhausted = await self._sweep(trials, forget=True)

    async def _sweep(self, trials: Iterable[Trial], *, forget: bool = False) -> bool:
        """Judge trials in their order, however they finish. True if they ran out before the search ended."""
        report, remaining = self._report, iter(trials)
        while ahead := list(islice(remaining, min(_LOOK_AHEAD, report.trials_max - report.trials))):
            known_before = dict(self._known)
            judged = 0
            while judged < len(ahead):
                judged = await self._run_to_suspect(ahead, judged)
                suspect = ahead[judged - 1]
                if self._known[_key(suspect)].broken and await self._confirm(suspect):
                    return False
            if forget:
                self._known = known_before
        return next(remaining, None) is None

    async def _run_to_suspect(self, trials: list[Trial], judged: int) -> int:
        """Play and record trials from `judged` up to the first that breaks. Returns how far that is."""
        has_suspect = at_suspect = False

        def advance() -> None:
            nonlocal judged, at_suspect
            while not at_suspect and judged < len(trials):
                if (outcome := self._known.get(_key(trials[judged]))) is None:
                    return
                self._count(trials[judged], outcome)
                judged, at_suspect = judged + 1, bool(outcome.broken)

        def take(trial: Trial, outcome: TrialResult) -> None:
            nonlocal has_suspect
            self._known[_key(trial)] = outcome
            has_suspect |= bool(outcome.broken)
            advance()

        advance()
        unplayed = self._unplayed(trials[judged:])
        await self._runner.run(takewhile(lambda _: not (has_suspect or at_suspect), unplayed), take)
        return judged

    def _unplayed(self, trials: list[Trial]) -> Iterator[Trial]:
        return (replace(trial, pace_s=self._pace_s) for trial in trials if _key(trial) not in self._known)

    def _count(self, trial: Trial, outcome: TrialResult) -> None:
        report = self._report
        report.trials += 1
        self._record.add(outcome, report.trials, trial.seed, faults=trial.faults)
        if outcome.verdict == "error":
            report.errors.append(Oddity(report.trials, trial.faults or [], outcome.note))
        self._on_trial()

    async def _outcome(self, trial: Trial) -> TrialResult:
        if (key := _key(trial)) not in self._known:
            await self._runner.run([trial], lambda _, outcome: self._known.update({key: outcome}))
        return self._known[key]

    async def _shrink(self, trial: Trial) -> Trial:
        """Remove faults until removing any one more makes the trial sound."""
        faults = trial.faults or []
        for index in range(len(faults)):
            smaller = replace(trial, faults=faults[:index] + faults[index + 1 :], observe=False)
            if (await self._outcome(smaller)).broken:
                return await self._shrink(smaller)
        return trial

    async def _confirm(self, suspect: Trial) -> bool:
        report, folder = self._report, self._runner.out
        smallest = await self._shrink(replace(suspect, pace_s=self._pace_s))
        faults, first = smallest.faults or [], self._known[_key(smallest)]
        self._suspects += 1
        file = folder / f"counterexample{f'-{self._suspects}' * (self._suspects > 1)}.yaml"
        spec = self._write(smallest, file)
        outcomes, doubt = await self._repeat(spec)
        broken = [outcome for outcome in outcomes if outcome.broken and outcome.bundle]
        if doubt or not broken:
            oddity = Oddity(report.trials, faults, doubt or first.note)
            (report.errors if doubt else report.unconfirmed).append(oddity)
            self._known[_key(smallest)] = replace(first, broken=[])
            self._pace_s = min(self._pace_s * _PACE_AFTER_FALSE_ALARM, self._subject.limit_s)
            return faults != suspect.faults and await self._confirm(suspect)
        bundle = folder / str(broken[0].bundle)
        report.counterexample = Counterexample(
            file=str(file),
            faults=faults,
            stages=broken[0].broken,
            story=self._subject.tell(faults, open_bundle(bundle)) or [f"The seed is {smallest.seed}."],
            found_with=len(suspect.faults or []),
            reproduced=len(broken),
            repeats=len(outcomes),
            bundle=str(bundle),
            rerun_command=spec.run_command(),
        )
        return True

    async def _repeat(self, spec: Spec) -> tuple[list[TrialResult], str]:
        """Run a suspect's file, and say why the outcomes prove nothing, if they do not."""
        outcomes: list[TrialResult] = []
        controls: list[TrialResult] = []

        def take(trial: Trial, outcome: TrialResult) -> None:
            (outcomes if trial.faults is None else controls).append(outcome)

        repeat = Trial(spec, keep="failed")
        if self._subject.simulated:
            await self._runner.run([repeat], take)
            if not outcomes[0].broken:  # Its plugins take chance from somewhere other than the seed.
                await self._runner.run([repeat] * (REPEATS - 1), take)
        else:
            # A run with no faults, at the same moment, shows whether the machine is what broke the others.
            await self._runner.run([Trial(spec, faults=[]), *[repeat] * REPEATS], take)
        if failed := next((control for control in controls if control.verdict != "passed"), None):
            return (
                outcomes,
                f"It now breaks with no faults too: it is flaky, or the machine is busy. {failed.note}",
            )
        errors = [outcome.note for outcome in outcomes if outcome.verdict == "error"]
        return outcomes, errors[0] if errors and not any(it.broken for it in outcomes) else ""

    def _write(self, trial: Trial, file: Path) -> Spec:
        create_secret(file, self._subject.as_yaml(trial, file.parent))  # It is not redacted.
        return self._spec.of_file(file)
