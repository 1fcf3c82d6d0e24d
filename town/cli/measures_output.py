"""Printing the measures of many trials."""

from town.cli.output import print_table, say
from town.explore.distributions import Distribution, figure, titled
from town.explore.rates import Summary


def print_measures(summary: Summary) -> None:
    for name, unit in summary.units.items():
        rows = [[cell.label, *_figures(cell.measures.get(name), cell.trials)] for cell in summary.cells]
        print_table(
            [titled(name, unit), "Trials", "Mean", "95% interval", "Min", "Median", "p95", "Max"], rows
        )
        say("")


def interval_text(taken: Distribution) -> str:
    return " to ".join(map(figure, taken.interval)) if taken.interval else "-"


def _figures(taken: Distribution | None, trials: int) -> list[str]:
    if taken is None:
        return [f"0 of {trials:,}", *"-" * 6]
    count = f"{trials:,}" if taken.count == trials else f"{taken.count:,} of {trials:,}"
    ranks = (taken.min, taken.p50, taken.p95, taken.max)
    return [count, figure(taken.mean), interval_text(taken), *map(figure, ranks)]
