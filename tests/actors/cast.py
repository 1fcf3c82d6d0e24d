"""Actors that the tests share. They live here so that child processes can import them."""

import os
import subprocess
import sys
from pathlib import Path

import trio

from actors import Actor


class Puppet(Actor[str, str]):
    """Does what each message says, and writes its life into a shared log."""

    def __init__(self, log=None):
        self.log = [] if log is None else log

    async def on_start(self):
        self.log.append(f"start {self.ref.name}")

    async def receive(self, order):
        match order.split():
            case ["crash"]:
                raise ValueError("told to crash")
            case ["exit"]:
                self.ref.exit()
            case ["sleep", seconds]:
                await trio.sleep(float(seconds))
            case ["interrupt"]:
                raise KeyboardInterrupt
        self.log.append(f"did {order}")
        return order

    async def on_stop(self):
        self.log.append(f"stop {self.ref.name}")


class Worker(Actor[str, int]):
    """Runs in a child process, and answers with a process id."""

    def __init__(self, folder):
        self.folder = Path(folder)

    async def receive(self, order):
        match order:
            case "spin":
                (self.folder / "spinning").touch()
                return 7**10**9 % 10
            case "raise":
                return {}["no such key"]
            case "hoard":
                return len(bytearray(1 << 30))
            case "exit":
                self.ref.exit()
            case "fork":
                return subprocess.Popen(["/bin/sleep", "600"]).pid
            case "environment":
                return int("TOWN_HOME" in os.environ)
        return os.getpid()

    async def on_stop(self):
        (self.folder / "stopped").touch()


class Stillborn(Actor[str, str]):
    async def on_start(self):
        raise RuntimeError("no database")


async def _spin_in_a_child(folder):
    from actors import ProcessActor, open_supervisor

    async with open_supervisor() as supervisor:
        worker = await supervisor.spawn("worker", lambda: ProcessActor(Worker, [folder]), deadline_s=600)
        print(await worker.ask("pid"), flush=True)
        await worker.ask("spin", timeout_s=600)


def spin_in_a_child():
    trio.run(_spin_in_a_child, sys.argv[1])
