"""Producers and workers that keep going through any fault, and write down what they are told."""

from contextlib import asynccontextmanager
from itertools import count

import trio

from actors import open_background
from protocol import mailbox as m
from protocol.operations import runs
from protocol.refusals import Refused
from tests.stores.history import History, violations
from town.agents.clients import open_link_client

_OVERSLEEP_EVERY = 25


def profile(lease_s):
    roles = {"producer": "buyer", "worker": "seller"}
    return {"name": "faults", "roles": roles, "lease_seconds": lease_s, "attempts_max": 1_000_000}


class Workload:
    def __init__(self, run, lease_s):
        self.history = History(lease_s)
        self.confirmed_at = {}
        """When each lane last had a send confirmed."""
        self.producing = True
        self._run = run
        self._ids = count()
        self._producers = 0

    def is_drained(self):
        return not self._producers and self.history.sent <= self.history.accepted.keys()

    @asynccontextmanager
    async def running(self, dials):
        """One producer and one worker for each way to reach the town."""
        async with open_background() as nursery:
            for lane, dial in enumerate(dials):
                await nursery.start(self._produce, lane, dial)
                await nursery.start(self._work, dial)
            yield

    async def check(self, dial):
        """Send every confirmed message again: the town must know each as a replay."""
        async with self._seated("producer", dial) as client:
            outcomes = await client.call_many(runs.SEND, [_order(name) for name in self.history.sent])
        return violations(self.history, {outcome.message_id for outcome in outcomes if outcome.replay})

    @asynccontextmanager
    async def _seated(self, name, dial):
        async with open_link_client(dial) as client:
            await client.join(m.Join(name, self._run.join_tokens[name]))
            yield client

    async def _produce(self, lane, dial, task_status):
        self._producers += 1
        async with self._seated("producer", dial) as client:
            task_status.started()
            while self.producing:
                orders = [_order(f"m-{next(self._ids)}") for _ in range(4)]
                for outcome in await client.call_many(runs.SEND, orders):
                    if isinstance(outcome, m.Accepted):
                        self.history.sent.add(outcome.message_id)
                        self.confirmed_at[lane] = trio.current_time()
                await trio.sleep(0.02)
        self._producers -= 1

    async def _work(self, dial, task_status):
        async with self._seated("worker", dial) as client, trio.open_nursery() as nursery:
            task_status.started()
            while True:
                for claim in await client.receive(64):
                    self.history.claims[claim.message_id][claim.fence] = claim
                    nursery.start_soon(self._settle, client, claim)

    async def _settle(self, client, claim):
        history = self.history
        oversleeps = int(claim.message_id.removeprefix("m-")) % _OVERSLEEP_EVERY == 0
        if oversleeps and claim.attempt == 1:
            while not history.is_superseded(claim):
                await trio.sleep(0.02)
        elif oversleeps:
            await trio.sleep(0.1)  # The sleeper's ack comes while this lease is live.
        if history.is_superseded(claim) and claim.fence not in history.accepted.get(claim.message_id, ()):
            history.known_stale.add(claim.fence)
        try:
            await client.call(runs.ACK, m.Ack(claim.message_id, claim.fence, "processed"))
        except Refused as refusal:
            if refusal.code != "stale_fence":
                raise
            history.refused_acks += 1
        else:
            history.accepted[claim.message_id].add(claim.fence)


def _order(message_id):
    return m.Send(message_id, "worker", "order", {"sku": "widget"})
