"""Rates, quotas, spend caps and fairness, across two nodes where they are shared."""

import pytest
import trio

from protocol.operations import tasks
from protocol.refusals import Refused
from protocol.tasks import AgentName, PoolName, RunTask
from tests.models.provider import completion, providing
from tests.stores.servers import NotInstalled, start_server
from tests.support import missing
from tests.tasks.nodes import ADD, LOAD, SPIN, Fetcher, gather, open_node, refused, until, web
from town import connect_tasks
from town.agents.models import choose_model, open_model
from town.agents.models.endpoint import EndpointModel
from town.coordinator import spend
from town.tasks.accounts import calls
from town.tasks.accounts.machine import AccountMachine
from town.tasks.authoring import Wanted, _chat, _opening
from town.tasks.limits import SpendLimits
from town.tasks.places import Places

NO_REFILL = {"rate": 1e-6, "burst": 10}


def codes(outcomes):
    return [it.code if isinstance(it, Refused) else "ok" for it in outcomes]


def facts(**exhibits):
    return {"exhibits": exhibits, "stipulations": {}, "lines": []}


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def store(request):
    if request.param == "sqlite":
        yield None
        return
    try:
        with start_server(request.param) as server:
            yield server.url()
    except NotInstalled as error:
        missing(str(error))


async def test_keys_buckets_quotas_and_agents_hold_across_nodes_on_every_store(store):
    settings, fetch = {"store": store, "limits": {"rate": 1e-6, "burst": 20, "agents": 3}}, Fetcher()
    async with open_node(fetch, **settings) as first, open_node(fetch, **settings) as second:
        here = await first.tenant()
        both = [here, await second.tenant(here.client.key)]
        runs = (
            both[n % 2].run(f"a{n // 2}", "get", ["x"], source=LOAD, pool_id="p", timeout_s=60)
            for n in range(10)
        )
        assert sorted(codes(await gather(runs))) == ["ok"] * 6 + ["quota_exceeded"] * 4
        reads = await gather(both[n % 2].usage() for n in range(30))
        assert sorted(codes(reads)) == ["ok"] * 10 + ["rate_limited"] * 20
        assert {it.tasks for it in reads if not isinstance(it, Refused)} == {6}
        await (await second.tenant()).usage()
    assert fetch.calls == {"x": 1}


def test_the_bucket_refills_at_its_rate_up_to_its_burst():
    machine = AccountMachine("key")

    def draw(at, tokens):
        machine.now = at
        return machine.handle("", calls.DRAW.call(calls.Draw(tokens, 2.0, 10)))

    assert draw(100, 25) == calls.Drawn(10, 0.5)
    assert draw(100.25, 1) == calls.Drawn(0, 0.25)
    assert draw(102, 25).tokens == 4
    assert draw(1000, 25).tokens == 10


async def test_one_bucket_covers_every_surface():
    async with open_node(limits=NO_REFILL) as node:
        url, key = await node.listen(), (await node.issue()).key
        async with connect_tasks(url, key) as town, web(url, key) as http:
            batch = await town.client.call_many(
                tasks.RUN_TASK, [RunTask("add", args=[1, 2], source=ADD)] * 12
            )
            assert codes(batch) == ["ok"] * 10 + ["rate_limited"] * 2
            answer = await http.get("/v1/usage")
            assert (answer.status_code, int(answer.headers["Retry-After"]) > 0) == (429, True)
            message = {"message": {"parts": [{"kind": "data", "data": {"fn_name": "add"}}]}}
            call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": message}
            assert "rate_limited" in (await http.post("/a2a", json=call)).text


async def test_connections_are_counted_across_nodes_and_freed():
    options = {"runs_tasks": False, "limits": {"connections": 1}}
    async with open_node(**options) as first, open_node(**options) as second:
        here, there, key = await first.listen(), await second.listen(), (await first.issue()).key

        async def connects():
            try:
                async with connect_tasks(there, key):
                    return True
            except Refused as refusal:
                return {"connections": False}[refusal.fields["quota"]]

        async with connect_tasks(here, key):
            assert not await connects()
        with trio.fail_after(30):
            while not await connects():
                await trio.sleep(0.01)


def test_a_dead_nodes_connections_lapse():
    machine = AccountMachine("key")
    machine.handle("", calls.CONNECT.call(calls.Connection("dead", 1)))
    machine.now = calls.CONNECTION_LEASE_S
    machine.on_time()
    machine.handle("", calls.CONNECT.call(calls.Connection("new", 1)))
    assert list(machine.state.connections.live) == ["new"]


async def test_pools_and_bytes_are_limited_and_deleting_frees_them():
    async with open_node(Fetcher(), limits={"pools": 1, "stored_bytes": 3000}) as node:
        town = await node.tenant()
        merges = await gather(town.merge("p", facts(**{f"f{n}": "x" * 900})) for n in range(8))
        assert codes(merges).count("ok") == 3
        with refused("quota_exceeded") as caught:
            await town.claim("second", "t", "a")
        assert caught.value.fields == {"quota": "pools", "limit": 1}
        with refused("quota_exceeded"):
            await town.inherit("scout", facts(big="x" * 900))
        with refused("quota_exceeded"):
            await town.run("scout", "get", ["x" * 900], source=LOAD)
        assert (await town.export("scout")).exhibits == {}
        await town.client.call(tasks.DELETE_POOL, PoolName("p"))
        await town.run("scout", "get", ["x" * 900], source=LOAD)
        await town.client.call(tasks.DELETE_AGENT, AgentName("scout"))
        assert (await town.usage()).stored_bytes == 0
        with refused("task_failed"):
            await town.run("scout", "get", ["x"])


