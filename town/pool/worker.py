"""One worker of a pool run: `python -m town.pool.worker PROFILE.json POOL NAME`."""

import sys
from pathlib import Path

import msgspec
import trio

from protocol.pools import Assignment
from protocol.records import Json
from protocol.refusals import Refused
from town.agents.clients.connecting import connect_tasks
from town.pool.profile import PoolProfile

# A task's first fetch is held until every worker has started, which takes a while on a busy machine.
_TIMEOUT_S = 60.0


async def work(profile: PoolProfile, pool_id: str, name: str) -> None:
    async def run(task: Assignment) -> object:
        more: Json = {
            "task_id": task.task_id,
            "source": profile.source,
            "pool_id": pool_id,
            "timeout_s": _TIMEOUT_S,
        }
        return (await town.run(name, "work", task.args, **more)).value

    async with connect_tasks() as town:
        if (await town.work(pool_id, name, run, lease_s=profile.lease_seconds)).done:
            await town.merge(pool_id, await town.export(name))


if __name__ == "__main__":
    try:
        _, file, pool_id, name = sys.argv
        trio.run(work, msgspec.json.decode(Path(file).read_bytes(), type=PoolProfile), pool_id, name)
    except Refused as refusal:
        sys.exit(str(refusal))
