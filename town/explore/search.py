"""Searching for faults that break a subject, and shrinking them to the fewest that do.

A trial that breaks in a new way is only a suspect. While the search goes on, it is shrunk, written to a
file, and run again under the subject's own time limits. Only if it breaks there too is it a finding.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from random import Random

import msgspec
import trio
from msgspec.structs import replace

from town.base.errors import InputError
from town.base.files import create_secret
from town.base.text import unknown
from town.evidence.bundle import open_bundle
from town.explore.cluster import run_on_cluster
from town.explore.coverage import Coverage
from town.explore.findings import Finding, Oddity, Report
from town.explore.grid import Grid
from town.explore.record import Record, make_folder, name_folder, open_record
from town.explore.runner import Runner, Take, core_count, open_runner
from town.explore.saving import save
from town.explore.schedules import ByOpenings, ByUnfolding, Schedules
from town.explore.share import Origin, play_share
from town.explore.shrinking import Shrinker
from town.trials import Spec, Subject, Symptom, Trial, TrialResult, build_subject

REPEATS = 5
"""How often the smallest case is run, unless the subject is deterministic."""
# Real processes spend most of a trial waiting, on leases and timeouts.
_TRIALS_A_CORE = 4
_PACE_AFTER_FALSE_ALARM = 3
_SUSPECTS_MAX = 4
"""For one symptom. One that so many trials show and none repeats is the machine's doing."""
_COMBINATIONS_MIN = 20
_NOT_DETERMINISTIC = (
    "It broke, but the same seed and faults then gave another run. "
    "In plugins, take chance from ctx.random and time from ctx.now."
)


@dataclass(frozen=True)
class Options:
    trials: int | None = None
    seed: int | None = None
    jobs: int | None = None
    skip: Collection[str] = ()
    """Actions to leave out."""
    save: Path | None = None
    scheduler: str | None = None
    """A Dask cluster for the trials. The clean run, shrinking and confirming stay here."""
    first_only: bool = False
    """Whether to stop at the first failure."""


def plan_search(subject: Subject, out: Path, options: Options = Options()) -> Report:
    """The report of a search that has not begun. Raises `InputError`."""
    for action in options.skip:
        if subject.actions and action not in subject.actions:
            raise InputError(f"--skip: {unknown('action', action, subject.actions)}")
    if options.scheduler and subject.simulated:
        raise InputError("--scheduler: a Lab search runs on one machine. Leave it out, or use town campaign.")
    seed = (subject.seed or 0) if options.seed is None else options.seed
    return Report(
        subject.name, str(name_folder(out, "explore")), seed, options.trials or subject.search_trials
    )


async def search(
    spec: Spec, report: Report, options: Options = Options(), on_change: Callable[[], object] = bool
) -> None:
    """Fill in the report. Raises `InputError`."""
    folder = Path(report.folder)
    width = options.jobs or core_count() * (1 if build_subject(spec).simulated else _TRIALS_A_CORE)
    make_folder(folder)
    with open_record(folder) as record:
        async with open_runner(folder, width) as runner:
            await _Search(runner, spec, report, options, record, on_change).run()
            subject = runner.subject(spec)
            report.notes += subject.notes()
            if options.save is not None:
                save(subject, spec, report, options.save)


def _key(trial: Trial) -> bytes:
    return msgspec.json.encode([trial.seed, trial.faults, trial.settings, trial.unfolding])


def _lean(result: TrialResult) -> TrialResult:
    return replace(result, openings=[], behaviours={})


@dataclass(frozen=True)
class _Suspect:
    trial: Trial
    result: TrialResult
    number: int
    symptom: Symptom


