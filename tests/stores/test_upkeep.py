"""Old stores, and `town store`."""

import json
import shutil
import stat
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner

from protocol import mailbox as m
from protocol.operations import Nothing, runs
from tests.stores import golden
from tests.stores.nodes import TEXTS, Scratchpad, open_node
from tests.stores.servers import PASSWORD
from town.base.errors import CheckFailed, InputError
from town.cli.commands.store import command
from town.coordinator import log
from town.coordinator.runs.evidence import Evidence
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores import StoreError, open_store
from town.coordinator.stores.base import FORMAT_VERSION
from town.coordinator.upkeep import copy_store
from town.service.runs import Runs


async def town_store(*args):
    def invoke():
        return CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)

    done = await trio.to_thread.run_sync(invoke)
    assert done.exit_code == 0, done.output
    assert PASSWORD not in done.output
    return done.output


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old_store(request, tmp_path):
    return str(shutil.copy(golden.FOLDER / f"format-{request.param}.db", tmp_path))


async def assert_serves_the_golden_run(address):
    async with open_node(address) as node:
        assert await node.store.load_snapshot(f"run/{golden.RUN_ID}")
        kinds = [event.kind async for events, _ in Evidence(node.store, golden.RUN_ID) for event in events]
        assert kinds.count("message_accepted") == 4
        assert (await golden.call(node, "buyer", runs.SEND, golden.order(1))).replay
        claims = [await golden.call(node, "seller", runs.CLAIM, Nothing()) for _ in range(3)]
        assert [(claim.body["number"], claim.attempt) for claim in claims] == [(2, 2), (3, 1), (4, 1)]


@pytest.fixture(autouse=True)
def a_stopped_clock_after_the_golden_lease(request, monkeypatch):
    if "old_store" in request.fixturenames:
        monkeypatch.setattr("town.coordinator.stores.Store.now", lambda _: 4e9)


async def test_a_store_of_each_format_opens_and_serves(old_store):
    await assert_serves_the_golden_run(old_store)


async def test_a_store_survives_a_trip_through_every_kind(old_store, new_address):
    postgres, redis, backup, restored = map(new_address, ["postgres", "redis", "sqlite", "sqlite"])
    await town_store("migrate", old_store, postgres)
    assert "scopes: 1," in await town_store("migrate", postgres, redis)
    await town_store("backup", backup, "--store", redis)
    await town_store("restore", backup, "--store", restored)
    assert stat.S_IMODE(Path(backup).stat().st_mode) == 0o600
    for address in (postgres, redis, restored):
        await assert_serves_the_golden_run(address)


async def test_a_trimmed_log_is_copied_with_its_snapshot(address, new_address, monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_AFTER_BYTES", 10)
    source, texts = new_address("sqlite"), [str(number) for number in range(20)]
    async with open_node(source) as node:
        for text in texts:
            await node.add(text, machine=Scratchpad)
    assert json.loads(await town_store("migrate", source, address, "--json"))["entries"] < 20
    async with open_node(address) as node:
        assert await node.add("more", machine=Scratchpad) == 21


async def test_writes_during_a_copy_stay_out_of_a_backup_and_fail_a_migration(new_address, monkeypatch):
    async def write_first(scope, after):
        await node.add("late", name="a")
        await node.add("late", name="b")
        return await read_kept(scope, after)

    source, backup = new_address("sqlite"), new_address("sqlite")
    async with open_node(source) as node, open_store(source) as store:
        for name in "ab":
            await node.add("early", name=name)
        read_kept = store.read_kept
        monkeypatch.setattr(store, "read_kept", write_first)
        async with open_node(backup) as copy:
            await copy_store(store, copy.store, require_stillness=False)
            assert [await copy.ask(TEXTS, name=name) for name in "ab"] == [["early"], ["early"]]
        async with open_store(new_address("sqlite")) as target:
            with pytest.raises(CheckFailed, match="Stop its daemons"):
                await copy_store(store, target, require_stillness=True)


async def test_an_interrupted_copy_is_not_served_and_can_be_run_again(old_store, address, monkeypatch):
    async def fail(*_):
        raise StoreError("the disk is full")

    async with open_store(old_store) as source, open_store(address) as target:
        monkeypatch.setattr(target, "save_snapshot", fail)
        with pytest.raises(StoreError):
            await copy_store(source, target, require_stillness=False)
    with pytest.raises(InputError, match="did not finish"):
        await assert_serves_the_golden_run(address)
    await town_store("restore", old_store, "--store", address)
    await assert_serves_the_golden_run(address)


async def test_a_copy_overwrites_nothing_and_invents_no_source(old_store, tmp_path):
    with pytest.raises(InputError, match="already holds data"):
        await town_store("migrate", old_store, old_store)
    with pytest.raises(InputError, match="no Town store here"):
        await town_store("migrate", tmp_path / "typo.db", tmp_path / "new.db")
    assert not {"typo.db", "new.db"} & {path.name for path in tmp_path.iterdir()}
    await assert_serves_the_golden_run(old_store)


async def test_prune_deletes_only_old_runs_and_unfinished_ones_only_when_told(address):
    async def prune(*options):
        return json.loads(await town_store("prune", "--store", address, "--json", *options))["runs"]

    request = m.CreateRun({"name": "p", "roles": {"buyer": "buyer"}})
    async with open_node(address) as node:
        today = node.store.now()
        for run_id, age_days in {"old-done": 40, "old-open": 40, "new-done": 1}.items():
            node.store.now = lambda: today - age_days * 86_400  # noqa: B023
            await Runs(node).create(request, run_id)
            if run_id.endswith("done"):
                await node.call(RunMachine, run_id, runs.FINISH, Nothing())
            await node.call(RunMachine, run_id, runs.ADD_EVENT, m.NewEvent("runner", "seen", "later"))
        await node.add("not a run")
        assert await prune("--older-than", 30, "--unfinished", "--dry-run") == ["old-done", "old-open"]
        assert await prune("--older-than", 30) == ["old-done"]
        assert (await node.store.heads()).keys() == {"run/old-open", "run/new-done", "notebook/a"}
