"""Write formats/pools-N.db, whose pools every later Town must serve: `python -m tests.tasks.golden`.

Run it when a pool's or an account's facts change, under a new number, and keep the older files.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import trio

from protocol.tasks import TTL_S_MAX
from tests.tasks.nodes import LOAD, Fetcher, open_node
from town import TaskFunction
from town.coordinator import log
from town.coordinator.pools.machine import PoolMachine

GOLDEN = Path(__file__).with_name("formats") / "pools-2.db"


async def fill(pool, ann, bob, cy):
    await ann.configure(pool, attempts=2, backoff_s=0.01, ttl_s=TTL_S_MAX)
    await cy.join(pool, await ann.invite(pool))
    await ann.dismiss(pool, "cy")
    await bob.join(pool, await ann.invite(pool))
    await ann.invite(pool, 0.01)
    await ann.add(pool, ["done", "dropped", "missing"], TaskFunction("get", LOAD))
    await bob.work(pool, "worker")
    await ann.retry(pool)
    await ann.fail(pool, "missing", "a", (await ann.next(pool, "a")).task.fence, "busy")
    await bob.work(pool, "worker")
    await ann.invalidate(pool, "dropped")
    await ann.add(pool, {"open": ["a uri"]}, TaskFunction("get", LOAD))


async def write():
    async with open_node(Fetcher(), store=str(GOLDEN)) as node:
        ann, bob, cy = [await node.tenant(owner=name) for name in ("ann", "bob", "cy")]
        for pool in ("snapshotted", "logged"):
            await fill(pool, ann, bob, cy)
        await ann.run("scout", "get", ["uri"], source=LOAD)
        await ann.forget("scout", functions=["get"])
        with patch.object(log, "SNAPSHOT_AFTER_BYTES", 0):
            await (
                await log.Replica.load(node.services.scopes.store, PoolMachine, "snapshotted")
            ).snapshot_if_due()


if __name__ == "__main__":
    assert not GOLDEN.exists(), "a sample is never made again"
    trio.run(write)
    with closing(sqlite3.connect(GOLDEN)) as database:
        database.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
