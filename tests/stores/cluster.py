"""Three daemons on one store, under load, while nodes and the database are killed and paused."""

import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio

from actors import open_websocket_link
from protocol import mailbox as m
from protocol.operations import runs
from tests.stores.history import History
from tests.stores.nodes import until
from tests.stores.workload import Workload, profile
from town.agents.clients import Keys, connect

ADMIN_TOKEN = "the admin token of a test cluster"
LEASE_S = 0.6

_WITH_SKEWED_CLOCK = """
import sys, time
true_time, skew_s = time.time, float(sys.argv.pop(1))
time.time = lambda: true_time() + skew_s
from town.cli import main
main()
"""


class Daemon:
    def __init__(self, store, clock_skew_s=0):
        self._argv = [sys.executable, "-c", _WITH_SKEWED_CLOCK, str(clock_skew_s), "serve", "--port", "0"]
        self._argv += ["--store", store]
        self.url = self.process = None

    async def start(self):
        env = os.environ | {"TOWN_ADMIN_TOKEN": ADMIN_TOKEN}
        self.process = subprocess.Popen(self._argv, env=env, stdout=subprocess.PIPE, text=True)
        line = await trio.to_thread.run_sync(self.process.stdout.readline, abandon_on_cancel=True)
        assert line.startswith("listening on "), line
        self.url = line.split()[-1]

    def kill(self):
        self.url = None
        if self.process is not None:
            with self.process:
                self.process.kill()


@asynccontextmanager
async def open_cluster(store, clock_skews_s):
    daemons = [Daemon(store, skew_s) for skew_s in clock_skews_s]
    try:
        async with trio.open_nursery() as nursery:
            for daemon in daemons:
                nursery.start_soon(daemon.start)
        yield daemons
    finally:
        for daemon in daemons:
            daemon.kill()


@dataclass
class Outcome:
    history: History
    violations: list = field(default_factory=list)
    resumed_in_s: list = field(default_factory=list)
    """After each return of the store, how long until every node had confirmed a send."""


async def run_faults(server, rounds=1):
    async with open_cluster(server.url(), (0, 3600, -3600)) as daemons:
        async with connect(daemons[0].url, Keys(admin_token=ADMIN_TOKEN), "http") as admin:
            run = await admin.call(runs.CREATE_RUN, m.CreateRun(profile(LEASE_S)))

        def dial_to(home):
            """A client prefers its own node, and goes to another while that one is dead."""

            def dial():
                url = next(daemon.url for daemon in (home, *daemons) if daemon.url)
                return open_websocket_link(f"ws{url.removeprefix('http')}/runs/{run.run_id}/ws")

            return dial

        workload, dials = Workload(run, LEASE_S), list(map(dial_to, daemons))
        outcome = Outcome(workload.history)
        async with workload.running(dials):
            for number in range(rounds):
                await _one_round(server, daemons[number % 3], daemons[(number + 1) % 3], workload, outcome)
            workload.producing = False
            await until(workload.is_drained)
        outcome.violations = await workload.check(dials[0])
        return outcome


async def _one_round(server, to_kill, to_pause, workload, outcome):
    async def progress(lanes=3):
        since = trio.current_time()
        await until(lambda: sum(at > since for at in workload.confirmed_at.values()) >= lanes)
        return trio.current_time() - since

    await progress()
    to_pause.process.send_signal(signal.SIGSTOP)
    await trio.sleep(2 * LEASE_S)
    await progress(lanes=1)
    to_pause.process.send_signal(signal.SIGCONT)
    await progress()

    server.crash()
    await trio.sleep(LEASE_S)
    await trio.to_thread.run_sync(server.start)
    outcome.resumed_in_s.append(await progress())

    to_kill.kill()
    await progress()
    await to_kill.start()
    await progress()
