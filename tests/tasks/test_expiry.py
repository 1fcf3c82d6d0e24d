"""Facts that expire, are invalidated or are fetched afresh, and dropping what an agent knows."""

import time

import msgspec
import pytest
import trio

from protocol.signing import Signer
from protocol.transcripts import read_transcript, sign_fact, verify
from tests.tasks.nodes import LOAD, Fetcher, gather, open_node, refused, until
from town import Expiring
from town.tasks.sandbox.fetchers import open_fetchers

TTL_S = 0.7
REFETCH = "fn renew(uri):\n  D refetch(uri).n"


def document(age_s, ttl_s):
    fact = sign_fact(Signer.generate(), "exhibit", "uri", {"n": 0}, time.time() - age_s, ttl_s)
    signatures = {"uri": msgspec.to_builtins(fact.signatures[0])}
    return {"exhibits": {"uri": {"n": 0}}, "stipulations": {}, "lines": [], "signatures": signatures}


async def test_a_time_to_live_from_a_pool_a_task_or_a_fetcher_ends_a_fact_everywhere():
    fetch = Fetcher()
    async with open_node(fetch) as node:
        town = await node.tenant()
        await town.configure("brief", ttl_s=TTL_S)
        ways = {
            "pool": {"pool_id": "brief"},
            "task": {"ttl_s": TTL_S},
            "own": {},
            "own, pooled": {"pool_id": "p"},
            "never": {},
        }

        async def load_all(n):
            fetch.values = {uri: Expiring({"n": n}, TTL_S) if "own" in uri else {"n": n} for uri in ways}
            return {
                uri: (await town.run("a", "get", [uri], source=LOAD, **how)).value
                for uri, how in ways.items()
            }

        await load_all(1)
        await trio.sleep(TTL_S)
        assert list((await town.export("a")).exhibits) == ["never"]
        assert (
            (await town.pool_transcript("brief")).exhibits == (await town.pool_transcript("p")).exhibits == {}
        )
        assert await load_all(2) == {**dict.fromkeys(ways, 2), "never": 1}


async def test_a_stipulation_does_not_outlive_the_fact_that_it_came_from():
    fetch, source = Fetcher(), "fn rate():\n  S rate = load('rates').n\n  D rate"
    ways = [{}, {"pool_id": "p"}, {"pool_id": "q", "isolated": True}]
    async with open_node(fetch) as node:
        town = await node.tenant()

        async def rates(n):
            fetch.values = {"rates": Expiring({"n": n}, TTL_S)}
            return [
                (await town.run(f"a{at}", "rate", source=source, **how)).value for at, how in enumerate(ways)
            ]

        await rates(1)
        await trio.sleep(TTL_S + 0.01)
        assert await rates(2) == [2, 2, 2]


async def test_an_expired_fact_is_never_inherited_and_a_live_one_expires_in_its_heir():
    async with open_node(Fetcher()) as node:
        town = await node.tenant()
        for admitted in (await town.inherit("a", document(20, 10)), await town.merge("p", document(20, 10))):
            assert (admitted.added, admitted.expired) == (0, ["uri"])
        await town.inherit("a", document(0, 600))
        assert (await town.run("a", "get", ["uri"], source=LOAD)).value == 0
        for heir in "bc":
            await town.inherit(heir, document(0, TTL_S))
        await trio.sleep(TTL_S)
        assert (await town.run("b", "get", ["uri"], source=LOAD)).value == 3
        assert (
            await town.inherit("c", document(0, 600) | {"exhibits": {"uri": 9}, "signatures": {}})
        ).added == 1


async def test_a_pools_time_to_live_counts_from_the_signature():
    async with open_node(runs_tasks=False) as node:
        town = await node.tenant()
        assert (await town.merge("p", document(100, None))).added == 1
        await town.configure("p", ttl_s=50)
        assert (await town.pool_status("p")).facts == 0
        assert (await town.merge("p", document(100, None))).expired == ["uri"]
        assert (await town.configure("p", ttl_s=0)).ttl_s is None


@pytest.mark.parametrize(
    "change", [{"expires_at": 4e9}, {"expires_at": None}, {"expires_at": None, "canon": "town-fact-1"}]
)
def test_an_expiry_is_signed(change):
    signed = document(20, 10)
    assert verify(read_transcript(signed))["uri"].status == "expired"
    signed["signatures"]["uri"] |= change
    assert verify(read_transcript(signed))["uri"].status == "invalid"


async def test_invalidating_and_refetching_reach_every_agent_of_the_pool_and_free_its_quota():
    fetch, uris = Fetcher(), ["x/1", "x/2", "y"]
    async with open_node(fetch) as node:
        town = await node.tenant()

        async def load_all(n):
            fetch.values = {uri: {"n": n, "pad": "x" * 5000} for uri in uris}
            return [(await town.run("a", "get", [uri], source=LOAD, pool_id="p")).value for uri in uris]

        assert await load_all(1) == await load_all(2) == [1, 1, 1]
        assert await town.invalidate("p", prefix="x/") == 2
        assert (await town.pools())[0].stored_bytes < 6000
        assert await load_all(2) == [2, 2, 1]
        assert (await town.run("b", "renew", ["y"], source=REFETCH, pool_id="p")).value == 2
        assert await town.invalidate("p", "x/1") == 1
        assert await load_all(3) == [3, 2, 2]
        assert (await town.export("a")).signatures == (await town.pool_transcript("p")).signatures


async def test_a_fetch_that_began_before_an_invalidation_is_not_kept():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with open_node(fetch) as node:
        town = await node.tenant()

        async def invalidate():
            await until(lambda: fetch.calls)
            await town.invalidate("p", "uri")
            fetch.gate.set()

        result, _ = await gather([town.run("a", "get", ["uri"], source=LOAD, pool_id="p"), invalidate()])
        assert (result.value, (await town.pool_transcript("p")).exhibits) == (3, {})


async def test_a_plugin_names_its_own_time_to_live_and_the_operator_the_rest(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        "from town import Expiring, TryLater\n"
        "def fetch(uri):\n"
        "    if uri == 'busy':\n"
        "        raise TryLater('a secret', retry_after_s=7)\n"
        "    return Expiring(1, 5) if uri == 'own' else 2\n"
    )
    async with open_fetchers(plugin=f"{plugin}:fetch", ttl_s=60) as fetch:
        assert [await fetch(uri, False) for uri in ("own", "other")] == [Expiring(1, 5), Expiring(2, 60)]
        with pytest.raises(Exception, match="source is busy") as caught:
            await fetch("busy", False)
        assert caught.value.retry_after_s == 7


async def test_what_a_model_wrote_can_be_read_and_dropped():
    task = {"kind": "valuation", "arg_names": ["company"]}
    async with open_node() as node:
        town = await node.tenant()
        source = (await town.run("a", "value_it", ["Acme Corp"], **task)).authored_atl
        assert source.startswith("fn value_it(company):")
        assert (await town.run("a", "value_it", ["Acme Corp"])).authored_atl is None
        known = await town.read_agent("a")
        assert (known.functions, list(known.stipulations)) == ({"value_it": source}, ["discount_rate"])
        before = (await town.usage()).stored_bytes
        named = {"functions": ["value_it", "unknown"], "stipulations": ["discount_rate"], "prefix": "Acme"}
        assert await town.forget("a", **named) == 3
        assert (await town.usage()).stored_bytes < before - len(source) - 400
        again = await town.run("a", "value_it", ["Acme Corp"], **task)
        assert (again.llm_calls, again.fetches, again.reused) == (1, 1, [])
        with refused("unknown_agent"):
            await town.forget("nobody", prefix="")
