"""Claims and shared loads."""

import tracemalloc
from contextlib import suppress

import msgspec
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import tasks as t
from protocol.operations import tasks
from protocol.refusals import Refused
from protocol.transcripts import Fact
from tests.tasks.nodes import LOAD, Fetcher, ask, gather, open_node, refused, until
from town.coordinator import log
from town.coordinator.pools import calls
from town.coordinator.pools import machine as pool
from town.coordinator.pools.facts import PoolFact
from town.coordinator.pools.state import PoolState
from town.coordinator.stores import Trimmed

FOUND = Fact("exhibit", "uri", msgspec.Raw(b"1"))


async def test_two_hundred_claimants_on_two_nodes_give_one_winner():
    async with open_node(runs_tasks=False) as first, open_node(runs_tasks=False) as second:
        towns = [await first.tenant(), await second.tenant()]
        claims = await gather(towns[n % 2].claim("pool", "task", f"agent-{n}") for n in range(200))
        (winner,) = [claim for claim in claims if claim.won]
        assert {claim.holder for claim in claims} == {winner.holder}
        assert [claim.fence for claim in claims if claim.fence] == [winner.fence]
        assert sorted([(await town.usage()).pools for town in towns]) == [0, 1]


def test_only_the_holder_completes_and_done_is_final():
    machine = pool.PoolMachine("p")
    with refused("not_claimed"):
        ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a"))
    assert ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "a")).won
    assert not ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "a"), at=1e9).won
    for identity, agent in (("key", "b"), ("other key", "a")):
        with refused("not_holder"):
            ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", agent), identity)
    ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", result=1))
    assert ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", result=2)).status.result == 1
    with refused("not_claimed"):
        ask(machine, tasks.RELEASE_TASK, t.ReleaseTask("p", "t", "a"))
    assert ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "b")) == t.TaskClaim(False, "a", True)


def test_a_lapsed_claim_is_taken_over_and_its_fence_is_dead():
    machine = pool.PoolMachine("p")
    old = ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "a", 10)).fence
    ask(machine, tasks.RENEW_TASK, t.RenewTask("p", "t", "a", old, 10), at=9)
    assert not ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "b"), at=18).won
    with refused("stale_fence"):
        ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", old), at=19)
    new = ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "a", 10)).fence
    with refused("stale_fence"):
        ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", old))
    assert ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", new)).status.claims == 2


STEP = st.tuples(
    st.sampled_from(["claim", "claim", "complete", "release", "renew"]),
    st.sampled_from("xy"),
    st.sampled_from("ab"),
    st.integers(0, 2),
)


@settings(max_examples=60)
@given(st.lists(STEP, max_size=30))
def test_any_history_has_one_holder_one_result_and_replays_from_its_log(steps):
    machine, fences, holds, results = pool.PoolMachine("p"), {}, {}, {}
    for number, (action, task, agent, wait_s) in enumerate(steps):
        now, fence = machine.now + wait_s, fences.get((task, agent), "none")
        holder, until_s = holds.get(task, (None, 0))
        holder = holder if now < until_s and task not in results else None
        if action == "claim":
            claim = ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", task, agent, 3), at=now)
            assert claim.won == (holder is None and task not in results)
            if claim.won:
                assert claim.fence not in fences.values()
                fences[task, agent], holds[task] = claim.fence, (agent, now + 3)
            continue
        accepted = False
        with suppress(Refused):
            if action == "complete":
                done = ask(machine, calls.COMPLETE, t.CompleteTask("p", task, agent, fence, number), at=now)
                accepted = not done.replayed
                assert done.status.result == results.setdefault(task, number)
            elif action == "release":
                accepted = bool(
                    ask(machine, tasks.RELEASE_TASK, t.ReleaseTask("p", task, agent, fence), at=now)
                )
                del holds[task]
            else:
                accepted = bool(
                    ask(machine, tasks.RENEW_TASK, t.RenewTask("p", task, agent, fence, 3), at=now)
                )
                holds[task] = agent, now + 3
        assert accepted == (holder == agent)
    rebuilt = PoolState()
    for fact in msgspec.json.decode(msgspec.json.encode(machine.unwritten), type=list[PoolFact]):
        fact.apply(rebuilt, 0)
    assert (rebuilt.tasks, rebuilt.leases.live) == (machine.state.tasks, machine.state.leases.live)


def test_a_fetch_whose_node_died_is_taken_over():
    machine = pool.PoolMachine("p")
    assert ask(machine, calls.WANT_FETCH, calls.WantFetch("uri", "dead")).fact is None
    assert ask(machine, calls.WANT_FETCH, calls.WantFetch("uri", "heir")).topic == "uri"
    later = machine.now + calls.FETCH_SILENCE_S
    assert ask(machine, calls.WANT_FETCH, calls.WantFetch("uri", "heir"), at=later) == calls.Loaded(None)
    assert machine.woken == {"uri"}
    late = calls.EndFetch(calls.WantFetch("uri", "dead"), FOUND)
    assert not ask(machine, calls.END_FETCH, late, at=later).kept


