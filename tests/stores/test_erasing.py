"""What a user deletes leaves the store."""

from pathlib import Path

import trio

from protocol import tasks as t
from protocol.operations import Nothing, tasks
from tests.stores.nodes import open_node
from tests.stores.test_upkeep import town_store
from town.coordinator import log
from town.coordinator.admissions import Offer
from town.coordinator.pools import machine as pool
from town.coordinator.pools.calls import COMPLETE, DELETE, Member
from town.tasks.accounts import calls
from town.tasks.accounts.machine import AccountMachine

SECRET = "zqprivatezq"
MEMBER = str(Member("key", "owner"))


async def ask(node, operation, request):
    return await node.call(pool.PoolMachine, request.pool_id, operation, request, MEMBER)


async def claim(node, pool_id="p"):
    return await ask(node, tasks.CLAIM_TASK, t.ClaimTask(pool_id=pool_id, task_id="t", agent="a"))


async def fill_and_delete(node, result=SECRET, pool_id="p"):
    fence = (await claim(node, pool_id)).fence
    await ask(node, COMPLETE, t.CompleteTask(pool_id=pool_id, task_id="t", agent="a", result=result))
    assert await node.call(pool.PoolMachine, pool_id, DELETE, Nothing(), MEMBER)
    return fence


def files_of(path):
    return b"".join(file.read_bytes() for file in Path(path).parent.glob(f"{Path(path).name}*"))


async def test_a_deleted_pool_and_agent_are_in_no_later_backup(address, new_address):
    async with open_node(address) as node, open_node(address) as other:
        for agent, line in {"gone": SECRET, "kept": "still here"}.items():
            taking = calls.Import(agent, Offer([], [line]), 10, 1 << 20)
            await node.call(AccountMachine, "key", calls.IMPORT, taking)
        await node.call(AccountMachine, "key", tasks.DELETE_AGENT, t.AgentName("gone"))
        await claim(other, "shared")
        await node.call(pool.PoolMachine, "shared", DELETE, Nothing(), MEMBER)
        assert (await claim(other, "shared")).won, "a node that knew the pool must go on with it"
        fence = await fill_and_delete(node)
        await town_store("backup", backup := new_address("sqlite"), "--store", address)
        assert (await claim(other)).fence != fence
    assert b"still here" in files_of(backup)
    assert SECRET.encode() not in files_of(backup)


async def test_deleted_pools_leave_neither_bytes_nor_bulk_in_the_live_file(new_address):
    async with open_node(path := new_address("sqlite")) as node:
        for number in range(30):
            await fill_and_delete(node, SECRET * 50_000, f"p{number}")
        # Closing a file here would drop the locks that SQLite holds on it.
        copy = await trio.run_process(["sh", "-c", 'cat "$0"*', path], capture_stdout=True)
    assert SECRET.encode() not in copy.stdout
    assert len(copy.stdout) < 2 << 20


async def test_what_an_older_town_kept_is_erased_by_prune(new_address, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pool.PoolMachine, "erasing_facts", ())
        async with open_node(path := new_address("sqlite")) as node:
            await fill_and_delete(node)
    await town_store("prune", "--older-than", 30, "--dry-run", "--store", path)
    assert SECRET.encode() in files_of(path)
    await town_store("prune", "--older-than", 30, "--store", path)
    assert SECRET.encode() not in files_of(path)


async def test_deletions_from_a_large_scope_share_one_rewrite(new_address, monkeypatch):
    monkeypatch.setattr(log, "_ERASED_AT_ONCE_BYTES", 0)
    async with open_node(path := new_address("sqlite")) as node:
        await fill_and_delete(node, "first")
        erased_at, _ = await node.store.load_snapshot("pool/p")
        await fill_and_delete(node)
        assert (await node.store.load_snapshot("pool/p"))[0] == erased_at
    assert SECRET.encode() not in files_of(path)