class _Search:
    def __init__(
        self,
        runner: Runner,
        spec: Spec,
        report: Report,
        options: Options,
        record: Record,
        on_change: Callable[[], object],
    ) -> None:
        self._runner = runner
        self._spec = spec
        self._subject = runner.subject(spec)
        self._report = report
        self._options = options
        self._record = record
        self._on_change = on_change
        self._base = Trial(spec, None if self._subject.seed is None else report.seed, [], observe=True)
        self._coverage = Coverage(report.searched)
        self._schedules: Schedules = (ByUnfolding if self._subject.unfolds else ByOpenings)(
            self._subject, self._base, options.skip, self._coverage, Random(report.seed)
        )
        self._grid = Grid(self._subject, report.grid)
        self._clean_bundles: dict[bytes, str | None] = {}
        self._pace_s = 0.0
        self._known: dict[bytes, TrialResult] = {}
        self._suspects: defaultdict[tuple[str, str], list[_Suspect]] = defaultdict(list)
        self._under_inquiry: set[tuple[str, str]] = set()
        self._files: Counter[str] = Counter()
        # A simulated search must not depend on which inquiry ends first.
        self._inquiries = trio.CapacityLimiter(1 if self._subject.simulated else math.inf)

    async def run(self) -> None:
        report = self._report
        file = self._runner.out / "clean.yaml"
        # A simulation can be run again for its bundle, if a finding needs one.
        clean = replace(self._base, file=str(file), keep="failed" if self._subject.simulated else "all")
        result = await self._result(clean)
        self._record.add(result, 0, clean.seed, faults=[])
        report.clean_run = TrialResult(
            result.verdict, result.stages, result.note, trace_digest=result.trace_digest, bundle=result.bundle
        )
        if result.bundle or result.verdict != "passed":
            self._write(clean, file)
            self._clean_bundles[_key(clean)] = result.bundle
        if result.verdict != "passed":
            report.clean_rerun_command = self._spec.of_file(file).run_command()
            return
        self._pace_s = result.pace_s
        self._coverage.add(0, result)
        try:
            async with trio.open_nursery() as self._nursery:
                await self._vary(result)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _vary(self, clean: TrialResult) -> None:
        report, subject, schedules = self._report, self._subject, self._schedules
        report.single_faults = len(singles := schedules.allowed(clean.openings))
        self._grid.offer(singles)
        if not subject.unfolds and self._options.trials is None:
            report.trials_max = max(report.trials_max, report.single_faults + _COMBINATIONS_MIN)
        declared = [replace(self._base, faults=faults) for faults in subject.declared_schedules()]
        schedules.begin(clean, report.trials_max - len(declared))
        await self._play_in_order(declared[: report.trials_max], declared=True)
        while not self._is_over() and report.trials < report.trials_max:
            if not (trials := schedules.next_round(report.trials_max - report.trials)):
                report.exhausted = True
                return
            await self._play_in_order(trials)
            if self._options.first_only:
                async with self._inquiries:  # One that is under way may make more trials needless.
                    pass

    def _is_over(self) -> bool:
        return self._options.first_only and self._report.counterexample is not None

    async def _play_in_order(self, trials: list[Trial], *, declared: bool = False) -> None:
        """Trials are judged in their order, however they finish."""
        results, judged = dict[bytes, TrialResult](), 0

        def take(trial: Trial, result: TrialResult) -> None:
            nonlocal judged
            results[_key(trial)] = result
            while judged < len(trials) and (due := results.get(_key(trials[judged]))):
                self._judge(trials[judged], due, declared)
                judged += 1

        # A file's own faults are played as `town run` plays them.
        paced = (trial if declared else replace(trial, pace_s=self._pace_s) for trial in trials)
        run = self._run_on_cluster if self._options.scheduler and trials else self._runner.run
        await run(takewhile(lambda _: not self._is_over(), paced), take, len(trials))

    async def _run_on_cluster(self, trials: Iterable[Trial], take: Take, count: int) -> None:
        def take_here(trial: Trial, result: TrialResult) -> None:
            trio.from_thread.run_sync(take, trial, result)

        def run() -> None:
            play = partial(play_share, Origin.here(self._subject))
            run_on_cluster(str(self._options.scheduler), play, trials, count, self._runner.out, take_here)

        await trio.to_thread.run_sync(run, abandon_on_cancel=True)

    def _judge(self, planned: Trial, result: TrialResult, declared: bool) -> None:
        report, trial = self._report, planned.as_played(result)
        report.trials += 1
        self._record.add(result, report.trials, trial.seed, faults=trial.faults, settings=trial.settings)
        self._grid.add(trial.faults or [], result)
        is_new = self._coverage.add(report.trials, result)
        if not (declared and self._subject.unfolds):  # Faults that never end are nothing to build on.
            self._schedules.learn(replace(trial, unfolding=planned.unfolding), result, is_new)
        result = _lean(result)
        if len(trial.faults or ()) == 1 and not declared:
            self._known[_key(trial)] = result
        if result.verdict == "error":
            report.errors.append(Oddity(report.trials, trial.faults or [], result.note))
        elif declared and result.verdict != "passed" and not result.symptoms:
            report.errors.append(Oddity(report.trials, trial.faults or [], f"Its own faults: {result.note}"))
        elif result.doubt and not result.symptoms:
            report.errors.append(Oddity(report.trials, trial.faults or [], result.doubt))
        for symptom in result.symptoms:
            identity = symptom.id, symptom.severity
            if len(self._suspects[identity]) < _SUSPECTS_MAX:
                self._suspects[identity].append(_Suspect(trial, result, report.trials, symptom))
                if identity not in self._under_inquiry:
                    self._under_inquiry.add(identity)
                    self._nursery.start_soon(self._inquire, identity, len(self._suspects[identity]) - 1)
        self._on_change()

    async def _inquire(self, identity: tuple[str, str], first: int) -> None:
        """Go through the trials that showed one symptom, until one of them proves it."""
        async with self._inquiries:
            for suspect in islice(self._suspects[identity], first, None):
                if await self._confirm(suspect):
                    self._on_change()
                    return
            self._under_inquiry.remove(identity)

    async def _result(self, trial: Trial) -> TrialResult:
        if (key := _key(trial)) not in self._known:
            await self._runner.run([trial], lambda _, result: self._known.update({key: result}))
        return self._known[key]

    async def _confirm(self, suspect: _Suspect, doubts: int = 0) -> bool:
        """True if the symptom needs no more looking into."""
        report, subject, symptom = self._report, self._subject, suspect.symptom
        paced = replace(suspect.trial, pace_s=self._pace_s, observe=False)
        shrinker = Shrinker(subject, self._result, symptom, self._options.skip)
        smallest, result = await shrinker.shrink(paced, suspect.result)
        faults = smallest.faults or []
        if self._is_reported(result, symptom):
            return True
        stem = "counterexample" if symptom.severity == "failure" else "risk"
        self._files[stem] += 1
        file = self._runner.out / f"{stem}{f'-{self._files[stem]}' * (self._files[stem] > 1)}.yaml"
        self._write(smallest, file)
        results, doubt = await self._repeat(subject.confirming(smallest, file), symptom)
        broken = [result for result in results if result.showing(symptom) and result.bundle]
        if doubt or not broken:
            self._known[_key(smallest)] = TrialResult("incomplete")
            self._pace_s = min(self._pace_s * _PACE_AFTER_FALSE_ALARM, subject.limit_s)
            if _key(smallest) != _key(paced) and doubts < _SUSPECTS_MAX:
                return await self._confirm(suspect, doubts + 1)
            if subject.simulated and not doubt:  # No busy machine can be the cause.
                doubt = f"{_NOT_DETERMINISTIC} {symptom.stage.name}: {symptom.stage.note}"
            oddity = Oddity(suspect.number, faults, doubt or symptom.stage.note)
            (report.errors if doubt else report.unconfirmed).append(oddity)
            return False
        bundle, shown = self._runner.out / str(broken[0].bundle), broken[0].showing(symptom)
        assert shown is not None
        self._grid.blame(faults, shown.id)
        clean_bundle = await self._clean_bundle(smallest if faults else self._base)
        report.add(
            Finding(
                id=shown.id,
                stage=symptom.stage.name,
                severity=shown.severity,
                faults=faults,
                story=shown.story
                or subject.tell(faults, open_bundle(bundle))
                or [f"The seed is {smallest.seed}."],
                stages=[shown.stage] if shown.story else broken[0].broken,
                trial=suspect.number,
                found_with=len(suspect.trial.faults or []),
                reproduced=len(broken),
                repeats=len(results),
                file=str(file),
                bundle=str(bundle),
                rerun_command=self._spec.of_file(file).run_command(),
                seed=smallest.seed,
                settings=smallest.settings,
                clean_bundle=clean_bundle and str(self._runner.out / clean_bundle),
            )
        )
        return True

    async def _clean_bundle(self, like: Trial) -> str | None:
        """The name of the bundle of that trial without its faults."""
        clean, bundles = (
            Trial(self._spec, like.seed, [], keep="all", settings=like.settings),
            self._clean_bundles,
        )
        if (key := _key(clean)) not in bundles:
            bundles[key] = None
            file = self._runner.out / f"clean-{len(bundles)}.yaml"
            self._write(clean, file)
            await self._runner.run(
                [replace(clean, file=str(file))], lambda _, it: bundles.update({key: it.bundle})
            )
        return bundles[key]

    def _is_reported(self, smallest: TrialResult, symptom: Symptom) -> bool:
        """Whether fewer faults gave the symptom a name under which it is looked into already."""
        shown = smallest.showing(symptom)
        identity = shown and (shown.id, shown.severity)
        return identity != (symptom.id, symptom.severity) and identity in self._under_inquiry

    async def _repeat(self, repeat: Trial, symptom: Symptom) -> tuple[list[TrialResult], str]:
        """Run a suspect again, and say why the results prove nothing, if they do not."""
        results: list[TrialResult] = []
        controls: list[TrialResult] = []

        def take(trial: Trial, result: TrialResult) -> None:
            (controls if trial.faults == [] else results).append(result)

        if self._subject.repeatable:
            await self._runner.run([repeat], take)
            if not any(result.showing(symptom) for result in results):  # Chance plays a part after all.
                await self._runner.run([repeat] * (REPEATS - 1), take)
        else:
            # A run with no faults, at the same moment, shows whether the machine is what broke the others.
            await self._runner.run([Trial(repeat.spec, faults=[]), *[repeat] * REPEATS], take)
        if failed := next((control for control in controls if control.verdict != "passed"), None):
            return (
                results,
                f"It now breaks with no faults too: it is flaky, or the machine is busy. {failed.note}",
            )
        errors = [result.note for result in results if result.verdict == "error"]
        return results, errors[0] if errors and not any(it.broken for it in results) else ""

    def _write(self, trial: Trial, file: Path) -> None:
        create_secret(file, self._subject.as_yaml(trial, file.parent))
