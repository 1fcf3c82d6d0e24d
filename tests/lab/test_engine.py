import asyncio
import gc
import hashlib
import hmac
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from actors import Timeline
from tests.lab.towns import events, layer_like, outcome_of, setup_of, stage, with_layer
from town import Agent
from town.evidence.verify import verify
from town.lab import Denied, Envelope, role, simulate
from town.lab.layers.identity import HmacAuth
from town.lab.layers.transport import MemoryTransport
from town.lab.recorder import MemorySink
from town.lab.runs import Request, run
from town.lab.simulation import play_into

PAIR = {
    "agents": [{"name": name, "role": "test", "config": {"balance_cents": 50}} for name in ("ann", "eve")]
}


def agent(**handlers):
    return role("test")(type("Tested", (Agent,), handlers | {"__module__": __name__}))


def other(ctx):
    return "eve" if ctx.name == "ann" else "ann"


async def greet(self, ctx):
    await ctx.send(other(ctx), "hello", {})


@given(st.lists(st.integers(0, 30)))
def test_timeline_is_a_stable_sort(tenths):
    timeline = Timeline()
    for place, tenth in enumerate(tenths):
        timeline.add(tenth * 0.1, place)
    due = sorted((place for place, tenth in enumerate(tenths) if tenth <= 20), key=tenths.__getitem__)
    assert [(place, timeline.now) for place in timeline.until(2)] == [
        (place, tenths[place] / 10) for place in due
    ]
    assert bool(timeline) == (len(due) < len(tenths))


def test_handler_that_raises_is_a_recorded_crash_and_the_run_leaves_a_bundle(tmp_path):
    async def start(self, ctx):
        self.started = True
        await greet(self, ctx)
        await ctx.after(1, "later")

    async def hello(self, ctx, message):
        raise ValueError("bad greeting")

    async def later(self, ctx, data):
        await ctx.note(same_instance=hasattr(self, "started"))

    setup = setup_of(PAIR, agent(on_start=start, handle_hello=hello, timer_later=later))
    bundle = run(Request("pair"), tmp_path, setup)
    note = next(stage.note for stage in bundle.result.stages if stage.name == "agents_ran")
    assert bundle.result.verdict == "failed"
    assert "eve crash with ValueError: bad greeting" in note
    assert "test_engine.py, line" in note
    assert [e.detail for e in bundle.events() if e.kind == "agent_noted"] == [{"same_instance": False}] * 2
    assert verify(bundle.path).ok


def test_crash_loop_ends_the_run():
    async def hello(self, ctx, message):
        await greet(self, ctx)
        raise SystemExit(1)

    outcome = outcome_of(PAIR, agent(on_start=greet, handle_hello=hello))
    assert "crashed more than 100 times" in stage(outcome, "run_completed").note


async def echo_twice(self, ctx, message):
    await greet(self, ctx)
    await greet(self, ctx)


async def flood(self, ctx, message):
    while True:
        try:  # noqa: SIM105 - what a careless agent would write
            await greet(self, ctx)
        except Exception:
            pass


async def tick(self, ctx, _):
    await ctx.after(0, "tick")


@pytest.mark.parametrize("hello", [echo_twice, flood, tick])
def test_endless_talk_stops_at_the_bound(hello):
    outcome = outcome_of(PAIR, agent(on_start=greet, handle_hello=hello, timer_tick=tick), max_steps=5000)
    assert "bound of 5,000 steps" in stage(outcome, "run_completed").note
    assert outcome.verdict == "failed"


def test_steady_talk_stops_at_max_time_and_the_report_says_so(tmp_path):
    async def hello(self, ctx, message):
        await greet(self, ctx)

    bundle = run(
        Request("pair"), tmp_path, setup_of(PAIR, agent(on_start=greet, handle_hello=hello), max_time=5)
    )
    assert "Stopped at max_time, 5 s" in (bundle.path / "report.md").read_text()
    assert bundle.result.verdict == "incomplete"