async def test_redefining_and_refetching_do_not_use_up_the_quota():
    async with open_node(Fetcher()) as node:
        town, sizes = await node.tenant(), set()
        for n in range(4):
            await town.run("scout", "f", source=f"fn f():\n  D refetch('uri').n + {n}")
            lines = (await town.export("scout")).lines
            sizes.add((await town.usage()).stored_bytes - sum(map(len, lines)))
    assert len(sizes) == 1


async def one_calls_worst_cost():
    async with open_model(choose_model("small"), mock=None) as model:
        return model.bound(_chat([_opening(Wanted("f", []))])).cost(2, 10)


@pytest.mark.parametrize("cap", ["key_cap", "total_cap"])
async def test_parallel_authoring_on_two_nodes_cannot_pass_a_spend_cap(monkeypatch, store, cap):
    gate, refusals, complete = trio.Event(), [], EndpointModel.complete

    async def held(*args, **options):
        await gate.wait()
        return await complete(*args, **options)

    monkeypatch.setattr(EndpointModel, "complete", held)
    async with providing(completion("fn f():\n  D 1")) as provider:
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        limits = SpendLimits(2, 10, **{cap: 2.5 * await one_calls_worst_cost()})
        settings = {"model": "small", "spend": limits, "store": store}
        async with open_node(**settings) as first, open_node(**settings) as second:
            here = await first.tenant()
            both = [here, await second.tenant(here.client.key if cap == "key_cap" else None)]
            for node in (first, second):
                node.services.engine.observers.append(lambda _who, _task, answer: refusals.append(answer))

            async def release():
                await until(lambda: len(refusals) == 6)
                gate.set()

            *outcomes, _ = await gather([*(both[n % 2].run(f"a{n}", "f") for n in range(8)), release()])
            assert sorted(codes(outcomes)) == ["ok"] * 2 + ["spend_cap_reached"] * 6
            assert len(provider.requests) == 2
            assert (await here.run("later", "f")).llm_calls == 1, "the unused part was not given back"


async def test_a_cap_that_covers_one_call_allows_it_and_refuses_the_repair(monkeypatch):
    async with providing(completion("fn f():\n  D misspelt")) as provider:
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        limits = SpendLimits(2, 10, key_cap=1.001 * await one_calls_worst_cost())
        async with open_node(model="small", spend=limits) as node:
            town = await node.tenant()
            for _ in range(2):
                with refused("spend_cap_reached"):
                    await town.run("a", "f")
            usage = await town.usage()
            assert (len(provider.requests), usage.llm_calls, usage.authored_tasks) == (1, 1, 1)


def test_spend_is_kept_by_key_and_starts_again_each_day():
    machine = spend.SpendMachine("all")

    def reserve(identity, amount):
        return machine.handle(identity, spend.RESERVE.call(spend.Reserve(amount, 100, 150)))

    held = reserve("a", 100)
    for identity, amount, cap in (("a", 1, "key"), ("b", 51, "town")):
        with refused("spend_cap_reached") as caught:
            reserve(identity, amount)
        assert caught.value.fields["cap"] == cap
    machine.now = 86400
    reserve("a", 100)
    machine.handle("a", spend.SETTLE.call(spend.Settle(held, 0)))
    with refused("spend_cap_reached"):
        reserve("a", 1)


async def test_one_tenants_runaway_tasks_do_not_starve_another():
    async with open_node(limits={"parallel_agents": 2, "calls_in_flight": 50}) as node:
        greedy, modest = await node.tenant(), await node.tenant()
        sandbox, ended = node.services.engine.shop.sandbox, []

        async def spin(agent):
            ended.extend(await gather([greedy.run(agent, "spin", source=SPIN, timeout_s=60)]))

        async with trio.open_nursery() as nursery:
            for n in range(60):
                nursery.start_soon(spin, f"a{n}")
            await until(lambda: len(ended) == 10 and len(sandbox.worker_pids) >= 3)
            assert (await modest.run("a", "add", [1, 2], source=ADD)).value == 3
            assert codes(ended) == ["rate_limited"] * 10
            assert len(sandbox._dispatcher.lanes) == 2, "more than its share of agents is computing"
            nursery.cancel_scope.cancel()


async def test_busy_tenants_leave_a_newcomer_its_place_and_the_next_free_one(autojump_clock):
    places = Places(each_max=8)
    taken = {name: sum([await places.take_within(name, 1) for _ in range(9)]) for name in "abcde"}
    assert taken == {"a": 8, "b": 8, "c": 3, "d": 1, "e": 1}
    assert await places.take_within("new", 1)
    granted = []

    async def wait(name):
        if await places.take_within(name, 10):
            granted.append(name)

    async with trio.open_nursery() as nursery:
        for name in ("a", "c", "new", "new"):
            nursery.start_soon(wait, name)
            await trio.sleep(1)
        places.give_back("a")
        await trio.sleep(1)
        places.give_back("d")
    assert granted == ["new"]
    places.give_back("b")
    assert await places.take_within("e", 1), "a wait that timed out was given the place"
