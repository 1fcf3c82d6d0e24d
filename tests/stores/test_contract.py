"""What every store promises, on SQLite, PostgreSQL and Redis alike."""

import time

import pytest
import trio

from tests.stores.nodes import until
from town.coordinator.stores import Trimmed, is_last_page, open_store
from town.coordinator.stores.base import BYTES_A_READ, ENTRIES_A_READ


async def test_entries_outlive_the_process_byte_for_byte(address):
    entries = [b"first", bytes(range(256)), b"x" * (3 << 20)]
    scope = 'run/Zoë\'s "100%" {scope}; *'
    async with open_store(address) as store:
        for seq, entry in enumerate(entries, 1):
            assert await store.append(scope, seq, entry)
    async with open_store(address) as store:
        assert await store.read(scope, 0) == entries
        assert await store.read(scope, 2) == entries[2:]
        assert await store.read(scope, 3) == await store.read(scope.upper(), 0) == []
        assert await store.heads() == await store.heads([scope, "other"]) == {scope: 3}


async def test_an_append_must_follow_the_last_entry(address):
    async with open_store(address) as store:
        assert not await store.append("a", 2, b"leaves a gap")
        assert await store.append("a", 1, b"kept")
        assert not await store.append("a", 1, b"kept")
        assert not await store.append("a", 3, b"leaves a gap")
        assert await store.read("a", 0) == [b"kept"]


async def test_each_race_has_one_winner_whose_entry_is_kept(address):
    scopes, winners = [f"s{number}" for number in range(40)], []

    async def race(store, scope, seq, entry):
        if await store.append(scope, seq, entry):
            winners.append((scope, seq, entry))

    async with open_store(address) as one, open_store(address) as two:
        for seq in range(1, 6):
            async with trio.open_nursery() as nursery:
                for racer, store in enumerate([one, one, two, two]):
                    for scope in scopes[:: -1 if store is two else 1]:
                        nursery.start_soon(race, store, scope, seq, b"%d" % racer)
        kept = [(scope, *entry) for scope in scopes for entry in await one.read_kept(scope, 0)]
    assert len(kept) == 200
    assert sorted(winners) == sorted(kept)


async def test_nodes_that_start_together_share_one_new_store(address):
    async def start(number):
        async with open_store(address) as store:
            assert await store.append(f"s{number}", 1, b"here")

    async with trio.open_nursery() as nursery:
        for number in range(4):
            nursery.start_soon(start, number)
    async with open_store(address) as store:
        assert len(await store.heads()) == 4


async def test_a_long_log_is_read_in_pages(address):
    entries = [b"%d" % seq for seq in range(1, ENTRIES_A_READ + 6)]
    async with open_store(address) as store:
        await store.extend("a", list(enumerate(entries, 1)))
        assert await store.read("a", 0) == entries[:ENTRIES_A_READ]
        assert await store.read("a", ENTRIES_A_READ) == entries[ENTRIES_A_READ:]
        assert await store.append("a", len(entries) + 1, b"next")


async def test_a_page_of_large_entries_is_short(address):
    async with open_store(address) as store:
        await store.extend("a", [(1, b"small"), (2, bytes(BYTES_A_READ)), (3, b"last")])
        first, second = await store.read("a", 0), await store.read("a", 2)
    assert (len(first), is_last_page(first)) == (2, False)
    assert (second, is_last_page(second)) == ([b"last"], True)


async def test_the_latest_snapshot_is_kept(address):
    async with open_store(address) as store:
        assert await store.load_snapshot("a") is None
        await store.extend("a", [(seq, b"entry") for seq in range(1, 11)])
        for seq in (9, 10, 2):
            await store.save_snapshot("a", seq, b"at %d" % seq)
        assert await store.load_snapshot("a") == (10, b"at 10")


async def test_trimmed_entries_are_missed_and_their_numbers_stay_taken(address):
    async with open_store(address) as store:
        await store.extend("a", [(seq, b"%d" % seq) for seq in range(1, 5)])
        await store.trim("a", 3)
        assert await store.read("a", 2) == [b"3", b"4"]
        with pytest.raises(Trimmed):
            await store.read("a", 1)
        assert [await store.append("a", seq, b"late") for seq in (1, 2, 5)] == [False, False, True]


async def test_a_deleted_scope_is_gone_and_cannot_be_continued(address):
    async with open_store(address) as store:
        for scope in ("a", "b"):
            await store.append(scope, 1, b"entry")
            await store.save_snapshot(scope, 1, b"snapshot")
        await store.delete("a")
        await store.save_snapshot("a", 1, b"from a node that remembers it")
        assert (await store.read("a", 0), await store.load_snapshot("a")) == ([], None)
        assert not await store.append("a", 2, b"from a node that remembers it")
        assert await store.heads() == {"b": 1}


async def test_a_watcher_hears_another_nodes_appends(address):
    heard, unrelated = [], []
    async with open_store(address) as one, open_store(address) as two:
        with one.watching("a b", heard.append), one.watching("c", unrelated.append):
            for seq in (1, 2, 3):
                await two.append("a b", seq, b"entry")
                await until(lambda: seq in heard)  # noqa: B023
    assert unrelated == []


async def test_its_clock_tells_the_time(address):
    async with open_store(address) as store:
        assert store.now() == pytest.approx(time.time(), abs=30)
