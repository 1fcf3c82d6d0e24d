"""Work on a whole store: copying it into another, and deleting the runs that are no longer wanted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from town.base.errors import CheckFailed, InputError
from town.base.text import counted
from town.coordinator.log import Reader, Replica, scope_of
from town.coordinator.machine import Machine
from town.coordinator.runs.facts import Finished
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores import UNFINISHED_COPY, Damaged, Store, StoreError


@dataclass
class Copied:
    scopes: int = 0
    entries: int = 0
    bytes: int = 0


async def copy_store(source: Store, target: Store, *, require_stillness: bool) -> Copied:
    """Copy the source as it was at one instant. The target cannot be served until that is done.

    Raises `InputError`, `StoreError`, or `CheckFailed`: if stillness is required and the source changed,
    or if a scope is damaged. The copy then holds all the others.
    """
    heads, copied, damage = await source.heads(), Copied(), []
    await _prepare(target)
    for scope, head in heads.items():
        try:
            await _copy_scope(source, target, scope, head, copied)
        except Damaged as error:
            damage.append(str(error))
            await target.delete(scope)
    if require_stillness and await source.heads() != heads:
        raise CheckFailed(
            f"{source.address.shown} was written during the copy. Stop its daemons, and run this again."
        )
    await target.delete(UNFINISHED_COPY)
    if damage:
        raise CheckFailed(f"{damage[0]}. The copy holds all but {counted(len(damage), 'damaged scope')}.")
    return copied


async def _prepare(target: Store) -> None:
    present = await target.heads()
    if present and UNFINISHED_COPY not in present:
        raise InputError(f"{target.address.shown} already holds data. Give a new or empty store.")
    for scope in present.keys() - {UNFINISHED_COPY}:
        await target.delete(scope)
    await target.append(UNFINISHED_COPY, 1, b"[0,[]]")


async def _copy_scope(source: Store, target: Store, scope: str, head: int, copied: Copied) -> None:
    page = await source.read_kept(scope, 0)
    if not page:
        return  # It has been pruned since.
    try:
        snapshot = await source.load_snapshot(scope)
    except Damaged:
        if page[0][0] > 1:
            raise
        snapshot = None  # A log that is whole needs none.
    if snapshot and page[0][0] > 1:
        head = max(head, snapshot[0])  # A trimmed log cannot do without its snapshot.
    seq = page[0][0] - 1
    while seq < head:
        if not page or page[0][0] != seq + 1:
            raise StoreError(f"{scope} was trimmed or pruned while it was being copied. Run this again")
        page = page[: head - seq]
        await target.extend(scope, page)
        seq += len(page)
        copied.entries += len(page)
        copied.bytes += sum(len(entry) for _, entry in page)
        page = await source.read_kept(scope, seq) if seq < head else []
    if snapshot and snapshot[0] <= head:
        await target.save_snapshot(scope, *snapshot)
    copied.scopes += 1


async def prune_runs(store: Store, older_than_s: float, *, unfinished: bool, dry_run: bool) -> list[str]:
    """Delete the finished runs whose last fact is that old, or the unfinished ones too. Returns their ids."""
    prefix, before = scope_of(RunMachine, ""), store.now() - older_than_s
    pruned = []
    for scope, head in sorted((await store.heads()).items()):
        if scope.startswith(prefix):
            run_id = scope.removeprefix(prefix)
            if await _is_over(store, run_id, head, before, unfinished):
                pruned.append(run_id)
                if not dry_run:
                    await store.delete(scope)
    if pruned and not dry_run:
        await store.scrub()
    return pruned


async def erase_histories(store: Store, machine_types: Iterable[type[Machine[Any]]]) -> None:
    """Leave only the present state of each scope of these kinds. Format 1 kept what had been deleted."""
    by_kind = {machine_type.kind: machine_type for machine_type in machine_types}
    for scope in await store.heads():
        kind, _, name = scope.partition("/")
        if kind in by_kind:
            await (await Replica.load(store, by_kind[kind], name)).erase_history()


async def _is_over(store: Store, run_id: str, head: int, before: float, unfinished: bool) -> bool:
    """Reads ever more of the log's end, since a run's finish is at it or near it."""
    length = 1
    while True:
        after, dated, finished = max(0, head - length), False, False
        async for at, facts in Reader(store, RunMachine, run_id, after):
            if at >= before:
                return False
            dated, finished = True, finished or any(type(fact) is Finished for fact in facts)
        if finished or (dated and unfinished) or after == 0:
            return finished or unfinished
        length *= 16
