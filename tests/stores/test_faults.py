"""The three-node fault test, and proof that its checker catches each thing that it looks for."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors import channel_pair, open_background
from protocol import mailbox as m
from tests.stores.cluster import run_faults
from tests.stores.history import LOST_WRITE, STALE_FENCE, TWO_HOLDERS, violations
from tests.stores.nodes import open_node, until
from tests.stores.workload import Workload, profile
from town.coordinator.runs.mailboxes import Mailboxes
from town.service.connection import serve_link
from town.service.dispatcher import Caller, Dispatcher
from town.service.runs import Runs

RUN_ID = "run-0123456789ab"


async def test_three_nodes_lose_nothing_through_kills_pauses_and_a_database_crash(server):
    outcome = await run_faults(server)
    history = outcome.history
    assert outcome.violations == []
    assert history.known_stale, "no ack was tried under a stale fence"
    assert history.refused_acks >= len(history.known_stale)


@asynccontextmanager
async def town_in_memory(address):
    @asynccontextmanager
    async def dial():
        near, far = channel_pair()
        nursery.start_soon(serve_link, far, dispatcher, Caller(RUN_ID))
        async with near:
            yield near

    async with open_node(address) as node, open_background() as nursery:
        dispatcher = Dispatcher(Runs(node).handlers(), "")
        yield node, dial


@asynccontextmanager
async def under_load(address, lease_s):
    async with town_in_memory(address) as (node, dial):
        workload = Workload(await Runs(node).create(m.CreateRun(profile(lease_s)), RUN_ID), lease_s)
        async with workload.running([dial]):
            yield node, workload


async def until_caught(workload, kind):
    history = workload.history
    await until(lambda: kind in dict(violations(history, history.sent)))


async def test_the_checker_catches_a_town_that_ignores_fences(new_address, monkeypatch):
    def held_under_any_fence(machine, _member, request):
        message = machine.state.messages.get(request.message_id)
        return message if message and message.lease else None

    monkeypatch.setattr(Mailboxes, "_held", held_under_any_fence)
    async with under_load(new_address("sqlite"), 0.3) as (_, workload):
        await until_caught(workload, STALE_FENCE)


async def test_the_checker_catches_a_town_that_ends_leases_early(new_address, monkeypatch):
    def end_every_lease(machine):
        for key in [key for keys in machine.state.leased.values() for key in keys]:
            machine.end_lease(key, revoked=False)

    monkeypatch.setattr(Mailboxes, "on_time", end_every_lease)
    async with under_load(new_address("sqlite"), 600) as (_, workload):
        await until_caught(workload, TWO_HOLDERS)


@pytest.mark.parametrize(("lost", "sign"), [(b'"sent"', "is gone"), (b'"settled"', "offered again")])
async def test_the_checker_catches_a_store_that_confirms_what_it_loses(lost, sign, new_address, monkeypatch):
    async def append_until_full(scope, seq, entry):
        if forgotten or (lost in entry and workload.history.sent):
            forgotten.append(entry)
            await trio.lowlevel.checkpoint()
            return True
        return await append(scope, seq, entry)

    address, forgotten = new_address("sqlite"), []
    async with under_load(address, 0.3) as (node, workload):
        append = node.store.append
        monkeypatch.setattr(node.store, "append", append_until_full)
        await until(lambda: len(forgotten) > 5 and workload.history.accepted)
    workload.producing = False
    async with town_in_memory(address) as (_, dial), workload.running([dial]):
        with trio.fail_after(60):
            while not any(kind == LOST_WRITE and sign in why for kind, why in await workload.check(dial)):
                await trio.sleep(0.05)
