"""A whole job: what it sees, what it leaves behind, and what becomes of its failures."""

import pytest
import trio

from protocol import pools as p
from protocol.atl import DEFAULT_LIMITS
from tests.tasks.nodes import LOAD, Fetcher, gather, open_node, refused, until
from town import Refused, RunTask, TaskClient, TaskFunction, TryLater, run_pipeline
from town.agents import pipeline
from town.agents.clients import Unreachable

TOTAL = "fn total(uris):\n  X found = load_all(uris)\n  D sum([it.n for it in found])"


def job(uris, source=LOAD):
    return [RunTask("get", task_id=uri, args=[uri], source=source) for uri in uris]


async def test_a_pipeline_does_each_task_once_and_can_be_resumed():
    fetch, uris = Fetcher(), ["a", "bb", "ccc", "dddd"]
    async with open_node(fetch) as node:
        town = await node.tenant()
        await run_pipeline(town, job(uris[:2]), pool_id="p")
        done = await run_pipeline(
            town, job(uris), pool_id="p", then=RunTask("total", "writer", args=[uris], source=TOTAL)
        )
        assert (done.values, done.failures) == ({"a": 1, "bb": 2, "ccc": 3, "dddd": 4}, {})
        assert (done.final.value, done.final.fetches) == (10, 0)
        assert set(done.done_by.values()) <= {"worker-1", "worker-2", "worker-3"}
        usage = await town.usage()
        assert (usage.tasks, usage.fetches) == (5, 4)
        assert (await run_pipeline(town, [])).values == {}
        with refused("invalid_request"):
            await run_pipeline(town, job("aa"))
    assert set(fetch.calls.values()) == {1}


async def test_each_job_sees_only_its_own_facts():
    fetch = Fetcher()
    source = "fn get(uri):\n  S base = load('base').n\n  D load(uri).n + base"
    report = RunTask("get", "writer", args=["x"], source=source)
    async with open_node(fetch) as node:
        town = await node.tenant()
        for name in ("worker-1", "writer"):
            await town.run(name, "get", ["x"], source=source)
        for night in (100, 200):
            fetch.values = dict.fromkeys(["x", "y", "z", "base"], {"n": night})  # noqa: RUF024
            done = await run_pipeline(town, job("xyz", source), then=report)
            assert (done.values, done.final.value) == (dict.fromkeys("xyz", 2 * night), 2 * night)
            assert done.final.reused == ["base"]
        other = await town.pool_transcript((await run_pipeline(town, job(["other"]), workers=1)).pool_id)
        assert (list(other.exhibits), other.stipulations, other.lines) == (["other"], {}, [])


async def test_jobs_leave_only_their_pools_behind_and_those_can_be_listed():
    fetch = Fetcher()
    async with open_node(fetch) as node:
        town, sizes = await node.tenant(), []
        for night in range(3):
            fetch.values = {f"{night}-{n}": {"n": 1, "pad": "x" * 10_000} for n in range(5)}
            await run_pipeline(town, job(fetch.values))
            sizes.append((await town.usage()).stored_bytes)
        assert 50_000 < sizes[0] < 55_000
        assert sizes[2] < 3.01 * sizes[0]
        for listed in await town.pools():
            assert await town.delete_pool(listed.pool_id)
        assert (await town.usage()).stored_bytes == 0


async def test_a_failure_stops_nothing_else_and_a_second_call_tries_it_again():
    fetch = Fetcher()
    fetch.values = {"down": TryLater("it is down"), "odd": {}}
    uris = ["a", "missing", "down", "odd", "bb"]
    async with open_node(fetch) as node:
        town, report = await node.tenant(), RunTask("total", args=[["a", "odd"]], source=TOTAL)
        done = await run_pipeline(town, job(uris), pool_id="p", attempts=3, backoff_s=0.01, then=report)
        assert (done.values, done.final) == ({"a": 1, "bb": 2}, None)
        assert list(done.failures) == ["missing", "down", "odd", "total"]
        assert "it is down" in done.failures["down"]
        assert fetch.calls == {"a": 1, "missing": 1, "down": 3, "odd": 1, "bb": 1}
        del fetch.values["down"]
        mended = "fn get(uri):\n  D len(load(uri))"
        done = await run_pipeline(town, job(uris, mended), pool_id="p")
        assert (done.values, list(done.failures)) == ({"a": 1, "down": 2, "odd": 0, "bb": 2}, ["missing"])


