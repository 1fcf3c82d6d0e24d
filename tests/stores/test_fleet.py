"""Agents, pools and keys follow their callers from one daemon to another."""

import msgspec
import pytest
import trio

from protocol import access
from protocol import tasks as t
from protocol.operations import Nothing, admin, tasks
from protocol.refusals import Refused
from tests.stores.cluster import ADMIN_TOKEN, open_cluster
from town.agents.clients import Keys, connect


async def test_what_one_node_is_told_the_other_knows(server):
    async with (
        open_cluster(server.url(), (0, 3600)) as (first, second),
        connect(first.url, Keys(bearer=ADMIN_TOKEN), "http") as operator,
    ):
        issued = await operator.call(admin.ISSUE_KEY, access.IssueKey("owner"))
        async with (
            connect(first.url, Keys(bearer=issued.key), "http") as one,
            connect(second.url, Keys(bearer=issued.key), "http") as two,
        ):
            await agents_follow(one, two)
            await pools_follow(one, two)
            await operator.call(admin.REVOKE_KEY, access.KeyName(issued.key_id))
            with pytest.raises(Refused, match="revoked"):
                await two.call(tasks.USAGE, Nothing())


async def agents_follow(one, two):
    def valuation(company):
        return t.RunTask("value", "analyst", args=[company], arg_names=["company"], kind="valuation")

    written = await one.call(tasks.RUN_TASK, valuation("Acme Corp"))
    reused = await two.call(tasks.RUN_TASK, valuation("Acme Corp"))
    assert (written.llm_calls, written.fetches) == (1, 1)
    assert (reused.llm_calls, reused.fetches, reused.value) == (0, 0, written.value)
    # Both nodes now hold the agent in memory, and each must notice what the other adds.
    assert (await two.call(tasks.RUN_TASK, valuation("Bolt Ltd"))).fetches == 1
    assert (await one.call(tasks.RUN_TASK, valuation("Bolt Ltd"))).fetches == 0
    exported = [await node.call(tasks.EXPORT_TRANSCRIPT, t.AgentName("analyst")) for node in (one, two)]
    assert exported[0] == exported[1]
    assert (await two.call(tasks.USAGE, Nothing())).tasks == 4
    await two.call(tasks.MERGE_TRANSCRIPT, t.Merge("pool", msgspec.Raw(msgspec.json.encode(exported[0]))))
    pooled = await one.call(tasks.POOL_TRANSCRIPT, t.PoolName("pool"))
    assert pooled.exhibits == exported[0].exhibits
    assert len(pooled.exhibits) == 2


async def pools_follow(one, two):
    winners = []

    async def claim(node, task_id, agent):
        if (answer := await node.call(tasks.CLAIM_TASK, t.ClaimTask("pool", task_id, agent, 600))).won:
            winners.append((task_id, agent, answer.fence))

    async with trio.open_nursery() as nursery:
        for task_id in "abcde":
            for number, node in enumerate([one, two, one, two]):
                nursery.start_soon(claim, node, task_id, f"agent-{number}")
    assert sorted(task_id for task_id, _, _ in winners) == list("abcde")
    await two.call(tasks.COMPLETE_TASK, t.CompleteTask("pool", *winners[0]))
    assert (await one.call(tasks.POOL_STATUS, t.PoolName("pool"))).tasks[winners[0][0]].state == "done"
