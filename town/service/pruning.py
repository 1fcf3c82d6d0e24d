"""What `town store prune` does, for every kind of scope that a daemon keeps."""

from town.coordinator.pools.machine import PoolMachine
from town.coordinator.stores import open_store
from town.coordinator.upkeep import erase_histories, prune_runs
from town.tasks.accounts.machine import AccountMachine


async def prune_store(
    address: str | None, older_than_s: float, *, unfinished: bool, dry_run: bool
) -> list[str]:
    """The ids of the runs that it deleted, or would."""
    async with open_store(address, create=False) as store:
        run_ids = await prune_runs(store, older_than_s, unfinished=unfinished, dry_run=dry_run)
    if not dry_run:
        # Opened again, now that it is known to exist, since erasing writes in today's format.
        async with open_store(address) as store:
            await erase_histories(store, [PoolMachine, AccountMachine])
    return run_ids
