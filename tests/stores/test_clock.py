"""A store's clock that was wrong, and is set back."""

import pytest
import trio

from protocol import mailbox as m
from protocol import tasks as t
from protocol.operations import Nothing, runs, tasks
from protocol.refusals import Refused
from tests.stores.nodes import Notebook, open_node
from town.coordinator import spend
from town.coordinator.log import Reader
from town.coordinator.pools.calls import Member
from town.coordinator.pools.machine import PoolMachine
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.evidence import Evidence
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores import Store
from town.service.runs import Runs
from town.tasks.accounts import calls
from town.tasks.accounts.machine import AccountMachine

DAY_S = 86_400


@pytest.fixture
def set_clock(monkeypatch):
    now = Store.now
    return lambda error_s: monkeypatch.setattr(Store, "now", lambda store: now(store) + error_s)


async def test_a_lease_keeps_the_time_that_it_had_left_across_restarts(address, set_clock):
    async def claim(node, task_id, agent):
        request = t.ClaimTask(pool_id="p", task_id=task_id, agent=agent, lease_s=100)
        return await node.call(PoolMachine, "p", tasks.CLAIM_TASK, request, str(Member("key", "owner")))

    set_clock(DAY_S)
    async with open_node(address) as node:
        assert (await claim(node, "old", "dead")).won
    set_clock(0)
    async with open_node(address) as node:
        assert not (await claim(node, "old", "live")).won
        new = await claim(node, "new", "dead")
        assert new.lease_expires_at == pytest.approx(node.store.now() + 100, abs=30)
    set_clock(50)
    async with open_node(address) as node:
        assert not (await claim(node, "old", "live")).won
        set_clock(101)
        assert [(await claim(node, task_id, "live")).won for task_id in ("old", "new")] == [True, True]


async def test_a_waiting_claim_gets_a_lapsed_message_on_time(new_address, set_clock):
    async def call(operation, request):
        return await node.call(RunMachine, "r", operation, request, hash_secret(joined.session))

    async with open_node(new_address("sqlite")) as node:
        profile = {"name": "p", "roles": {"a": "a"}, "lease_seconds": 0.3}
        created = await Runs(node).create(m.CreateRun(profile), "r")
        joined = await node.call(RunMachine, "r", runs.JOIN, m.Join("a", created.join_tokens["a"]))
        await call(runs.SEND, m.Send("m", "a", "k", {}))
        await call(runs.NOTIFY, m.Notify(0))
        await call(runs.CLAIM, Nothing())
        set_clock(-DAY_S)
        with trio.fail_after(20):
            await call(runs.NOTIFY, m.Notify(30))
        assert (await call(runs.CLAIM, Nothing())).attempt == 2
        assert "claim_expired" in [
            event.kind async for events, _ in Evidence(node.store, "r") for event in events
        ]


async def test_a_key_is_not_locked_out_and_gains_no_spending_money(new_address, set_clock):
    async def draw():
        return (await node.call(AccountMachine, "key", calls.DRAW, calls.Draw(10, 1, 10))).tokens

    async def reserve():
        await node.call(spend.SpendMachine, spend.SPEND, spend.RESERVE, spend.Reserve(10, 10, None), "key")

    async with open_node(new_address("sqlite")) as node:
        set_clock(DAY_S)
        assert await draw() == 10
        await reserve()
        set_clock(0)
        assert await draw() == 10
        with pytest.raises(Refused, match="spend cap"):
            await reserve()


async def test_a_nodes_stale_reading_of_the_clock_is_no_step(server):
    async with open_node(server.url()) as node:
        await node.add("before")
        node.store._follower.clock_offset_s -= DAY_S
        await node.add("after")
        logged = [type(fact) async for _, facts in Reader(node.store, Notebook, "a") for fact in facts]
    assert logged == [Notebook.fact_type] * 2