async def test_the_last_task_is_tried_again_as_the_pool_says_and_throttling_costs_it_no_attempt():
    setbacks = [*[TryLater("no room", 0.01, was_sent=False)] * 3, TryLater("429", 0.2)]

    async def fetch(uri, _fresh):
        if uri == "busy" and setbacks:
            raise setbacks.pop(0)
        return {"n": len(uri)}

    async with open_node(fetch) as node:
        town, (then,) = await node.tenant(), job(["busy"])
        await town.run("default", "get", ["warm"], source=LOAD)
        began = trio.current_time()
        done = await run_pipeline(town, job("a"), then=then, attempts=2, backoff_s=0)
        assert (done.values, done.final.value) == ({"a": 1}, 4)
        assert trio.current_time() - began >= 0.2


@pytest.mark.parametrize(("uri", "tries"), [("down", 3), ("missing", 1)])
async def test_a_last_task_that_fails_for_good_names_the_pool_to_resume(uri, tries):
    fetch = Fetcher()
    fetch.values = {"down": TryLater("it is down")}
    async with open_node(fetch) as node:
        town = await node.tenant()
        with refused("task_failed") as caught:
            await run_pipeline(town, job("a"), then=job([uri])[0], attempts=3, backoff_s=0.01)
        pool_id = caught.value.fields["pool_id"]
        assert pool_id in caught.value.__notes__[0]
        assert (await run_pipeline(town, job("a"), pool_id=pool_id)).values == {"a": 1}
    assert fetch.calls == {"a": 1, uri: tries}


async def test_only_a_task_that_succeeds_shares_its_stipulations():
    async def run(uri, k):
        return await run_pipeline(town, job([uri], f"fn get(uri):\n  S k = {k}\n  D 12 / k"), pool_id="p")

    async with open_node() as node:
        town = await node.tenant()
        assert list((await run("a", 0)).failures) == ["a"]
        assert (await run("a", 2)).values == {"a": 6}
        assert (await run("b", 3)).values == {"b": 6}
        await town.invalidate("p", "k")
        assert (await run("c", 3)).values == {"c": 4}


async def test_a_model_writes_a_jobs_function_once():
    tasks = [
        RunTask("value_it", "analyst", it, [it], kind="valuation")
        for it in ("Acme Corp", "Bolt Ltd", "Core Inc")
    ]
    async with open_node() as node:
        town = await node.tenant()
        done = await run_pipeline(town, tasks, at_once=2)
        assert [round(value) for value in done.values.values()] == [1000, 500, 2250]
        assert (await town.usage()).llm_calls == 1
        assert list((await town.read_agent("analyst")).functions) == ["value_it"]
        assert [it.facts for it in await town.agents()] == [0] * len(await town.agents())


async def test_a_model_that_cannot_write_the_function_is_not_paid_to_fail_for_every_task():
    tasks = [RunTask("value_it", task_id=f"{n}", args=["Nobody"], kind="valuation") for n in range(50)]
    async with open_node() as node:
        town = await node.tenant()
        with refused("task_failed") as caught:
            await run_pipeline(town, tasks, pool_id="p", workers=1)
        assert "the rest stay open" in caught.value.reason
        assert ((await town.usage()).llm_calls, (await town.progress("p")).open) == (3, 48)


async def test_any_value_that_a_task_can_give_is_kept():
    nested = "fn get(uri):\n  Q it = []\n  for n in range(DEPTH):\n    Q it = [it]\n  D it"
    sources = [
        nested.replace("DEPTH", f"{depth}")
        for depth in range(DEFAULT_LIMITS.nesting - 2, DEFAULT_LIMITS.nesting + 2)
    ]
    sources += [
        f"fn get(uri):\n  D {value}"
        for value in (f"2 ** {DEFAULT_LIMITS.integer_bits - 2}", "None", "1e308", "'x' * 900000")
    ]
    async with open_node() as node:
        town = await node.tenant()
        tasks = [RunTask("get", task_id=f"{n}", args=[0], source=source) for n, source in enumerate(sources)]
        done = await run_pipeline(town, tasks, attempts=1)
        direct = await gather(town.run("a", "get", [0], source=source) for source in sources)
    assert done.values == {f"{n}": it.value for n, it in enumerate(direct) if not isinstance(it, Refused)}
    assert len(done.values) >= 5


