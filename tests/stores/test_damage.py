"""A store whose bytes have changed, and one that an older Town or SQLite wrote."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from protocol.refusals import Refused
from tests.stores import golden
from tests.stores.nodes import TEXTS, Notebook, Scratchpad, open_node
from tests.stores.test_refusals import refusal_of
from tests.stores.test_upkeep import town_store
from town.base.errors import CheckFailed
from town.coordinator import log
from town.coordinator.stores import Damaged, open_store
from town.coordinator.stores.base import FORMAT_VERSION
from town.coordinator.stores.checksums import checked, with_checksum
from town.coordinator.stores.sqlite import SqliteDriver


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def change_a_digit(path, table, column):
    changed = f"CAST(replace(CAST({column} AS TEXT), '139907', '939907') AS BLOB)"
    sql(path, f"UPDATE {table} SET {column} = {changed}")


def test_any_changed_bit_or_place_fails_the_checksum():
    stored = with_checksum("pool/p", 7, b'[1.5,[["completed",139907]]]')
    assert checked("pool/p", 7, stored) == b'[1.5,[["completed",139907]]]'
    flips = [(int.from_bytes(stored) ^ 1 << bit).to_bytes(len(stored)) for bit in range(8 * len(stored))]
    wrong = [("pool/p", 7, each) for each in (*flips, stored[:-1], b"")]
    for place in [*wrong, ("pool/q", 7, stored), ("pool/p", 8, stored)]:
        with pytest.raises(Damaged):
            checked(*place)


async def test_a_changed_digit_stops_its_scope_and_a_backup_saves_the_rest(new_address):
    path, backup = new_address("sqlite"), new_address("sqlite")
    async with open_node(path) as node:
        await node.add("139907 cents")
        await node.add("whole", name="b")
    change_a_digit(path, "log", "entry")
    async with open_node(path) as node:
        with pytest.raises(Refused, match="entry 1 of notebook/a is damaged"):
            await node.ask(TEXTS)
        assert await node.ask(TEXTS, name="b") == ["whole"]
    with pytest.raises(CheckFailed, match="all but 1 damaged scope"):
        await town_store("backup", backup, "--store", path)
    async with open_store(backup) as store:
        assert await store.heads() == {"notebook/b": 1}


async def test_a_missing_entry_is_damage(new_address):
    async with open_node(path := new_address("sqlite")) as node:
        for text in "abc":
            await node.add(text)
    sql(path, "DELETE FROM log WHERE seq = 2")
    async with open_node(path) as node:
        with pytest.raises(Refused, match="notebook/a is damaged"):
            await node.ask(TEXTS)


async def test_a_damaged_snapshot_gives_way_to_a_log_that_is_whole(new_address, monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_AFTER_BYTES", 10)
    texts = ["139907", *map(str, range(20))]
    async with open_node(path := new_address("sqlite")) as node:
        for text in texts:
            await node.add(text)
            await node.add(text, machine=Scratchpad, name="trimmed")
    change_a_digit(path, "snapshots", "snapshot")
    async with open_node(path) as node:
        assert await node.ask(TEXTS, Notebook) == texts
        with pytest.raises(Refused, match="the snapshot of notebook/trimmed cannot be read"):
            await node.ask(TEXTS, Scratchpad, "trimmed")


async def test_serving_raises_an_old_stores_format_and_a_backup_does_not(tmp_path):
    path = shutil.copy(golden.FOLDER / "format-1.db", tmp_path)
    await town_store("backup", tmp_path / "backup.db", "--store", path)
    assert sql(path, "PRAGMA user_version") == [(1,)]
    async with open_store(path):
        assert sql(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]


async def test_too_old_an_sqlite_is_named(new_address, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    assert "Town needs 3.25" in await refusal_of(new_address("sqlite"))


async def test_nobody_can_write_during_a_checkpoint(new_address, monkeypatch):
    """Before SQLite 3.51.3, a write that races a checkpoint can lose commits."""

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            could_write.append(False)
            with closing(sqlite3.connect(path, timeout=0)) as rival, suppress(sqlite3.OperationalError):
                rival.execute("BEGIN IMMEDIATE")
                could_write[-1] = True

    def traced(driver):
        connection = connect(driver)
        automatic.extend(*connection.execute("PRAGMA wal_autocheckpoint"))
        connection.set_trace_callback(try_to_write)
        return connection

    path, connect, could_write, automatic = new_address("sqlite"), SqliteDriver._connect, [], []
    monkeypatch.setattr(SqliteDriver, "_connect", traced)
    async with open_store(path) as store:
        for seq in range(1, 21):
            assert await store.append("a", seq, bytes(1 << 20))
        assert Path(f"{path}-wal").stat().st_size < 8 << 20
    assert set(could_write) == {False}
    assert set(automatic) == {0}
