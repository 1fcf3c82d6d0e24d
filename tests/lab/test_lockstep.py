import json
import shlex
import sys
import threading
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.lab.towns import BUNDLED, setup_of
from tests.support import ROOT, is_running, program
from town.agents.connectors import Connector
from town.base.errors import InputError
from town.lab import load, simulate
from town.lab.runs import Request, run
from town.lab.wire import OPERATIONS

EVERYTHING = """
from town import Agent
from town.lab import Denied, role

@role("busy")
class Busy(Agent):
    async def on_start(self, ctx):
        await ctx.register(["busy"], {"tags": {"b", "a"}})
        await ctx.after(ctx.random.random(), "work", {"z": 1, "a": (2,)})

    async def timer_work(self, ctx, data):
        await ctx.note(data=list(data), id=ctx.new_id())
        await ctx.note(cards=await ctx.lookup("busy"), none=await ctx.recall("x", 0))
        await ctx.note(receipt=await ctx.attest("a-1", "ok", 1), all=await ctx.receipts("a-1"), facts=1)
        for cents in (1.5, 99):
            try:
                await ctx.pay("a-1", cents, "memo")
            except Denied as reason:
                await ctx.note(refused=str(reason))
        await ctx.send("a-1", "unheard_of", {})
        await ctx.send("a-2", "boom", {})
        await ctx.after(1, "last")
        self.alive = True

    async def handle_boom(self, ctx, message):
        raise KeyError(message.sender)

    async def timer_last(self, ctx, _):
        await ctx.note(alive=hasattr(self, "alive"), draw=ctx.random.random())
        await ctx.finish()
"""


def digest(bundle):
    return bundle.run.config["trace_digest"]


def stop_note(bundle):
    return next(stage.note for stage in bundle.result.stages if stage.name == "run_completed")


def command(*argv):
    return Connector("cmd", shlex.join(map(str, argv)))


@pytest.mark.parametrize("name", BUNDLED)
def test_wire_does_not_change_the_trace(name, tmp_path):
    assert digest(run(Request(name, wire="ws"), tmp_path)) == simulate(load(name)).trace_digest


def test_randomness_refusals_and_crashes_are_the_same_over_the_wire(tmp_path):
    (tmp_path / "busy.py").write_text(EVERYTHING)
    (path := tmp_path / "busy.yaml").write_text(
        "name: x\nplugin_files: [busy.py]\nagents: [{name: a, role: busy, count: 2}]"
    )
    memory, wired = (run(Request(str(path), wire=wire), tmp_path) for wire in ("memory", "ws"))
    assert {"agent_crashed", "turn_rejected", "agent_finished"} <= {event.kind for event in memory.events()}
    assert digest(wired) == digest(memory)


@pytest.mark.parametrize(
    "faults",
    [
        [],
        [
            {"action": "drop_rate", "rate": 0.5, "end": 20},
            {"action": "crash", "agent": "bidder-y", "at": 4, "restart": 6},
        ],
    ],
)
def test_javascript_bidder_reproduces_the_stock_digest(faults, tmp_path):
    setup, bidder = setup_of("auction", faults=faults), command(program("node"), ROOT / "examples/bidder.mjs")
    bundle = run(Request("auction", agents={"bidder-x": bidder, "bidder-y": bidder}), tmp_path, setup)
    assert (bundle.result.verdict, digest(bundle)) == ("passed", simulate(setup).trace_digest)
    assert "bidder.mjs" not in (bundle.path / "run.json").read_text()


def test_python_program_reproduces_the_stock_digest(tmp_path):
    script = "from town.lab.roles.auction import Bidder; import town; town.run_agent(Bidder)"
    bundle = run(Request("auction", agents={"bidder-y": command(sys.executable, "-c", script)}), tmp_path)
    assert digest(bundle) == simulate(load("auction")).trace_digest


def test_program_that_exits_is_named_and_its_output_kept_without_secrets(tmp_path):
    bundle = run(
        Request("marketplace", agents={"buyer-1": command("sh", "-c", "echo broken $TOKEN 8125; exit 7")}),
        tmp_path,
    )
    assert "buyer-1 stop it: its program exited with status 7" in stop_note(bundle)
    assert (bundle.path / "state/program-1.log").read_text() == "broken [redacted] [redacted]\n"