def test_a_fetch_that_was_paused_is_kept_if_nobody_took_it_over():
    machine, want = pool.PoolMachine("p"), calls.WantFetch("uri", "paused")
    ask(machine, calls.WANT_FETCH, want)
    end = calls.EndFetch(want, FOUND)
    assert ask(machine, calls.END_FETCH, end, at=machine.now + 10 * calls.FETCH_SILENCE_S).kept


async def test_a_fetch_is_kept_though_its_caller_hangs_up_as_it_ends():
    async with open_node() as node:
        pools = node.services.engine.shop.pools
        async with pools.open("someone", "p") as shared:

            async def fetch(_ttl_s):
                caller.cancel()
                return FOUND

            with trio.CancelScope() as caller:
                async with shared.loading():
                    await shared.load("uri", False, fetch)
            assert caller.cancelled_caught
            assert list((await shared.call(tasks.POOL_TRANSCRIPT, t.PoolName("p"))).exhibits) == ["uri"]


async def test_concurrent_loads_through_a_pool_fetch_once_across_nodes_and_keys():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with open_node(fetch) as first, open_node(fetch) as second:
        towns = [await first.tenant(), await second.tenant()]

        async def release():
            # More agents than may compute at once: those that wait for a fetch must not hold a place.
            while sum([(await town.usage()).agents for town in towns]) < 24 or not fetch.calls:
                await trio.sleep(0.02)
            fetch.gate.set()

        loads = [
            towns[n % 2].run(f"a{n}", "get", ["uri"], source=LOAD, pool_id="p", timeout_s=60)
            for n in range(24)
        ]
        *results, _ = await gather([*loads, release()])
        assert [it.value for it in results] == [3] * 24
        assert sum(it.fetches for it in results) == fetch.calls["uri"] == 1
        shared = await towns[0].pool_transcript("p")
        assert (await towns[1].export("a1")).signatures == shared.signatures


async def test_a_fetch_that_fails_or_is_abandoned_passes_to_the_next_agent():
    fetch = Fetcher()
    async with open_node(fetch) as node:
        town = await node.tenant()
        failures = await gather(town.run(name, "get", ["missing"], source=LOAD, pool_id="p") for name in "ab")
        assert [it.code for it in failures] == ["task_failed"] * 2
        fetch.gate = trio.Event()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: town.run("a", "get", ["uri"], pool_id="p"))
            await until(lambda: fetch.calls["uri"])
            nursery.cancel_scope.cancel()
        fetch.gate.set()
        assert (await town.run("b", "get", ["uri"], pool_id="p")).value == 3
        assert list((await town.pool_transcript("p")).exhibits) == ["uri"]


async def test_the_first_writer_of_a_pools_fact_wins():
    def telling(value):
        return {"exhibits": {"uri": value}, "stipulations": {}, "lines": ["a line"]}

    async with open_node(runs_tasks=False) as node:
        first, second = await node.tenant(), await node.tenant()
        assert await first.merge("p", telling(1)) == t.Admitted(1, [], ["uri"])
        assert await second.merge("p", telling(2)) == t.Admitted(0, ["uri"], ["uri"])
        merged = await second.pool_transcript("p")
        assert (merged.exhibits, merged.lines) == ({"uri": 1}, ["a line"])
        await first.client.call(tasks.DELETE_POOL, t.PoolName("p"))
        assert (await second.pool_transcript("p")).exhibits == {}
        assert (await first.usage()).stored_bytes == (await second.usage()).stored_bytes == 0


async def test_a_pools_log_does_not_outgrow_the_pool(monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_AFTER_BYTES", 500)
    async with open_node(runs_tasks=False) as node:
        town = await node.tenant()
        fence = (await town.claim("p", "t", "a", 600)).fence
        for _ in range(40):
            await town.renew("p", "t", "a", fence, 600)
        with pytest.raises(Trimmed):
            await anext(log.Reader(node.services.scopes.store, pool.PoolMachine, "p"))
    async with open_node(runs_tasks=False) as node:
        again = await node.tenant(town.client.key)
        assert (await again.complete("p", "t", "a", fence, 7)).result == 7


def test_a_pool_holds_a_result_in_about_the_room_of_its_json():
    machine = pool.PoolMachine("p")
    ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "a"))
    call = calls.COMPLETE.call(t.CompleteTask("p", "t", "a", result=[[]] * 30_000))
    tracemalloc.start()
    try:
        machine.handle(str(calls.Member("key", "someone")), call)
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 6 * len(call.args)
