from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from town.base.errors import TownError
from town.base.text import counted
from town.cli.options import Section, complete_file, json_option
from town.cli.output import print_json, say
from town.cli.serve_options import store_option

if TYPE_CHECKING:
    from town.coordinator.upkeep import Copied

T = TypeVar("T")

SECTION = Section.SERVE

_DAY_S = 86_400


@click.group("store", epilog="Example: town store backup town-backup.db")
def command() -> None:
    """Back up, restore, move and prune the daemon's store."""


@command.command(epilog="Example: town store backup town-backup.db --store redis://127.0.0.1:6379")
@click.argument("file", shell_complete=complete_file)
@store_option
@json_option
def backup(file: str, store: str | None, as_json: bool) -> None:
    """Copy the store to a new SQLite file. Its daemons may keep running."""
    _copy(store, file, as_json, require_stillness=False)


@command.command(epilog="Example: town store restore town-backup.db --store restored.db")
@click.argument("file", shell_complete=complete_file)
@store_option
@json_option
def restore(file: str, store: str | None, as_json: bool) -> None:
    """Fill a new or empty store from a backup."""
    _copy(file, store, as_json, require_stillness=False)


@command.command(epilog="Example: town store migrate town.db postgresql://town@db.internal/town")
@click.argument("source", shell_complete=complete_file)
@click.argument("target", shell_complete=complete_file)
@json_option
def migrate(source: str, target: str, as_json: bool) -> None:
    """Copy a store to an empty one of any kind. Stop its daemons first."""
    _copy(source, target, as_json, require_stillness=True)


@command.command(epilog="Example: town store prune --older-than 30")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(0, 100_000),
    metavar="DAYS",
    required=True,
    help="How long a run must have been quiet.",
)
@click.option("--unfinished", is_flag=True, help="Also delete runs that were never finished.")
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@store_option
@json_option
def prune(days: float, unfinished: bool, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Delete old finished runs with their events, and the past of pools and agents."""
    from town.service.pruning import prune_store

    if not days >= 0:
        raise click.BadParameter("it takes a number of days.", param_hint="--older-than")

    run_ids = _run(partial(prune_store, store, days * _DAY_S, unfinished=unfinished, dry_run=dry_run))
    if as_json:
        print_json({"runs": run_ids, "deleted": not dry_run})
        return
    for run_id in run_ids:
        say(run_id)
    say(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(run_ids), 'run')}.")


def _copy(source: str | None, target: str | None, as_json: bool, *, require_stillness: bool) -> None:
    from town.coordinator.stores import open_store
    from town.coordinator.stores.address import parse_address
    from town.coordinator.upkeep import copy_store

    async def work() -> Copied:
        async with open_store(source, create=False) as full, open_store(target, to_fill=True) as empty:
            return await copy_store(full, empty, require_stillness=require_stillness)

    copied = _run(work)
    if as_json:
        print_json(copied)
    else:
        sizes = f"scopes: {copied.scopes:,}, entries: {copied.entries:,}, bytes: {copied.bytes:,}"
        say(f"Copied {parse_address(source).shown} to {parse_address(target).shown} ({sizes}).")


def _run(work: Callable[[], Awaitable[T]]) -> T:
    import trio

    from town.coordinator.stores import StoreError

    try:
        return trio.run(work)
    except StoreError as error:
        raise TownError(f"a store failed: {error}.") from None
