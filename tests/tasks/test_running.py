"""Tasks on agents: authoring, reuse, deadlines, and what survives."""

import time

import msgspec
import pytest
import trio

from protocol.operations import Nothing, tasks
from protocol.tasks import AgentName, RunTask
from protocol.transcripts import Policy
from tests.models.provider import HANG, completion, failure, providing
from tests.tasks.nodes import ADD, LOAD, SPIN, Fetcher, gather, open_node, refused, until
from town.service.dispatcher import Caller
from town.service.tasks import run_as
from town.tasks import working_copies as seats


async def test_a_function_is_written_once_and_then_reused_with_no_model():
    async with open_node() as node:
        town = await node.tenant()
        results = await gather(
            town.run("scout", "value_it", ["Acme Corp"], arg_names=["company"], kind="valuation")
            for _ in range(5)
        )
        usage = await town.usage()
    assert sorted(it.llm_calls for it in results) == [0, 0, 0, 0, 1]
    assert {(round(it.value), it.conf) for it in results} == {(1000, 8)}
    assert (usage.tasks, usage.authored_tasks, usage.llm_calls, usage.fetches) == (5, 1, 1, 1)
    assert usage.input_tokens == sum(it.input_tokens for it in results) > 0
    assert usage.estimated_tokens_saved > 0


async def test_functions_facts_key_and_usage_survive_a_restart():
    fetch = Fetcher()
    source = f"{LOAD}\nfn big():\n  S kept = {{7**200, 2}}\n  D max(kept)"
    async with open_node(fetch) as node:
        town = await node.tenant()
        await town.run("scout", "get", ["abc"], source=source)
        await town.run("scout", "big")
        before = await town.export("scout")
    async with open_node(fetch) as node:
        town = await node.tenant(town.client.key)
        assert await town.export("scout") == before
        assert (await town.run("scout", "get", ["abc"])).value == 3
        assert (await town.run("scout", "big")).value == 7**200
        await town.run("scout", "get", ["new"])
        signatures = (await town.export("scout")).signatures
        assert (await town.usage()).tasks == 5
    assert fetch.calls == {"abc": 1, "new": 1}
    assert signatures["new"].signer_pubkey == signatures["abc"].signer_pubkey


async def test_an_agent_follows_its_caller_between_nodes():
    fetch = Fetcher()
    async with open_node(fetch) as first, open_node(fetch) as second:
        here = await first.tenant()
        there = await second.tenant(here.client.key)
        await here.run("scout", "get", ["abc"], source=LOAD)
        assert (await there.run("scout", "get", ["abc"])).fetches == 0
        await there.run("scout", "get", ["x"], source="fn get(uri):\n  D 'redefined'")
        assert (await here.run("scout", "get", ["abc"])).value == "redefined"
        assert (await there.usage()).tasks == 4


async def test_two_nodes_that_race_on_a_stipulation_agree_on_it():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    source = "fn pick():\n  X found = load({0!r})\n  S choice = {0!r}\n  D choice"
    async with open_node(fetch) as first, open_node(fetch) as second:
        here = await first.tenant()
        there = await second.tenant(here.client.key)

        async def release():
            await until(lambda: len(fetch.calls) == 2)
            fetch.gate.set()

        runs = [
            town.run("scout", "pick", [], source=source.format(uri))
            for town, uri in ((here, "a"), (there, "b"))
        ]
        one, other, _ = await gather([*runs, release()])
        assert one.value == other.value == (await here.export("scout")).stipulations["choice"]["data"]
        assert sorted([one.reused, other.reused]) == [[], ["choice"]]
        assert (await here.usage()).tasks == 2


async def test_a_deleted_agent_is_no_longer_counted():
    async with open_node() as node:
        town = await node.tenant()
        for name in ("kept", "gone"):
            await town.run(name, "main", [], source="fn main():\n  D 1")
        assert await town.delete_agent("gone")
        assert node.services.engine.agents_in_memory == 1


async def test_one_key_never_sees_anothers_agents_or_usage():
    async with open_node(Fetcher()) as node:
        mine, theirs = await node.tenant(), await node.tenant()
        await mine.run("scout", "get", ["secret"], source=LOAD)
        with refused("unknown_agent"):
            await theirs.export("scout")
        assert (await theirs.usage()).tasks == 0
        assert not (await theirs.client.call(tasks.DELETE_AGENT, AgentName("scout"))).deleted
        with refused("task_failed"):
            await theirs.run("scout", "get", ["secret"])
        assert (await theirs.export("scout")).exhibits == {}
        (scout,) = (await mine.client.call(tasks.LIST_AGENTS, Nothing())).agents
        assert (scout.functions, scout.facts) == (["get"], 1)


async def test_failures_name_their_class_and_keep_finished_facts():
    fetch = Fetcher()
    cases = [
        ("fn f(:\n  D 1", "syntax"),
        ("fn f():\n  D ().__class__", "security"),
        ("fn f():\n  X a = load('kept')\n  D 1 / 0", "runtime"),
        ("fn f():\n  D 7**10**9", "limit"),
        ("fn f():\n  D 'x' * 10**10", "limit"),
        ("fn f():\n  D f()", "limit"),
    ]
    async with open_node(fetch) as node:
        town = await node.tenant()
        for source, error_class in cases:
            with refused("task_failed") as caught:
                await town.run("scout", "f", source=source)
            assert caught.value.fields["class"] == error_class, source
        with refused("invalid_request"):
            await town.run("scout", "new", [1], arg_names=["a", "b"], kind="constant")
        assert list((await town.export("scout")).exhibits) == ["kept"]
        assert (await town.usage()).failed_tasks == len(cases) + 1


