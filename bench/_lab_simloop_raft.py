"""The example Raft under simloop's search: `python _lab_simloop_raft.py BUG NODES SEED TRIALS`.

It prints the number of the first trial that breaks an invariant, or 0. simloop draws schedules, latencies,
losses and duplicates. It leaves partitions and crashes to the test, which here draws them at random.
"""

import asyncio
import json
import runpy
import sys
from functools import partial
from pathlib import Path

import msgspec
import simloop

from protocol.records import Event
from town import Message
from town.lab import Trace, Violation

RAFT = runpy.run_path(str(Path(__file__).parents[1] / "examples/protocols/raft.py"))
LENGTH_S, PORT = 20, 9000


class Node(asyncio.DatagramProtocol):
    """One life of a node, and the context that Raft sees in it."""

    def __init__(self, name, names, config, disk, notes):
        self.name, self.names, self.config, self.disk, self.notes = name, names, config, disk, notes
        self.random, self.agent, self.inbox = simloop.sim.random, RAFT["Raft"](), asyncio.Queue()

    async def live(self):
        loop = asyncio.get_running_loop()
        self.transport, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=("0.0.0.0", PORT))
        await self.agent.on_start(self)
        while True:
            await (await self.inbox.get())()

    def datagram_received(self, data, addr):
        self.inbox.put_nowait(partial(self.agent.on_message, self, Message("", *json.loads(data))))

    async def send(self, to, kind, body):
        self.transport.sendto(json.dumps([self.name, kind, body]).encode(), (to, PORT))

    async def after(self, delay_s, timer, data=None):
        turn = partial(self.agent.on_timer, self, timer, data)
        asyncio.get_running_loop().call_later(delay_s, self.inbox.put_nowait, turn)

    async def register(self, capabilities):
        pass

    async def find(self, capability):
        return self.names

    async def remember(self, key, value):
        self.disk[key] = json.dumps(value)

    async def recall(self, key, default):
        return json.loads(self.disk[key]) if key in self.disk else default

    async def note(self, **facts):
        self.notes.append(Event("", "", 0.0, self.name, "agent_noted", self.name, facts))


async def trial(bug, count):
    net, random = asyncio.get_running_loop().net, simloop.sim.random
    names, notes = [f"node-{number}" for number in range(1, count + 1)], []
    config, disks = msgspec.to_builtins(RAFT["Raft"].Config(bug=bug)), {name: {} for name in names}
    net.set_defaults(
        latency=(0.05, random.choice((0.15, 0.5, 2))),
        drop=random.choice((0, 0.1, 0.3)),
        duplicate=random.choice((0, 0.1, 0.3)),
    )

    def boot(name):
        net.host(name).create_task(Node(name, names, config, disks[name], notes).live())

    async def nemesis():
        while True:
            await asyncio.sleep(random.uniform(0, 2))
            victims = random.sample(names, random.randint(1, count // 2))
            if random.random() < 0.5:
                net.partition(victims, [name for name in names if name not in victims])
                await asyncio.sleep(random.uniform(0, 5))
                net.heal()
            else:
                net.crash(victims[0])
                await asyncio.sleep(random.uniform(0, 3))
                net.restart(victims[0])
                boot(victims[0])

    for name in names:
        boot(name)
    striking = asyncio.create_task(nemesis())
    await asyncio.sleep(LENGTH_S)
    striking.cancel()
    for invariant in ("one_leader_a_term", "commits_last"):
        RAFT[invariant](Trace(None, notes))


if __name__ == "__main__":
    bug, (count, seed, trials) = sys.argv[1], map(int, sys.argv[2:])
    seeds = range(seed * trials, (seed + 1) * trials)
    report = simloop.explore(partial(trial, bug, count), seeds)
    if report is not None and not isinstance(report.exception, Violation):
        raise report.exception
    print(0 if report is None else seeds.index(report.seed) + 1)