def test_timeout_leaves_an_incomplete_bundle(tmp_path):
    setup = setup_of(PAIR, agent(on_start=greet, handle_hello=tick, timer_tick=tick), max_steps=10**12)
    bundle = run(Request("pair", timeout_s=0.2), tmp_path, setup)
    assert [stage.status for stage in bundle.result.stages if stage.name == "run_completed"] == [
        "not_enough_evidence"
    ]


async def spin(self, ctx):
    while True:
        pass


async def block(self, ctx):
    time.sleep(600)


async def wait(self, ctx):
    await trio.sleep_forever()


async def dawdle(self, ctx):
    time.sleep(0.11)


@pytest.mark.parametrize("start", [spin, block, wait, dawdle])
def test_stuck_agent_is_named(start):
    assert (
        "the agent ann stop it"
        in stage(outcome_of(PAIR, agent(on_start=start), turn_timeout=0.1), "run_completed").note
    )


class SlowToCollect:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(1.2)


async def collect(self, ctx):
    if ctx.name == "ann":
        SlowToCollect()
        gc.collect()


def test_a_long_collection_is_not_held_against_the_turn_in_which_it_falls():
    assert not events(outcome_of(PAIR, agent(on_start=collect), turn_timeout=0.6), "run_stopped")


def test_a_turn_that_spins_is_stopped_however_often_it_collects():
    async def start(self, ctx):
        while True:
            gc.collect(0)
            sum(range(10_000))

    outcome = outcome_of(PAIR, agent(on_start=start), turn_timeout=0.1)
    assert "the agent ann stop it" in stage(outcome, "run_completed").note


async def test_a_slow_disk_is_not_held_against_the_turn_that_fills_a_batch():
    class SlowSink(MemorySink):
        def add_events(self, events):
            time.sleep(0 if self.events() else 1.2)
            return super().add_events(events)

    async def start(self, ctx):
        for number in range(600):
            await ctx.note(number=number)

    outcome, _ = await play_into(setup_of(PAIR, agent(on_start=start), turn_timeout=0.6), SlowSink(), {})
    assert (len(events(outcome, "agent_noted")), events(outcome, "run_stopped")) == (1200, [])


def test_a_report_says_when_turns_ended_on_a_refusal(tmp_path):
    async def start(self, ctx):
        await ctx.remember("by_index", {1: "a"})

    notes = run(Request("pair"), tmp_path, setup_of(PAIR, agent(on_start=start))).run.config["notes"]
    assert any(note.startswith("2 turns ended early") for note in notes)


def test_an_agent_that_awaits_something_of_asyncios_crashes_alone():
    async def start(self, ctx):
        await asyncio.sleep(0)

    outcome = outcome_of(PAIR, agent(on_start=start))
    crashes = events(outcome, "agent_crashed")
    assert [(crash.subject, "asyncio" in crash.detail["error"]) for crash in crashes] == [
        ("ann", True),
        ("eve", True),
    ]
    assert stage(outcome, "agents_ran").status == "failed"


def test_agents_do_not_share_context_variables():
    mine, seen = ContextVar("mine", default="unset"), []

    async def start(self, ctx):
        seen.append(mine.get())
        mine.set(ctx.name)

    outcome_of(PAIR, agent(on_start=start))
    assert seen == ["unset", "unset"]


def test_spinning_agent_is_named_outside_the_main_thread_too():
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(simulate, setup_of(PAIR, agent(on_start=spin), turn_timeout=0.1)).result()
    assert "no progress" in stage(outcome, "run_completed").note


def spins(self, *args):
    while True:
        pass


def raises(self, *args):
    raise KeyError("oops")


