"""The daemon is killed with SIGKILL a hundred times, while clients send, claim and acknowledge."""

import random
from collections import defaultdict
from contextlib import ExitStack

import pytest
import trio

from actors import open_websocket_link
from protocol import mailbox as m
from protocol.operations import runs
from protocol.refusals import Refused
from tests.daemon.rig import Run, daemon_in
from town.agents.clients import open_link_client

KILLS = 100


class Load:
    """What the clients were told. A few claims are dropped on purpose, and their fences tried later."""

    def __init__(self):
        self.chance = random.Random(7)
        self.sent, self.delivered, self.settled = set(), set(), {}
        self.abandoned, self.late_answers = {}, []
        self.stopping = False
        self.progress = trio.lowlevel.ParkingLot()

    async def produce(self, client):
        while not self.stopping:
            sends = [m.Send(f"m-{len(self.sent) + n}", "seller", "order", {}) for n in range(8)]
            self.sent |= {outcome.message_id for outcome in await client.call_many(runs.SEND, sends)}
            self.progress.unpark_all()
            await trio.sleep(0.002)

    async def consume(self, client):
        while True:
            claims = await client.receive(4096)
            self.delivered |= {claim.message_id for claim in claims}
            self.abandoned |= {
                it.message_id: it.fence for it in claims if it.attempt == 1 and self.chance.random() < 0.02
            }
            kept = [it for it in claims if self.abandoned.get(it.message_id) != it.fence]
            again = [it.message_id for it in kept if it.message_id in self.abandoned]
            late = [m.Ack(key, self.abandoned[key], "processed") for key in again]
            self.late_answers += await client.call_many(runs.ACK, late)
            acks = [m.Ack(it.message_id, it.fence, "processed") for it in kept]
            for ack, outcome in zip(acks, await client.call_many(runs.ACK, acks), strict=True):
                if not isinstance(outcome, Refused):
                    assert self.settled.setdefault(ack.message_id, ack.fence) == ack.fence
            self.progress.unpark_all()

    async def until_more_are(self, messages):
        before = len(messages)
        while len(messages) == before:
            await self.progress.park()

    async def drain(self):
        self.stopping = True
        while not self.sent <= self.settled.keys():
            await self.progress.park()


def fences_honoured(events):
    """Each message's recorded acks, once it is known that every one came under the only live lease."""
    live, acks = {}, defaultdict(list)
    for event in events:
        match event["kind"]:
            case "message_claimed":
                assert live.setdefault(event["subject"], event["detail"]) is event["detail"], "two leases"
            case "claim_expired":
                del live[event["subject"]]
            case "ack_recorded":
                lease = live.pop(event["subject"])
                assert lease["fence"] == event["detail"]["fence"]
                assert event["at"] < lease["lease_expires_at"]
                acks[event["subject"]].append(lease["fence"])
    return acks


@pytest.mark.timeout(500)
async def test_nothing_acknowledged_is_lost_and_no_stale_fence_is_accepted(tmp_path):
    def dial():
        return open_websocket_link(f"{run.url.replace('http', 'ws')}/runs/{run.run_id}/ws")

    load = Load()
    with ExitStack() as daemons:
        daemon = daemons.enter_context(daemon_in(tmp_path))
        run = Run.create(daemon.url, lease_seconds=2, attempts_max=1000)
        async with (
            open_link_client(dial) as buyer,
            open_link_client(dial) as seller,
            trio.open_nursery() as tasks,
        ):
            await buyer.join(m.Join("buyer", run.tokens["buyer"]))
            await seller.join(m.Join("seller", run.tokens["seller"]))
            tasks.start_soon(load.produce, buyer)
            tasks.start_soon(load.consume, seller)
            for kill in range(KILLS):
                await load.until_more_are(load.sent)
                if kill % 5 == 0:
                    # Or, on a slow machine, no daemon lives long enough to answer the backlog's acks.
                    await load.until_more_are(load.settled)
                await trio.sleep(load.chance.uniform(0, 0.02))
                daemon.kill()
                daemons.close()
                # Blocking here keeps the clients from backing off while the daemon starts.
                daemon = daemons.enter_context(daemon_in(tmp_path))
                run.url = daemon.url
            with trio.fail_after(60):
                await load.drain()
            tasks.cancel_scope.cancel()
        acks = fences_honoured(run.events())

    assert len(load.sent) > KILLS
    assert load.sent <= load.delivered
    assert {answer.code for answer in load.late_answers} == {"stale_fence"}
    assert all(acks[message_id] == [fence] for message_id, fence in load.settled.items())
