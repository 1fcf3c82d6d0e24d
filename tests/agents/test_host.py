"""What an agent's author is promised: apply-once, memory, timers and leases that look after themselves."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors import open_background
from protocol import mailbox as m
from protocol.operations import runs
from town import Agent
from town.agents.clients import open_link_client
from town.agents.host import host_agent
from town.agents.ticket import Ticket
from town.base.errors import InputError
from town.coordinator.runs.evidence import Evidence
from town.track.daemon import open_run_daemon
from town.track.gate import DaemonPlan
from town.track.loading import find_profile

RUN_ID = "run-000000000001"


class Desk:
    """The test plays the buyer, and the agent under test the seller."""

    def __init__(self, daemon, buyer, ticket):
        self.daemon, self.buyer, self.ticket = daemon, buyer, ticket

    async def host(self, agent):
        async with open_link_client(self.daemon.dial) as client:
            await host_agent(agent, client, self.ticket)

    @asynccontextmanager
    async def hosting(self, agent):
        async with open_background() as nursery:
            nursery.start_soon(self.host, agent)
            yield

    async def send(self, message_id, kind="add", **body):
        await self.buyer.call(runs.SEND, m.Send(message_id, "seller", kind, body))

    async def answer(self):
        (claim,) = await self.buyer.receive()
        await self.buyer.call(runs.ACK, m.Ack(claim.message_id, claim.fence, "processed"))
        return claim.body

    async def events(self, kind, wanted=1):
        evidence, found = Evidence(self.daemon.scopes.store, RUN_ID), []
        while True:
            found += [event async for events, _ in evidence for event in events if event.kind == kind]
            if len(found) >= wanted:
                return found
            await trio.sleep(0.01)


@asynccontextmanager
async def open_desk(folder, **changes):
    profile = find_profile("quote-clean").profile
    async with open_run_daemon(DaemonPlan(RUN_ID, profile, folder / "run.db", {}, network=False)) as daemon:
        tokens = (await daemon.create_run(m.CreateRun(profile.record() | changes))).join_tokens
        async with open_link_client(daemon.dial) as buyer:
            await buyer.join(m.Join("buyer", tokens["buyer"]))
            yield Desk(daemon, buyer, Ticket("", RUN_ID, "seller", folder, tokens["seller"]))


class Adder(Agent):
    async def handle_add(self, ctx, message):
        total = await ctx.recall("total", 0) + message.body["amount"]
        await ctx.remember("total", total)
        await ctx.reply(message, "sum", {"total": await ctx.recall("total")})
        await trio.sleep(message.body.get("takes_s", 0))
        assert not message.body.get("poison")


async def test_a_repeated_message_is_applied_once_and_memory_outlives_the_host(tmp_path):
    async with open_desk(tmp_path, fault="duplicate_delivery") as desk:
        async with desk.hosting(Adder):
            await desk.send("a", amount=5)
            assert await desk.answer() == {"request_id": "a", "total": 5}
            acks = [it.detail["note"] for it in await desk.events("ack_recorded", 3) if it.subject == "a"]
            assert acks == [{"applied": True}, {"duplicate": True}]
        async with desk.hosting(Adder):
            await desk.send("b", amount=2)
            assert (await desk.answer())["total"] == 7


async def test_a_turn_that_raises_has_no_effect_and_its_message_is_parked(tmp_path):
    async with open_desk(tmp_path, attempts_max=2) as desk, desk.hosting(Adder):
        await desk.send("poison", amount=100, poison=True)
        await desk.send("good", amount=1)
        assert await desk.answer() == {"request_id": "good", "total": 1}
        assert [event.subject for event in await desk.events("message_parked")] == ["poison"]
        assert "AssertionError" in (await desk.events("ack_recorded"))[0].detail["note"]["reason"]


async def test_a_slow_handler_keeps_its_lease(tmp_path):
    async with open_desk(tmp_path, lease_seconds=1.5) as desk, desk.hosting(Adder):
        await desk.send("slow", amount=1, takes_s=1.7)
        assert (await desk.events("ack_recorded"))[0].detail["attempt"] == 1
        assert await desk.events("lease_renewed")


async def test_a_kind_with_no_handler_is_rejected(tmp_path):
    async with open_desk(tmp_path) as desk, desk.hosting(Adder):
        await desk.send("a", kind="subtract")
        assert (await desk.events("ack_recorded"))[0].detail["status"] == "rejected"


async def test_the_first_turn_is_not_repeated_and_a_timer_fires_after_a_restart(tmp_path):
    starts = []

    class Reminder(Agent):
        async def on_start(self, ctx):
            starts.append(await ctx.find("quote.read"))
            await ctx.after(0.5, "ring", {"n": 1})
            await ctx.send("buyer", "started", {})

        async def timer_ring(self, ctx, data):
            await ctx.send("buyer", "rang", data)
            await ctx.finish()

    async with open_desk(tmp_path) as desk:
        async with desk.hosting(Reminder):
            await desk.answer()
        await desk.host(Reminder)
        assert await desk.answer() == {"n": 1}
    assert starts == [["seller"]]


async def test_a_message_that_waits_behind_a_long_timer_keeps_its_lease(tmp_path):
    class Slow(Adder):
        async def on_start(self, ctx):
            await ctx.after(0, "work")

        async def timer_work(self, ctx, data):
            await desk.events("lease_renewed")

    async with open_desk(tmp_path, lease_seconds=3) as desk, desk.hosting(Slow):
        await desk.send("a", amount=1)
        with trio.fail_after(30):
            assert await desk.answer() == {"total": 1, "request_id": "a"}


async def test_a_timer_that_is_always_due_does_not_starve_the_inbox(tmp_path):
    class Busy(Adder):
        async def on_start(self, ctx):
            await ctx.after(0, "again")

        async def timer_again(self, ctx, data):
            await ctx.after(0, "again")

    async with open_desk(tmp_path) as desk, desk.hosting(Busy):
        await desk.send("a", amount=1)
        with trio.fail_after(30):
            assert await desk.answer() == {"total": 1, "request_id": "a"}


async def test_what_the_town_would_refuse_is_raised_in_the_handler(tmp_path):
    mistakes = {
        'Did you mean "buyer"': ("byer", {}),
        "Out of range": ("buyer", {"n": float("nan")}),
        "over the limit": ("buyer", {"n": "x" * 2**20}),
    }

    class Careless(Agent):
        async def on_start(self, ctx):
            for words, (to, body) in mistakes.items():
                with pytest.raises(ValueError, match=words):
                    await ctx.send(to, "note", body)
            await ctx.send("buyer", "done", {"caught": len(mistakes)})
            await ctx.finish()

    async with open_desk(tmp_path) as desk:
        await desk.host(Careless)
        assert await desk.answer() == {"caught": 3}


def test_an_agent_started_with_no_ticket_is_told_how_to_get_one():
    with pytest.raises(InputError, match="town test-agent"):
        Ticket.from_environment({})


async def test_a_malformed_batch_at_the_gate_does_not_refuse_its_neighbour(tmp_path):
    profile = find_profile("quote-crash-restart").profile
    good, bad = (m.SendMany([m.Send(name, "seller", "add", {})]) for name in ("q-1", ""))
    async with open_run_daemon(DaemonPlan(RUN_ID, profile, tmp_path / "run.db", {}, network=False)) as daemon:
        tokens = (await daemon.create_run(m.CreateRun(profile.record()))).join_tokens
        async with open_link_client(daemon.dial) as buyer:
            await buyer.join(m.Join("buyer", tokens["buyer"]))
            accepted, refused = await buyer.call_many(runs.SEND_MANY, [good, bad])
    assert (accepted, refused.code) == (m.Refusals({}), "invalid_request")
