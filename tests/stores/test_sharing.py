"""Several nodes serving one scope, and what a scope costs to load."""

import time

import pytest
import trio

from protocol.refusals import Refused
from tests.stores.nodes import FIRST, NOW, TEXTS, Notebook, Scratchpad, open_node
from town.coordinator import log, turns
from town.coordinator.log import Reader, Replica, scope_of
from town.coordinator.snapshots import encode_snapshot, restore_snapshot

LARGE = "x" * 100_000


@pytest.fixture
def loads(monkeypatch):
    counted, load = [], Replica.load
    monkeypatch.setattr(Replica, "load", lambda *args: counted.append(args) or load(*args))
    return counted


async def test_three_busy_nodes_apply_each_call_once_and_seldom_reload(address, loads, monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE_S", 20)
    places = {}

    async def keep_adding(node, name):
        for number in range(40):
            places[text] = await node.add(text := f"{name}{number}")

    async with open_node(address) as one, open_node(address) as two, open_node(address) as three:
        await one.add(LARGE)
        async with trio.open_nursery() as nursery:
            for node, name in zip((one, two, three), "abc", strict=True):
                nursery.start_soon(keep_adding, node, name)
        for node in (one, two, three):
            assert await node.ask(TEXTS) == [LARGE, *sorted(places, key=places.get)]
        assert [len(facts) async for _, facts in Reader(one.store, Notebook, "a")] == [1] * 121
    assert sorted(places.values()) == list(range(2, 122))
    assert len(loads) <= 12


async def test_a_read_sees_what_another_node_confirmed_and_writes_nothing(address):
    async with open_node(address) as one, open_node(address) as two:
        await one.add(LARGE)
        for number in range(10):
            await one.add(str(number))
            heads = await one.store.heads()
            assert (await two.ask(TEXTS))[-1] == str(number)
            assert await one.store.heads() == heads


async def test_a_call_waiting_at_one_node_is_woken_by_another(address):
    async def add_later():
        await trio.sleep(0.1)
        await two.add("hello")

    async with open_node(address) as one, open_node(address) as two, trio.open_nursery() as nursery:
        nursery.start_soon(add_later)
        assert await one.ask(FIRST) == "hello"


async def test_the_turn_of_a_node_that_died_is_passed_over(address, monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE_S", 0.05)
    async with open_node(address) as node:
        await node.add("before")
        late = await Replica.load(node.store, Notebook, "a")
        await late.take_turn()
        await node.ask(TEXTS)
        assert await node.add("after") == 2
        late.machine.record(Notebook.fact_type("decided on a state that has passed"))
        assert not await late.write()


async def test_a_node_with_a_wrong_clock_keeps_the_stores_time(server, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 3600)
    async with open_node(server.url()) as node:
        assert await node.ask(NOW) == pytest.approx(true_time(), abs=30)


async def test_a_log_without_history_stays_short_and_a_lagging_node_recovers(address, monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_AFTER_BYTES", 10)
    texts = [str(number) for number in range(40)]
    async with open_node(address) as one, open_node(address) as two:
        await two.add("first", machine=Scratchpad)
        monkeypatch.setattr(two.store, "_announce", lambda *_: None)
        for text in texts:
            await one.add(text, machine=Scratchpad)
            await one.add(text, name="with history")
        assert len(await one.store.read_kept("notebook/a", 0)) < 30
        assert len(await one.store.read("notebook/with history", 0)) == 40
        assert await two.ask(TEXTS, Scratchpad) == ["first", *texts]


async def test_a_scope_deleted_under_a_node_starts_afresh(address):
    async with open_node(address) as node:
        await node.add(LARGE * 3)
        await node.store.delete("notebook/a")
        assert await node.add("new") == 1


async def test_a_node_that_stops_leaves_a_snapshot(address):
    async with open_node(address) as node:
        await node.add(LARGE * 3)
    async with open_node(address) as node:
        assert (await node.store.load_snapshot("notebook/a"))[0] == 1
        assert await node.add("more") == 2


async def test_a_node_stops_quietly_while_others_write(new_address, caplog):
    async def announce_for_ever():
        while True:
            node.store._announce("notebook/a", 99)
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        async with open_node(new_address("sqlite")) as node:
            await node.add("one")
            nursery.start_soon(announce_for_ever)
            await node.add("two")
        nursery.cancel_scope.cancel()
    assert caplog.text == ""


async def test_a_large_snapshot_lets_other_tasks_run_and_restores_the_state():
    machine, restored, passes = Notebook("a"), Notebook("a"), 0
    machine.now = 12.5
    for number in range(20_000):
        machine.record(Notebook.fact_type(f"\x1e{number}"))

    async def count_passes():
        nonlocal passes
        while True:
            passes += 1
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(count_passes)
        await restore_snapshot(restored, await encode_snapshot(machine))
        nursery.cancel_scope.cancel()
    assert (restored.now, restored.state) == (12.5, machine.state)
    assert passes >= 25


async def test_any_name_is_a_scope_of_its_own(address):
    names = ["a\0b", "a\0c", "line\nbreak", "\U0001f600" * 256, "".join(map(str, range(5000)))]
    async with open_node(address) as node:
        assert [await node.add("one", name=name) for name in names] == [1] * len(names)
        assert len(await node.store.heads()) == len(names)


async def test_an_entry_from_a_newer_town_stops_only_its_scope(address):
    async with open_node(address) as node:
        await node.store.append(scope_of(Notebook, "a"), 1, b'[1.0,[["invented later"]]]')
        with pytest.raises(Refused, match="entry 1 of notebook/a cannot be read"):
            await node.add("one")
        assert await node.add("one", name="b") == 1
        assert await node.store.heads() == {"notebook/a": 1, "notebook/b": 1}
