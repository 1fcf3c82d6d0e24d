"""One client's silence, or one run's crash, costs nobody else."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors import open_background, open_supervisor, open_websocket_link
from protocol import mailbox as m
from protocol.operations import Nothing, runs
from protocol.refusals import Refused
from tests.daemon.rig import PROFILE
from town.base.serving.hosting import listen, serve_app
from town.coordinator.runs import facts
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.machine import RunMachine
from town.coordinator.scopes import Scopes
from town.coordinator.stores import open_store
from town.server.app import build_app
from town.service import connection
from town.service.dispatcher import Dispatcher
from town.service.runs import Runs


@asynccontextmanager
async def open_scopes(folder):
    async with (
        open_store(str(folder / "town.db")) as store,
        open_supervisor(observer=lambda notice: None) as supervisor,
    ):
        yield Scopes(store, supervisor)


async def seat_in(scopes, run_id):
    """A function that makes calls as the new run's seller."""
    created = await Runs(scopes).create(m.CreateRun(PROFILE), run_id)
    joined = await scopes.call(RunMachine, run_id, runs.JOIN, m.Join("seller", created.join_tokens["seller"]))
    caller = hash_secret(joined.session)
    return lambda operation, request: scopes.call(RunMachine, run_id, operation, request, caller)


async def test_a_silent_client_is_dropped_and_one_that_pings_is_kept(tmp_path, monkeypatch):
    async def ping(link):
        await link.send(b'{"id": 1, "op": "ping"}')
        assert b"heartbeat_s" in await link.receive()

    async def keep_pinging(link):
        while True:
            await ping(link)

    monkeypatch.setattr(connection, "SILENCE_S_MAX", 2.0)
    listener = listen("127.0.0.1", 0)
    address = f"{listener.url.replace('http', 'ws')}/ws"
    with listener.socket:
        async with open_scopes(tmp_path) as scopes, open_background() as nursery:
            app = build_app(Dispatcher(Runs(scopes).handlers(), "unused"), heartbeat_s=0.01)
            await nursery.start(serve_app, app, listener)
            async with open_websocket_link(address) as lively, open_background() as pinging:
                pinging.start_soon(keep_pinging, lively)
                async with open_websocket_link(address) as silent:
                    assert [frame async for frame in silent] == []


async def test_a_run_that_keeps_crashing_loses_nothing_and_stops_no_other(tmp_path, monkeypatch):
    accept = facts.Sent.apply

    def accept_unless_poison(fact, state, at):
        accept(fact, state, at)
        assert fact.messages[0][2] != "poison"

    monkeypatch.setattr(facts.Sent, "apply", accept_unless_poison)
    async with open_scopes(tmp_path) as scopes, trio.open_nursery() as nursery:
        sick, well = await seat_in(scopes, "run-sick"), await seat_in(scopes, "run-well")

        async def wait_through_it_all():
            assert await well(runs.NOTIFY, m.Notify(30)) == m.Hint(True)

        nursery.start_soon(wait_through_it_all)
        await sick(runs.SEND, m.Send("kept", "seller", "work", {}))
        for _ in range(30):
            with pytest.raises(Refused) as refusal:
                await sick(runs.SEND, m.Send("lost", "seller", "poison", {}))
            assert refusal.value.code == "internal_error"
        await well(runs.SEND, m.Send("other", "seller", "work", {}))
        assert (await sick(runs.CLAIM, Nothing())).message_id == "kept"
        assert await sick(runs.CLAIM, Nothing()) is None


async def test_long_polls_that_time_out_are_not_kept(tmp_path):
    async with open_scopes(tmp_path) as scopes:
        call = await seat_in(scopes, "run-idle")
        for _ in range(20):
            async with open_background() as polling:
                polling.start_soon(call, runs.NOTIFY, m.Notify(30))
                for _ in range(2):
                    await call(runs.PARTICIPANTS, Nothing())
        (shard,) = scopes._running.values()
        assert len(shard._waiting["seller"]) <= 2