async def test_a_loop_a_hung_fetcher_and_a_hung_model_end_at_the_deadline(monkeypatch):
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with providing(HANG) as provider:
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        async with open_node(fetch, model="slow") as node:
            town, began = await node.tenant(), time.monotonic()
            outcomes = await gather(
                [
                    town.run("a", "spin", source=SPIN, timeout_s=0.4),
                    town.run("b", "get", ["x"], source=LOAD, timeout_s=0.4),
                    town.run("c", "get", ["y"], source=LOAD, timeout_s=0.4, pool_id="p"),
                    town.run("d", "unknown", timeout_s=0.4),
                ]
            )
            assert [it.fields["class"] for it in outcomes] == ["limit"] * 4
            assert time.monotonic() - began < 9, "the default deadline applied"
            assert (await town.run("a", "add", [1, 2], source=ADD)).value == 3


async def test_a_draft_is_repaired_and_a_providers_words_stay_private(monkeypatch):
    drafts = [
        completion("fn f():\n  S rate = 1\n  D rate / 0"),
        completion("fn f():\n  S rate = 2\n  D rate"),
    ]
    async with providing(*drafts, failure(401, "account acme-17 is closed")) as provider:
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        async with open_node(model="small") as node:
            town = await node.tenant()
            result = await town.run("scout", "f")
            with refused("model_failed") as caught:
                await town.run("scout", "g")
    assert (result.value, result.llm_calls, result.input_tokens, result.output_tokens) == (2, 2, 22, 6)
    assert "acme-17" not in str(caught.value.error())


async def test_a_task_waits_for_a_slow_model_that_is_writing_its_function():
    async with open_node(limits={"task_timeout_s": 1}) as node:
        town, model = await node.tenant(), node.services.engine.shop.model
        quick = model.complete

        async def slowly(*args, **options):
            await trio.sleep(1.1)
            return await quick(*args, **options)

        model.complete = slowly
        results = await gather(town.run("scout", "f", kind="constant") for _ in range(2))
    assert sorted(it.llm_calls for it in results) == [0, 1]


async def test_a_stream_of_batches_sees_another_nodes_change(monkeypatch):
    monkeypatch.setattr(seats, "_STREAM_GAP_S", 3600)
    async with open_node() as first, open_node() as second:
        key = (await first.issue()).key
        there, batch = await second.tenant(key), [tasks.RUN_TASK.call(RunTask("f", "scout"))] * 2
        for version in (1, 2, 3):
            await there.run("scout", "f", source=f"fn f():\n  D {version}")
            replies = await first.dispatcher.dispatch(Caller(bearer=key), batch)
            assert [tasks.RUN_TASK.answer(reply).value for reply in replies] == [version] * 2
        assert (await there.usage()).tasks == 9


async def test_a_caller_that_hangs_up_stops_its_task_and_frees_the_agent():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with open_node(fetch) as node:
        town = await node.tenant()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: town.run("scout", "get", ["x"], source=LOAD, timeout_s=60))
            await until(lambda: fetch.calls)
            nursery.cancel_scope.cancel()
        assert (await town.run("scout", "add", [1, 2], source=ADD)).value == 3
        assert (await town.usage()).fetches == 1


async def test_inherited_facts_are_not_fetched_and_a_tampered_one_changes_nothing():
    fetch = Fetcher()
    async with open_node(fetch) as node:
        scout, writer = await node.tenant(), await node.tenant()
        for uri in ("one", "other"):
            await scout.run("scout", "get", [uri], source=LOAD)
        transcript = msgspec.to_builtins(await scout.export("scout"))
        forged = transcript | {"exhibits": transcript["exhibits"] | {"other": {"n": 0, "conf": 7}}}
        assert [it.status for it in (await writer.verify(forged)).values()] == ["ok", "invalid"]
        with refused("transcript_refused"):
            await writer.inherit("writer", forged)
        with refused("transcript_refused"):
            await writer.merge("pool", forged)
        with refused("transcript_refused"):
            await writer.inherit("writer", transcript | {"signatures": {}}, Policy(require_signed=True))
        with refused("invalid_transcript"):
            await writer.inherit("writer", transcript | {"atp_version": "1.0.0"})
        assert (await writer.usage()).agents == (await writer.usage()).stored_bytes == 0

        assert (await writer.inherit("writer", transcript)).added == 2
        assert (await writer.inherit("writer", transcript)).added == 0
        assert (await writer.inherit("writer", forged | {"signatures": {}})).conflicts == ["other"]
        assert (await writer.run("writer", "get", ["other"], source=LOAD)).value == 5
        assert (await writer.savings(transcript)).estimate
    assert fetch.calls == {"one": 1, "other": 1}


async def test_a_fact_may_be_nested_deeper_than_other_requests():
    deep = 1
    for _ in range(90):
        deep = [deep]
    async with open_node(runs_tasks=False) as node:
        town = await node.tenant()
        await town.inherit("scout", {"exhibits": {"deep": deep}, "stipulations": {}, "lines": []})
        assert (await town.export("scout")).exhibits == {"deep": deep}


async def test_a_task_runs_as_an_identity_that_has_no_key():
    told = []

    async def decline():
        raise PermissionError

    async def after(outcome):
        told.append(outcome)

    async with open_node() as node:
        task = RunTask("add", args=[1, 2], source=ADD)
        with pytest.raises(PermissionError):
            await run_as(node.dispatcher, "payer:1", task, before=decline, after=after)
        result = await run_as(node.dispatcher, "payer:1", task, after=after)
        with refused("task_failed") as caught:
            await run_as(node.dispatcher, "payer:2", RunTask("add", args=[1, 2]), after=after)
    assert result.value == 3
    assert told == [result, caught.value]
