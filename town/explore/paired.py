"""The measures of two subjects under the same seeds, as a campaign of two cells."""

from pathlib import Path

from msgspec import Struct

from town.explore.campaign import open_campaign
from town.explore.distributions import Distribution, distribution_of
from town.explore.plan import Access, Matrix, commit
from town.explore.rates import Summary
from town.trials import Spec


class Paired(Struct, frozen=True):
    folder: Path
    summary: Summary
    changes: dict[str, Distribution]
    """For each measure, the second's value less the first's, over the seeds at which both have one."""


def run_pair(first: Spec, second: Spec, out: Path, trials: int, seed: int | None) -> Paired:
    """Raises `InputError`."""
    folder = commit(Matrix([first, second]), out, trials=trials, seed=seed, keep="none")
    with open_campaign(folder, Access()) as campaign:
        campaign.run()
        taken = {(row.cell, row.trial): row.measures for row in campaign.rows()}
    changes = {}
    for name, unit in campaign.plan.cells[0].units.items():
        pairs = ((taken[0, n].get(name), taken[1, n].get(name)) for n in range(1, trials + 1))
        if differences := [b - a for a, b in pairs if a is not None and b is not None]:
            changes[name] = distribution_of(differences, unit)
    return Paired(folder, campaign.tally.summary(), changes)
