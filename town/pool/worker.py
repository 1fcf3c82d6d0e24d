"""One worker of a pool run: `python -m town.pool.worker PROFILE.json POOL NAME`."""

import sys
from pathlib import Path

import msgspec
import trio

from protocol.refusals import Refused
from protocol.tasks import RunTask
from town.agents.clients.tasks import connect_tasks
from town.agents.pipeline import work_through
from town.pool.profile import PoolProfile

# A task's first fetch is held until every worker has started, which takes a while on a busy machine.
_TIMEOUT_S = 60.0


async def work(profile: PoolProfile, pool_id: str, name: str) -> None:
    tasks = [RunTask("work", name, it, [it], profile.source, timeout_s=_TIMEOUT_S) for it in profile.tasks]
    async with connect_tasks() as town:
        await work_through(town, pool_id, name, tasks, profile.lease_seconds)


if __name__ == "__main__":
    try:
        _, file, pool_id, name = sys.argv
        trio.run(work, msgspec.json.decode(Path(file).read_bytes(), type=PoolProfile), pool_id, name)
    except Refused as refusal:
        sys.exit(str(refusal))