async def test_workers_on_two_nodes_share_a_job():
    fetch, uris = Fetcher(), [f"uri-{n}" for n in range(60)]
    tasks = job(uris, "fn get(uri):\n  D load(uri).n + load('shared').n")
    async with open_node(fetch) as first, open_node(fetch) as second:
        towns = [await first.tenant(), await second.tenant()]
        await gather(pipeline.work_through(town, "p", f"w{n}", tasks) for n, town in enumerate(towns))
        statuses = (await towns[0].pool_status("p")).tasks
    assert {uri: (it.result, it.claims) for uri, it in statuses.items()} == {
        uri: (len(uri) + 6, 1) for uri in uris
    }
    assert set(fetch.calls.values()) == {1}


async def test_a_worker_that_hangs_up_gives_its_tasks_back_and_one_that_stays_keeps_them():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with open_node(fetch) as node:
        town = await node.tenant()
        await town.add("p", ["a", "b", "c"], TaskFunction("get", LOAD))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: town.work("p", "w", at_once=2, lease_s=0.6))
            await until(lambda: len(fetch.calls) == 2)
            await trio.sleep(0.8)
            assert (await town.progress("p")).claimed == 2
            nursery.cancel_scope.cancel()
        assert {(it.state, it.failures) for it in (await town.pool_status("p")).tasks.values()} == {
            ("open", 0)
        }
        assert (await town.usage()).fetches == 2
        fetch.gate.set()
        assert await town.work("p", "heir") == p.Worked(3, 0, True)


async def test_the_town_leaves_tasks_with_no_function_to_handlers_and_says_so():
    async with open_node(Fetcher()) as node:
        town = await node.tenant()
        await town.add("p", ["mine", "held"])
        assert await town.work("p", "w") == p.Worked(0, 0, False, without_function=2)
        held = await town.claim("p", "held", "me")
        assert (await run_pipeline(town, job("ab"), pool_id="p")).values == {"a": 1, "b": 1}
        await town.add("p", ["c"], TaskFunction("get", LOAD))
        assert await town.work("p", "w", at_once=2) == p.Worked(1, 0, False, without_function=2)
        await town.complete("p", "held", "me", held.fence)
        assert await town.work("p", "me", lambda task: 0) == p.Worked(1, 0, True)
        assert await town.work("p", "w") == p.Worked(0, 0, True)


async def test_a_full_quota_stops_a_job_and_parks_nothing():
    fetch = Fetcher()
    fetch.values = {uri: {"n": 1, "pad": "x" * 3000} for uri in "abcdef"}
    async with open_node(fetch, limits={"stored_bytes": 10_000}) as node:
        town = await node.tenant()
        with refused("quota_exceeded"):
            await run_pipeline(town, job("abcdef"), pool_id="p", workers=1)
        progress = await town.progress("p")
        assert (progress.done, progress.open) == (2, 4)


async def test_a_pipeline_whose_pool_is_deleted_ends_and_does_not_revive_it(monkeypatch):
    monkeypatch.setattr(pipeline, "_DELETION_CHECK_S", 0.05)
    fetch = Fetcher()
    fetch.values = {"down": TryLater("it is down", 600)}
    async with open_node(fetch) as node:
        town = await node.tenant()

        async def delete():
            while not (await town.progress("p")).waiting:
                await trio.sleep(0.01)
            await town.delete_pool("p")

        ended, _ = await gather([run_pipeline(town, job(["down"]), pool_id="p"), delete()])
        assert "deleted" in ended.reason
        assert (await town.pools(), (await town.pool_status("p")).owner) == ([], None)


async def test_a_pipeline_whose_town_has_gone_raises_one_error():
    class Gone:
        async def call(self, operation, request):
            if operation.name == "add_tasks":
                return p.Added(1)
            raise Unreachable("the town did not answer.")

    with pytest.raises(Unreachable):
        await run_pipeline(TaskClient(Gone()), [RunTask("get", task_id="a")])
