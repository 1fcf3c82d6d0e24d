"""Who may use a pool, and who pays for it."""

import shutil

import pytest
import trio
from msgspec import Struct

from protocol import pools as p
from protocol import tasks as t
from protocol.access import Principal
from protocol.operations import OPERATIONS, Nothing, admin
from tests.tasks.golden import GOLDEN
from tests.tasks.nodes import LOAD, OPERATOR, Fetcher, open_node, refused
from town import TaskClient
from town.service.dispatcher import Caller

POISON = {"exhibits": {"uri": {"n": -1}}, "stipulations": {}, "lines": []}


def a_request(kind: type[Struct]):
    given = {
        **dict.fromkeys(["pool_id", "task_id", "agent", "fence", "error", "uri", "guest", "invitation"], "p"),
        "lease_s": 1,
        "tasks": [p.NewTask("t")],
        "transcript": POISON,
        "fn_name": "get",
        "source": LOAD,
        "args": ["uri"],
    }
    return kind(**{name: given[name] for name in kind.__struct_fields__ if name in given})


async def test_no_operation_lets_another_owner_into_a_pool():
    async with open_node(Fetcher()) as node:
        ann, stranger = await node.tenant(owner="ann"), await node.tenant(owner="bob")
        await ann.run("a", "get", ["uri"], source=LOAD, pool_id="p")
        on_pools = [it for it in OPERATIONS.values() if "pool_id" in it.request.__struct_fields__]
        assert len(on_pools) > 18
        for operation in on_pools:
            with refused("not_invited") as caught:
                await stranger.client.call(operation, a_request(operation.request))
            assert "invitation" in caught.value.reason
        assert (await stranger.usage()).pools == 0
        assert await stranger.pools() == []
        successor = await node.tenant(owner="ann")
        assert [it.pool_id for it in await successor.pools()] == ["p"]
        assert (await successor.pool_transcript("p")).exhibits["uri"]["n"] == 3


async def test_a_guest_joins_by_invitation_until_dismissed():
    async with open_node(runs_tasks=False) as node:
        ann, bob, cy = [await node.tenant(owner=name) for name in ("ann", "bob", "cy")]
        invitation, brief, elsewhere = (
            await ann.invite("p"),
            await ann.invite("p", 0.01),
            await ann.invite("q"),
        )
        await trio.sleep(0.02)
        for wrong in (brief, elsewhere):
            with refused("not_invited"):
                await bob.join("p", wrong)
        assert await bob.join("p", f"{invitation}\n") == p.Membership("ann", ["bob"])
        assert [it.pool_id for it in await bob.pools()] == ["p"]
        assert (await (await node.tenant(owner="bob")).claim("p", "t", "a")).won
        for deed in (bob.invite("p"), bob.delete_pool("p"), bob.dismiss("p", "bob")):
            with refused("forbidden"):
                await deed
        assert (await ann.dismiss("p", "bob")).guests == []
        for deed in (bob.pool_status("p"), bob.join("p", invitation), cy.join("p", invitation)):
            with refused("not_invited"):
                await deed


async def test_deleting_a_pool_frees_every_writer_and_forgets_its_guests():
    async with open_node(runs_tasks=False) as node:
        ann, bob = await node.tenant(owner="ann"), await node.tenant(owner="bob")
        await bob.join("p", await ann.invite("p"))
        await bob.claim("p", "t", "a")
        await bob.complete("p", "t", "a", result="x" * 50_000)
        assert (await bob.usage()).stored_bytes > 50_000
        assert await (await node.tenant(owner="ann")).delete_pool("p")
        assert [(it.pools, it.stored_bytes) for it in (await ann.usage(), await bob.usage())] == [(0, 0)] * 2
        await ann.claim("p", "t", "a")
        with refused("not_invited"):
            await bob.pool_status("p")


async def test_an_operator_can_open_every_pool():
    async with open_node(runs_tasks=False, open_pools=True) as node:
        ann, bob = await node.tenant(owner="ann"), await node.tenant(owner="bob")
        await ann.claim("p", "t", "a")
        assert (await bob.merge("p", POISON)).added == 1
        with refused("forbidden"):
            await bob.delete_pool("p")


async def tenants_of(node):
    """A client for each of the store's keys, which it has only as hashes."""
    keys = (await node.dispatcher.call(OPERATOR, admin.LIST_KEYS, Nothing())).keys
    return [TaskClient(As(node, key.key_id)) for key in keys]


class As:
    def __init__(self, node, key_id):
        self.dispatcher, self.caller = node.dispatcher, Caller(principal=Principal(f"key:{key_id}"))

    async def call(self, operation, request):
        return await self.dispatcher.call(self.caller, operation, request)


@pytest.mark.parametrize("pool", ["snapshotted", "logged"])
async def test_a_pool_from_the_first_format_opens_whole_and_keeps_its_writers(pool, tmp_path):
    """Town 0.1.0 wrote the sample. Ann founded each pool, Bob merged, Cy claimed, and Dee only read."""
    store = shutil.copy(GOLDEN.with_name("pools-1.db"), tmp_path)
    async with open_node(runs_tasks=False, store=store) as node:
        ann, bob, cy, dee = await tenants_of(node)
        with refused("not_invited"):
            await dee.claim(pool, "mine", "intruder")
        status = await bob.pool_status(pool)
        assert (status.owner, sorted(status.guests)) == ("ann", ["bob", "cy"])
        assert status.tasks == {
            "done": t.TaskStatus("done", "scout", 1, result={"n": 1}),
            "held": t.TaskStatus("claimed", "helper", 1),
            "open": t.TaskStatus("open", None, 1),
        }
        transcript = await cy.pool_transcript(pool)
        assert (transcript.exhibits, transcript.lines) == (
            {"abc": {"n": 3, "conf": 7}, "from bob": 2},
            ["a line"],
        )
        assert (await cy.verify(transcript))["abc"].status == "ok"
        await cy.complete(pool, "held", "helper")
        assert (await ann.next(pool, "scout")).task.task_id == "open"
        assert await ann.invalidate(pool, prefix="") == 2
        await ann.delete_pool(pool)
        assert [(await it.usage()).pools for it in (ann, bob, cy, dee)] == [1, 1, 1, 0]


@pytest.mark.parametrize("pool", ["snapshotted", "logged"])
async def test_a_pool_from_the_second_format_opens_whole(pool, tmp_path):
    async with open_node(Fetcher(), store=shutil.copy(GOLDEN, tmp_path)) as node:
        ann, bob, cy = await tenants_of(node)
        assert await bob.work(pool, "worker") == p.Worked(1, 0, True)
        status = await ann.pool_status(pool)
        assert (status.owner, status.guests, status.settings.attempts) == ("ann", ["bob"], 2)
        ended = {task_id: (it.state, it.result, it.failures) for task_id, it in status.tasks.items()}
        assert ended == {
            "done": ("done", 4, 0),
            "dropped": ("done", 7, 0),
            "missing": ("parked", None, 2),
            "open": ("done", 5, 0),
        }
        assert "dropped" not in (await ann.pool_transcript(pool)).exhibits
        assert (await ann.read_agent("scout")).functions == {}
        with refused("not_invited"):
            await cy.progress(pool)
