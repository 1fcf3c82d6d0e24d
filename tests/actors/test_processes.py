import os
import signal
import subprocess
import sys
import traceback
from contextlib import asynccontextmanager

import pytest
import trio

from actors import ActorCrashed, DeadlineExceeded, ProcessActor, Restart, open_supervisor
from tests.actors.cast import Stillborn, Worker
from tests.support import ROOT, is_running, wait_for


@asynccontextmanager
async def open_worker(folder, memory_bytes_max=None, **options):
    async with open_supervisor(observer=lambda notice: None) as supervisor:
        yield await supervisor.spawn(
            "worker",
            lambda: ProcessActor(Worker, [str(folder)], memory_bytes_max=memory_bytes_max),
            shutdown_s=60,
            **options,
        )


async def test_a_stop_runs_on_stop_in_the_child_and_leaves_none_of_its_processes(tmp_path):
    async with open_worker(tmp_path) as worker:
        pids = [await worker.ask("pid"), await worker.ask("fork")]
        assert os.getpid() not in pids
        assert await worker.ask("environment") == 0
    assert (tmp_path / "stopped").exists()
    wait_for(lambda: not any(map(is_running, pids)))


async def test_the_deadline_interrupts_computation(tmp_path, mock_clock):
    async def run_out_of_time():
        while not (tmp_path / "spinning").exists():
            await trio.lowlevel.checkpoint()
        mock_clock.jump(31)

    async with open_worker(tmp_path) as worker, trio.open_nursery() as nursery:
        first = await worker.ask("pid")
        nursery.start_soon(run_out_of_time)
        with pytest.raises(DeadlineExceeded, match="took over 30 s"):
            await worker.ask("spin")
        assert await worker.ask("pid") != first
        assert not is_running(first)
        assert not (tmp_path / "stopped").exists()


async def test_a_process_killed_from_outside_is_replaced(tmp_path):
    async with open_worker(tmp_path) as worker:
        first = await worker.ask("pid")
        os.kill(first, signal.SIGKILL)
        with pytest.raises(ActorCrashed, match="status -9"):
            await worker.ask("pid")
        assert await worker.ask("pid") != first


async def test_a_crash_brings_the_childs_traceback(tmp_path):
    async with open_worker(tmp_path, restart=Restart.TEMPORARY) as worker:
        with pytest.raises(ActorCrashed, match="KeyError") as caught:
            await worker.ask("raise")
    assert 'return {}["no such key"]' in "".join(traceback.format_exception(caught.value))
    assert (tmp_path / "stopped").exists()


async def test_a_failed_start_brings_its_cause():
    async with open_supervisor() as supervisor:
        with pytest.raises(ActorCrashed, match="RuntimeError: no database"):
            await supervisor.spawn("stillborn", lambda: ProcessActor(Stillborn))


async def test_a_normal_exit_is_no_crash_and_loses_no_answer(tmp_path):
    async with open_worker(tmp_path, restart=Restart.TRANSIENT) as worker:
        assert await worker.ask("exit") > 0
        await worker.wait_closed()
        assert worker.restarts == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_memory_is_capped(tmp_path):
    async with open_worker(tmp_path, memory_bytes_max=256 << 20, restart=Restart.TEMPORARY) as worker:
        with pytest.raises(ActorCrashed, match="MemoryError"):
            await worker.ask("hoard")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it dies when the computation ends")
def test_a_busy_child_dies_with_its_parent(tmp_path):
    code = "from tests.actors.cast import spin_in_a_child; spin_in_a_child()"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        try:
            child = int(parent.stdout.readline())
            wait_for((tmp_path / "spinning").exists)
        finally:
            parent.kill()
    wait_for(lambda: not is_running(child))
