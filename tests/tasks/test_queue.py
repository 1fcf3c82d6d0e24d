"""A pool as a queue: its order, its failure policy, waiting and pages."""

import msgspec
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import pools as p
from protocol import tasks as t
from protocol.operations import pools, tasks
from tests.tasks.nodes import ask, gather, open_node, refused
from town.coordinator.pools import calls
from town.coordinator.pools.facts import PoolFact
from town.coordinator.pools.machine import PoolMachine
from town.coordinator.pools.state import PoolState

TAKE = calls.Take("a", 10, False)


def queue_of(*task_ids, **policy):
    machine = PoolMachine("p")
    ask(machine, pools.CONFIGURE_POOL, p.ConfigurePool("p", **policy))
    ask(machine, calls.ADD, p.AddTasks("p", [p.NewTask(it) for it in task_ids]))
    return machine


def fail_next(machine, at=None, **more):
    task = ask(machine, calls.TAKE, TAKE, at=at).task
    return ask(machine, pools.FAIL_TASK, p.FailTask("p", task.task_id, "a", task.fence, "x" * 3000, **more))


def test_backoff_doubles_up_to_its_limit_and_then_the_task_is_parked():
    machine, status = queue_of("t", attempts=5, backoff_s=2, backoff_max_s=10), None
    for least_s in (2, 4, 8, 10):
        status = fail_next(machine, at=status and status.retry_at)
        assert status.state == "waiting"
        assert least_s <= status.retry_at - machine.now <= 1.25 * least_s
        assert machine.due_at() == status.retry_at
        assert ask(machine, calls.TAKE, TAKE, at=status.retry_at - 0.01) == p.Next(None, False)
        assert not ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "b")).won
    status = fail_next(machine, at=status.retry_at)
    assert (status.state, status.failures, status.error) == ("parked", 5, "x" * 2000)
    assert ask(machine, calls.TAKE, TAKE, at=1e9) == p.Next(None, True)
    assert ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "t", "b")).parked
    assert ask(machine, pools.RETRY_TASKS, p.RetryTasks("p", ["t", "t", "unknown"])).retried == 1
    assert ask(machine, calls.TAKE, TAKE).task.attempt == 1


def test_retry_after_outlasts_the_backoff_and_a_final_failure_parks_at_once():
    machine = queue_of("later", "never", backoff_max_s=5)
    assert fail_next(machine, retry_after_s=600).retry_at == 600
    assert fail_next(machine, retry=False).state == "parked"


def test_a_result_never_passes_for_that_of_other_arguments():
    def add(*args):
        return ask(machine, calls.ADD, p.AddTasks("p", [p.NewTask("t", list(args))]))

    machine = PoolMachine("p")
    add("a typo")
    fail_next(machine, retry=False)
    add({"a": 1, "b": 2})
    ask(machine, pools.RETRY_TASKS, p.RetryTasks("p"))
    task = ask(machine, calls.TAKE, TAKE).task
    assert task.args == [{"a": 1, "b": 2}]
    with refused("task_reused"):
        add("tuesday")
    ask(machine, calls.COMPLETE, t.CompleteTask("p", "t", "a", task.fence))
    with refused("task_reused"):
        add("tuesday")
    assert add({"b": 2, "a": 1}).added == 0


def test_a_task_that_kills_its_workers_is_parked_but_a_bare_claim_lapses_for_ever():
    machine = queue_of("poison", attempts=2)
    for _ in range(2):
        assert ask(machine, calls.TAKE, TAKE, at=machine.now + 10).task.task_id == "poison"
    for _ in range(3):
        assert ask(machine, tasks.CLAIM_TASK, t.ClaimTask("p", "bare", "a", 1), at=machine.now + 10).won
    (status,) = ask(machine, tasks.POOL_STATUS, p.ReadPool("p", "parked")).tasks.values()
    assert "lapsed" in status.error


