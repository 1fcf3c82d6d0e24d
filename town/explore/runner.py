"""Playing trials side by side. One that hangs or crashes costs only itself."""

import math
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path

import msgspec
import trio

from actors import Actor, ActorError, ProcessActor, Ref, Restart, Supervisor, open_background, open_supervisor
from town.base.errors import TownError, UserFacingError
from town.evidence.staging import clear_abandoned
from town.trials import Spec, Subject, Trial, TrialResult, build_subject

# Long enough to hide the trip to a worker, and short enough that an interruption loses little.
_BATCH_S = 0.05
_BATCH_TRIALS_MAX = 100
_START_S = 120.0

Take = Callable[[Trial, TrialResult], object]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


async def _play(build: Callable[[Spec], Subject], trial: Trial, out: Path) -> TrialResult:
    try:
        return await build(trial.spec).play(trial, out)
    except UserFacingError as error:
        return TrialResult("error", note=str(error))
    except Exception as error:
        # The type alone: the text may quote a command or a header.
        return TrialResult("error", note=f"The trial raised {type(error).__name__}.")


def _hung(limit_s: float) -> TrialResult:
    return TrialResult("error", note=f"The trial was stopped after {limit_s:g} s. --timeout sets that limit.")


class Worker(Actor[list[Trial], list[TrialResult]]):
    """Plays simulated trials in a process of its own."""

    message_bytes_max = 8 << 20

    def __init__(self, first: object, out: str) -> None:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What plugins print is not the command's output.
        self._build = cache(build_subject)
        self._build(msgspec.convert(first, Spec))  # Its imports must not count against a trial's limit.
        self._out = Path(out)

    async def receive(self, trials: list[Trial], /) -> list[TrialResult]:
        return [await _play(self._build, trial, self._out) for trial in trials]


class Runner:
    """Get one from `open_runner`."""

    def __init__(self, out: Path, width: int, supervisor: Supervisor, nursery: trio.Nursery) -> None:
        self.subject = cache(build_subject)
        self.out = out
        self._width = width
        self._supervisor = supervisor
        self._idle: list[Ref[list[Trial], list[TrialResult]]] = []
        self._batch_size = 1
        self._nursery = nursery
        self._serving: set[Spec] = set()
        self._starting = trio.Lock()

    async def run(self, trials: Iterable[Trial], take: Take, count: int = sys.maxsize) -> None:
        """Hand each outcome to `take` as it comes. `trials`, all of one mode, is read only as needed.

        Given their `count`, even a few quick ones are shared among the lanes.
        """
        remaining = iter(trials)
        try:
            async with trio.open_nursery() as lanes:
                for _ in range(self._width):
                    lanes.start_soon(self._lane, remaining, take, -(-count // self._width))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None  # Lanes fail alike, and one message is enough.

    async def _lane(self, trials: Iterator[Trial], take: Take, share: int) -> None:
        while batch := list(islice(trials, min(self._batch_size, share))):
            if (subject := self.subject(batch[0].spec)).simulated:
                await self._in_worker(batch, take)
                continue
            # A killed worker would orphan the agent's processes, so these trials stay in this one.
            (trial,) = batch
            async with self._starting:
                if trial.spec not in self._serving:
                    await self._nursery.start(subject.serve)
                    self._serving.add(trial.spec)
            outcome = _hung(subject.limit_s)
            with trio.move_on_after(subject.limit_s):
                outcome = await _play(self.subject, trial, self.out)
            take(trial, outcome)

    async def _in_worker(self, batch: list[Trial], take: Take) -> None:
        worker = self._idle.pop() if self._idle else await self._start_worker(batch[0].spec)
        limit_s = max(self.subject(trial.spec).limit_s for trial in batch)
        started, outcomes, lost = time.perf_counter(), None, _hung(limit_s)
        try:
            with trio.move_on_after(limit_s):
                outcomes = await worker.ask(batch, timeout_s=math.inf)
        except ActorError as error:
            lost = TrialResult("error", note=f"The trial ended its worker: {error}.")
        finally:
            if outcomes is None:
                worker.kill()
        if outcomes is not None:
            self._idle.append(worker)
            fitting = len(batch) * _BATCH_S / (time.perf_counter() - started)
            self._batch_size = max(1, min(int(fitting), _BATCH_TRIALS_MAX))
            for trial, outcome in zip(batch, outcomes, strict=True):
                take(trial, outcome)
        elif len(batch) == 1:
            take(batch[0], lost)
        else:
            for trial in batch:  # One at a time, to learn which it was.
                await self._in_worker([trial], take)

    async def _start_worker(self, first: Spec) -> Ref[list[Trial], list[TrialResult]]:
        args = [msgspec.to_builtins(first), str(self.out)]
        try:
            with trio.fail_after(_START_S):
                return await self._supervisor.spawn(
                    "the worker",
                    partial(ProcessActor, Worker, args, env=os.environ),
                    restart=Restart.TEMPORARY,
                    deadline_s=math.inf,
                    shutdown_s=0,
                )
        except (ActorError, trio.TooSlowError) as error:
            raise TownError(f"a worker could not start: {str(error) or 'it took too long'}.") from None


@asynccontextmanager
async def open_runner(out: Path, width: int) -> AsyncIterator[Runner]:
    """At most `width` trials run at once. `out` is for their bundles, and for this runner alone."""
    try:
        # A worker's death is an outcome, so the supervisor need not log it.
        async with (
            open_supervisor(name="trials", observer=lambda _: None) as supervisor,
            open_background() as nursery,
        ):
            yield Runner(out, width, supervisor, nursery)
    finally:
        clear_abandoned(out)  # A worker that is killed cannot remove its own.
        clear_abandoned(out.parent)  # Nor can an earlier search or campaign.


def run_trials(trials: Iterable[Trial], out: Path, width: int, take: Take) -> None:
    """As `Runner.run`, from outside Trio."""

    async def run() -> None:
        async with open_runner(out, width) as runner:
            await runner.run(trials, take)

    # Ctrl-C goes to the main task, so every child is stopped in order.
    trio.run(run, restrict_keyboard_interrupt_to_checkpoints=True)