@pytest.mark.parametrize("defect", [spins, raises])
@pytest.mark.parametrize(
    ("layer", "method"),
    [
        ("payments", "hold"),
        ("payments", "total"),
        ("identity", "create"),
        ("auth", "verify"),
        ("privacy", "redact"),
        ("privacy", "configure"),
    ],
)
def test_failing_layer_ends_in_a_verdict_that_names_it(layer, method, defect):
    def replacement(self, *args):
        defect(self)

    outcome = with_layer("marketplace", layer, {"turn_timeout": 0.1}, **{method: replacement})
    assert f"the plugin {layer}=broken.v1 stop it" in stage(outcome, "run_completed").note
    assert outcome.verdict == "failed"
    assert "8125" not in str(outcome.profile)


def test_agents_reach_only_their_own_memory_money_and_tasks():
    async def start(self, ctx):
        if ctx.name == "ann":
            await ctx.remember("pin", 7)
            await ctx.escrow_hold("deal", "eve", 20)
            await ctx.announce("job", {}, "lowest")
            self.talks = await ctx.negotiation_start("ann", "self")
            await ctx.attest("eve", "work", "good")
            return
        assert await ctx.recall("pin") is None
        for attempt in (
            ctx.escrow_release("deal"),
            ctx.escrow_refund("deal"),
            ctx.escrow_hold("deal", "eve", 1),
            ctx.pay("ann", -5, "theft"),
            ctx.pay("ann", 51, "overdraft"),
            ctx.award("job"),
            ctx.bid("job", 1, bidder="ann"),
            ctx.negotiation_terms("ann/n1"),
            ctx.negotiation_abandon("ann/n1"),
            ctx.rate("eve", "good", "ann/r1"),
            ctx.send("nobody", "hello", {}),
            ctx.send("ann", "hello", {"big": "x" * (1 << 20)}),
            ctx.send("ann", "hello", {"thing": object()}),
            ctx.after(float("nan"), "never"),
        ):
            with pytest.raises(Denied):
                await attempt
        await ctx.note(balance=await ctx.balance(), escrow=await ctx.escrow_for_me("deal", "ann"))

    assert [e.detail for e in events(outcome_of(PAIR, agent(on_start=start)), "agent_noted")] == [
        {"balance": 50, "escrow": 20}
    ]


def test_no_one_shares_a_body_with_the_record():
    async def start(self, ctx):
        await ctx.send(other(ctx), "hello", body := {"items": [1]})
        body["items"].append("sender")

    async def hello(self, ctx, message):
        message.body["items"].append("recipient")

    outcome = outcome_of(PAIR, agent(on_start=start, handle_hello=hello))
    assert [e.detail["body"] for e in outcome.events if e.kind.startswith("message_")] == [{"items": [1]}] * 4


def test_finished_agent_gets_no_more_turns():
    async def start(self, ctx):
        await greet(self, ctx)
        await ctx.after(1, "missing")
        await ctx.finish()

    outcome = outcome_of(PAIR, agent(on_start=start))
    assert (len(events(outcome, "message_dropped")), events(outcome, "agent_crashed")) == (2, [])


@pytest.mark.parametrize("field", [field for field in Envelope.__struct_fields__ if field != "signature"])
def test_signature_covers_the_whole_envelope(field):
    def tamper(self, sender, to, envelope):
        forged = {"body": {"x": 1}, "sent_at": -1.0, "sender": to, "to": sender}
        setattr(envelope, field, forged.get(field, "forged"))
        MemoryTransport.send(self, sender, to, envelope)

    outcome = outcome_of(
        PAIR, agent(on_start=greet), layer_like("transport", send=tamper), layers={"transport": "broken.v1"}
    )
    assert (len(events(outcome, "signature_invalid")), events(outcome, "message_delivered")) == (2, [])


@given(st.binary(min_size=1, max_size=100), st.binary())
def test_signature_is_standard_hmac(key, payload):
    class World:
        class layers:  # noqa: N801 - stands for an attribute
            identity = type("Keys", (), {"key": staticmethod(lambda name: key)})

    assert HmacAuth(World).sign_as("ann", payload) == hmac.new(key, payload, hashlib.sha256).hexdigest()