@settings(max_examples=80, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from("+ttcfprx"), st.sampled_from("abc"), st.integers(0, 6)), max_size=40)
)
def test_any_history_loses_no_task_and_is_the_same_from_its_log_or_its_snapshot(steps):
    machine, added, done, held, log = queue_of(attempts=3), set(), set(), {}, []

    def flush():
        log.append((machine.now, msgspec.json.encode(machine.unwritten)))
        machine.unwritten = []

    for action, name, wait_s in steps:
        flush()
        machine.now += wait_s
        held = {task_id: it for task_id, it in held.items() if it.lease_expires_at > machine.now}
        if action == "+":
            assert ask(machine, calls.ADD, p.AddTasks("p", [p.NewTask(name)])).added == (name not in added)
            added.add(name)
        elif action == "t" and (task := ask(machine, calls.TAKE, TAKE).task):
            assert task.task_id in added - done - held.keys()
            assert task.attempt <= 3
            held[task.task_id] = task
        elif action in "cfp" and (task := held.pop(name, None)):
            if action == "c":
                ask(machine, calls.COMPLETE, t.CompleteTask("p", name, "a", task.fence))
                done.add(name)
            else:
                ask(machine, pools.FAIL_TASK, p.FailTask("p", name, "a", task.fence, "no", action == "f"))
        elif action == "r":
            ask(machine, pools.RETRY_TASKS, p.RetryTasks("p"))
        it = ask(machine, pools.POOL_PROGRESS, p.WatchPool("p"))
        assert (it.claimed, it.done, it.open + it.waiting + it.parked) == (
            len(held),
            len(done),
            len(added - done) - len(held),
        )
    flush()
    replayed = PoolState()
    for at, written in log:
        for fact in msgspec.json.decode(written, type=list[PoolFact]):
            fact.apply(replayed, at)
    for state in (replayed, msgspec.json.decode(msgspec.json.encode(machine.state), type=PoolState)):
        assert (state.tasks, state.queue.places) == (machine.state.tasks, machine.state.queue.places)


async def test_a_worker_waits_for_a_task_from_another_node_and_progress_can_be_watched():
    async with open_node(runs_tasks=False) as first, open_node(runs_tasks=False) as second:
        worker, producer = await first.tenant(), await second.tenant()
        assert await worker.next("p", "w", wait_s=0.05) == p.Next(None, False)

        async def work():
            task = (await worker.next("p", "w", wait_s=25)).task
            await worker.complete("p", task.task_id, "w", task.fence, task.args)

        async def watch():
            seen = []
            async for progress in producer.watch("p"):
                seen.append(progress)
                await producer.add("p", {"t": [1, 2]})
            return seen

        _, seen = await gather([work(), watch()])
        assert (seen[0].total, seen[-1].done) == (0, 1)
        assert (await producer.pool_status("p")).tasks["t"].result == [1, 2]
        assert await worker.next("p", "w", wait_s=25) == p.Next(None, True)


async def test_tasks_facts_and_pools_come_in_pages():
    ids = [f"{n:05}" + "x" * 100 for n in range(10_500)]
    big = {"exhibits": dict.fromkeys("abcde", "x" * 900_000), "stipulations": {}, "lines": ["a line"]}
    async with open_node(runs_tasks=False) as node:
        town = await node.tenant()
        call = town.client.call
        assert await town.add("p", ids) == len(ids)
        assert list((await town.pool_status("p")).tasks) == ids
        page = await call(tasks.POOL_STATUS, p.ReadPool("p", "open", 2, 5))
        assert (list(page.tasks), page.next) == (ids[5:7], 7)
        await town.merge("q", big)
        page = await call(pools.POOL_FACTS, p.ReadFacts("q"))
        assert list(page.transcript.exhibits) == ["a", "b"]
        assert await town.pool_transcript("q") == await call(tasks.POOL_TRANSCRIPT, t.PoolName("q"))
        await town.invalidate("q", "a")
        assert list((await call(pools.POOL_FACTS, p.ReadFacts("q", 1, page.next))).transcript.exhibits) == [
            "c"
        ]
        first = await call(pools.LIST_POOLS, p.ListPools(1))
        rest = await call(pools.LIST_POOLS, p.ListPools(1, first.next))
        assert ([it.pool_id for it in first.pools + rest.pools], rest.next) == (["p", "q"], None)
        with refused("invalid_request"), trio.fail_after(5):
            await town.next("p", "w", wait_s=26)
