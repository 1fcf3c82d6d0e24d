"""Running a scenario over a grid of settings, in this process."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import trio

from town.base.errors import InputError
from town.lab.loading import Setup
from town.lab.settings import plain
from town.lab.simulation import Outcome, play, require_setup
from town.trials import table_row


def sweep(
    setup: Setup, grid: Mapping[str, Iterable[Any]] = {}, *, seeds: int | Iterable[int] = 20
) -> list[dict[str, Any]]:
    """A flat row for each seed and each way to choose among the values. Raises `InputError` before any run.

    `grid` has names as `Setup.but` takes them. A number of `seeds` counts up from the scenario's own.
    """
    require_setup(setup)
    if not isinstance(grid, Mapping):
        raise InputError("the grid must map each setting to a list of the values to try.")
    if not isinstance(seeds, int | Iterable):
        raise InputError("seeds: give a whole number or a list.")
    for name, values in grid.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"{name}: give a list of the values to try.")
    if "seed" in grid:
        raise InputError("seed: give the seeds as seeds=.")
    choices = [dict(zip(grid, plain(values), strict=True)) for values in product(*grid.values())]
    first = setup.scenario.seed
    seeds = range(first, first + seeds) if isinstance(seeds, int) else plain(list(seeds))
    return trio.run(_play_all, [(settings, setup.but(settings)) for settings in choices], seeds)


async def _play_all(cells: list[tuple[dict[str, Any], Setup]], seeds: Iterable[int]) -> list[dict[str, Any]]:
    rows = []
    for (settings, setup), seed in product(cells, seeds):
        outcome = await play(setup.but(seed=seed))
        for problem in outcome.measure_problems():
            warnings.warn(problem, stacklevel=1)
        stages = {stage.name: stage.status for stage in outcome.stages}
        rows.append(
            table_row(settings, {"seed": seed, "verdict": outcome.verdict}, measures_of(outcome), stages)
        )
    return rows


def measures_of(outcome: Outcome) -> dict[str, float | None]:
    """With the one that every run has."""
    return {"messages": outcome.messages} | outcome.measures
