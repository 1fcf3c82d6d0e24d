"""Carrying out a campaign's plan, or what is left of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from town.base.errors import InputError
from town.base.files import write_atomically
from town.evidence.bundle import encode_record
from town.explore.plan import Access, Plan, read_plan, require_unchanged
from town.explore.plot import render_measures, render_plot
from town.explore.rates import Tally
from town.explore.record import TRIALS, Record, Row, open_record
from town.explore.runner import Take, core_count, run_trials
from town.explore.table import render_table
from town.trials import Trial, TrialResult

SUMMARY = "summary.json"
PLOT = "rates.svg"
MEASURES_PLOT = "measures.svg"
TABLE = "trials.csv"


class Campaign:
    """Get one from `open_campaign`."""

    def __init__(self, folder: Path, access: Access, record: Record) -> None:
        self.plan = read_plan(folder)
        self.tally = Tally(self.plan)
        self._settings = [cell.spec.setting_values for cell in self.plan.cells]
        self._folder = folder
        self._access = access
        self._record = record
        for number, row in enumerate(record.earlier_rows(), 1):
            if not self.tally.awaits(row.cell, row.trial):
                raise InputError(
                    f"{folder / TRIALS}, line {number}: this trial is repeated, or not in the plan."
                )
            self.tally.add(row)

    def run(
        self, *, jobs: int | None = None, scheduler: str | None = None, on_trial: Callable[[], object] = bool
    ) -> None:
        """Play the trials that the record lacks, here or on a Dask cluster. Raises `InputError`."""
        if self.tally.count == self.plan.total:
            return
        require_unchanged(self.plan, self._access)
        take = partial(self._take, on_trial)
        if scheduler is None:
            run_trials(self._pending(), self._folder, jobs or core_count(), take)
            return
        from town.explore.cluster import run_on_cluster

        play = partial(_play_on_worker, self.plan, self._access)
        left = self.plan.total - self.tally.count
        run_on_cluster(scheduler, play, self._pending(), left, self._folder, take)

    def rows(self) -> Iterator[Row]:
        return self._record.earlier_rows()

    def _pending(self) -> Iterable[Trial]:
        trials = self.plan.all_trials(self._folder, self._access)
        return (trial for trial in trials if self.tally.awaits(*trial.place))

    def _take(self, on_trial: Callable[[], object], trial: Trial, outcome: TrialResult) -> None:
        cell, number = trial.place
        self.tally.add(
            self._record.add(outcome, number, trial.seed, cell=cell, settings=self._settings[cell])
        )
        on_trial()


@contextmanager
def open_campaign(folder: Path, access: Access) -> Iterator[Campaign]:
    """However the block ends, the summary, the plots and the table then show every finished trial."""
    read_plan(folder)  # No record is begun in a folder that is not a campaign's.
    with open_record(folder) as record:
        campaign = Campaign(folder, access, record)
        try:
            yield campaign
        finally:
            summary = campaign.tally.summary()
            write_atomically(folder / SUMMARY, encode_record(summary))
            write_atomically(folder / PLOT, render_plot(summary))
            if summary.units:
                write_atomically(folder / MEASURES_PLOT, render_measures(summary))
            write_atomically(folder / TABLE, render_table(campaign.plan, campaign.rows()))


def _play_on_worker(plan: Plan, access: Access, trials: list[Trial], out: Path, take: Take) -> None:
    require_unchanged(plan, access)
    run_trials(trials, out, 1, take)
