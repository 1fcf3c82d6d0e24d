"""Write formats/format-N.db, a store that every later Town must serve: `python -m tests.stores.golden`.

Run it when the format's version rises, and keep the older files.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import trio

from protocol import mailbox as m
from protocol.operations import Nothing, runs
from tests.stores.nodes import open_node
from town.coordinator import log, snapshots
from town.coordinator.runs import internal
from town.coordinator.runs.admission import hash_secret, session_for
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores.base import FORMAT_VERSION

FOLDER = Path(__file__).with_name("formats")
RUN_ID = "run-00000000901d"
TOKENS = {"buyer": "the buyer's token", "seller": "the seller's token"}


async def call(node, name, operation, request):
    return await node.call(RunMachine, RUN_ID, operation, request, hash_secret(session_for(TOKENS[name])))


def order(number):
    return m.Send(f"order-{number}", "seller", "order", {"number": number})


async def write(path):
    """Order 1 is done, 2 is leased, and 3 and 4 wait. A sliced snapshot and a turn come before order 4."""
    profile = {"name": "golden", "roles": {name: name for name in TOKENS}, "lease_seconds": 0.5}
    hashes = {name: hash_secret(token) for name, token in TOKENS.items()}
    async with open_node(str(path)) as node:
        await node.call(RunMachine, RUN_ID, internal.OPEN, internal.Open(m.CreateRun(profile), hashes))
        for name, token in TOKENS.items():
            await call(node, name, runs.JOIN, m.Join(name, token))
        for number in (1, 2, 3):
            await call(node, "buyer", runs.SEND, order(number))
        claim = await call(node, "seller", runs.CLAIM, Nothing())
        await call(node, "seller", runs.ACK, m.Ack(claim.message_id, claim.fence, "processed"))
        await call(node, "seller", runs.CLAIM, Nothing())
        with patch.object(log, "SNAPSHOT_AFTER_BYTES", 0), patch.object(snapshots, "_ITEMS_A_SLICE", 2):
            await (await log.Replica.load(node.store, RunMachine, RUN_ID)).snapshot_if_due()
        with patch.object(log.Replica, "should_take_turn", lambda _: True):
            await call(node, "buyer", runs.SEND, order(4))


if __name__ == "__main__":
    golden = FOLDER / f"format-{FORMAT_VERSION}.db"
    golden.unlink(missing_ok=True)
    trio.run(write, golden)
    with closing(sqlite3.connect(golden)) as database:
        database.execute("VACUUM")