def test_program_that_never_joins_is_ended_at_the_timeout(tmp_path):
    bundle = run(
        Request("auction", agents={"bidder-y": command("sh", "-c", "echo $$; exec sleep 600")}, timeout_s=1),
        tmp_path,
    )
    assert bundle.result.verdict != "passed"
    assert not is_running(int((bundle.path / "state/program-1.log").read_text()))


@pytest.mark.parametrize(
    ("agents", "words"),
    [
        ({"bider-y": Connector("external")}, 'Did you mean "bidder-y"'),
        ({"bidder-y": Connector("llm")}, "scripted, cmd:COMMAND or external"),
        ({"bidder-y": command("no-such-program")}, "does not exist"),
    ],
)
def test_bad_connector_is_refused(agents, words, tmp_path):
    with pytest.raises(InputError, match=words):
        run(Request("auction", agents=agents), tmp_path)


def joined_by(guest, tmp_path, **changes):
    """Run the auction with `guest(url, token)`, in a thread, as an external bidder."""
    errors, threads = [], []

    def play(variables):
        try:
            with suppress(ConnectionClosed):
                guest(variables["TOWN_LAB_URL"], variables["TOKEN"])
        except BaseException as error:
            errors.append(error)

    def announce(variables):
        threads.append(threading.Thread(target=play, args=[variables]))
        threads[0].start()

    request = Request("auction", agents={"bidder-y": Connector("external")}, announce=announce, timeout_s=60)
    bundle = run(request, tmp_path, setup_of("auction", **changes))
    threads[0].join()
    assert errors == []
    return bundle


def exchange(socket, **frame):
    socket.send(json.dumps(frame))
    return json.loads(socket.recv())


def test_door_admits_one_connection_with_the_token_and_no_web_page(tmp_path):
    def guest(url, token):
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, origin="https://example.com", proxy=None)
        for hello, words in (
            ({"version": 1, "token": "wrong"}, "token"),
            ({"version": 2, "token": token}, "version 1"),
            ({}, "hello"),
        ):
            with connect(url, proxy=None) as socket:
                assert words in exchange(socket, type="hello", **hello)["reason"]
        with connect(url, proxy=None) as socket:
            turn = exchange(socket, type="hello", version=1, token=token)
            assert (turn["agent"], turn["spawn"]["role"]) == ("bidder-y", "bidder")
            with connect(url, proxy=None) as second:
                assert "already used" in exchange(second, type="hello", version=1, token=token)["reason"]
            assert 0 <= exchange(socket, type="call", op="random")["value"] < 1
            assert exchange(socket, type="call", op="balance") == {"type": "result", "value": 1500}
            for op, args in (("_intend", {}), ("pay", {"wrong": 1}), ("find", {"capability": []})):
                assert exchange(socket, type="call", op=op, args=args)["type"] == "refusal"
            assert exchange(socket, type="done") == {"type": "end", "reason": "the run is over"}

    assert joined_by(guest, tmp_path).result.verdict == "incomplete"


@pytest.mark.parametrize(
    ("misstep", "words"),
    [
        (lambda socket: socket.recv(), "a turn took over 0.3 s"),
        (lambda socket: socket.close(), "its connection closed"),
        (lambda socket: exchange(socket, type="dnoe"), "no call and no done"),
    ],
)
def test_guest_that_breaks_step_ends_the_run(misstep, words, tmp_path):
    def guest(url, token):
        with connect(url, proxy=None) as socket:
            exchange(socket, type="hello", version=1, token=token)
            misstep(socket)

    bundle = joined_by(guest, tmp_path, turn_timeout=0.3 if "turn" in words else 30)
    assert "the agent bidder-y stop it" in stop_note(bundle)
    assert words in stop_note(bundle)
    assert bundle.result.verdict == "failed"


def test_specification_lists_every_operation():
    text = (ROOT / "spec/lockstep.md").read_text()
    assert [name for name in OPERATIONS if f"| `{name}` |" not in text] == []
