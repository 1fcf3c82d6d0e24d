"""What a researcher does from Python: settings, measures and sweeps, and the slips made on the way."""

import re

import pytest
from msgspec import Struct

from tests.explore.protocols import FOLDER
from tests.lab.towns import events
from tests.support import town, town_json
from town import Agent
from town.base.errors import InputError
from town.evidence.verify import verify
from town.lab import invariant, load, measure, role, simulate, sweep


@role("pinger")
class Pinger(Agent):
    class Config(Struct):
        wait: float = 1.0

    async def on_start(self, ctx):
        await ctx.after(ctx.config["wait"], "ping")

    async def timer_ping(self, ctx, _):
        self.pinged = True
        await ctx.send("echo", "ping", {})

    async def handle_pong(self, ctx, message):
        await ctx.note(remembers=hasattr(self, "pinged"))


@role("echo")
class Echo(Agent):
    async def handle_ping(self, ctx, message):
        await ctx.send(message.sender, "pong", {})


@invariant("pinged")
def pinged(trace):
    trace.sent("ping")


@measure("answered_at", unit="s", reads=["agent_noted"])
def answered_at(trace):
    return next((note.at for note in trace.find("agent_noted")), None)


def ping_town(*more):
    agents = [{"name": "pinger", "role": "pinger", "count": 1}, {"name": "echo", "role": "echo"}]
    return load({"agents": agents}, plugins=[Pinger, Echo, pinged, answered_at, *more])


@pytest.mark.parametrize(
    "setup",
    [
        lambda it: it.but({"wait": 2}),
        lambda it: it.but({"pinger.wait": 2}),
        lambda it: it.but({"pinger.config.wait": 2}),
        lambda it: it.but(config={"pinger": {"wait": 2}}),
        lambda it: it.but(faults=[{"action": "delay", "kind": "pong", "delay": 1}]),
        lambda it: it.but({"faults[0].delay": 1}, faults=[{"action": "delay", "delay": 9}]),
        lambda it: it.but(faults=[{"action": "late_timer", "agent": "pinger", "timer": "ping", "delay": 1}]),
    ],
)
def test_a_change_is_given_as_plain_data_and_leaves_the_original_alone(setup):
    original = ping_town()
    outcome = simulate(setup(original))
    assert (outcome.verdict, outcome.measures) == ("passed", {"answered_at": 2.2})
    assert simulate(original).measures == {"answered_at": 1.2}


def test_a_pause_holds_back_messages_and_loses_nothing():
    outcome = simulate(
        ping_town().but(faults=[{"action": "pause", "agent": "pinger", "at": 1.1, "resume": 5}])
    )
    (note,) = events(outcome, "agent_noted")
    assert (outcome.verdict, note.at, note.detail) == ("passed", 5, {"remembers": True})


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda it: it.but({"wiat": 2}), 'Did you mean "wait"'),
        (lambda it: it.but({"pinger.wiat": 2}), 'Did you mean "pinger.wait"'),
        (lambda it: it.but({"wait": "soon"}), "agents[0].config.wait: expected a number"),
        (lambda it: it.but({"faults.0.rate": 1}), "nothing at"),
        (lambda it: it.but({"pinger.count": -1}), "agents[0].count"),
        (lambda it: it.but({"wait": object()}), "not plain data"),
        (lambda it: it.but(max_time="5"), "max_time: expected a number"),
        (lambda it: it.but(seed=None), "seed: expected a whole number"),
        (lambda it: it.but(agents=3), "agents: expected a list"),
        (lambda it: it.but({"wait": 2}, agents=3), "agents: expected a list"),
        (lambda it: it.but(faults={"action": "drop"}), "faults: expected a list"),
        (lambda it: it.but(faults=[{"action": "crash", "agent": "eco", "at": 1}]), 'Did you mean "echo"'),
        (lambda it: it.but(may_lie=["eco"]), 'Did you mean "echo"'),
        (lambda it: it.but(layers={"auth": "plain"}), 'Did you mean "plain.v1"'),
        (lambda it: sweep(it, {"wait": 2}), "a list of the values"),
        (lambda it: sweep(it, {"wait": [1, "x"]}), "expected a number"),
        (lambda it: sweep(it, ["wait"]), "must map each setting"),
        (lambda it: sweep(it, seeds=2.0), "a whole number or a list"),
        (lambda it: sweep("voting"), "through load()"),
        (lambda it: simulate("voting", seed=1), "through load()"),
        (lambda it: load({"agents": []}), "agents:"),
        (lambda it: load("voting", plugins=[Agent]), "neither a path nor marked"),
    ],
)
def test_a_slip_is_refused_in_the_researchers_terms(slip, said):
    with pytest.raises(InputError, match=re.escape(said)):
        slip(ping_town())


@pytest.mark.parametrize("take", [lambda trace: 1 / 0, lambda trace: "fast", lambda trace: float("nan")])
def test_a_measure_that_fails_has_no_value_and_changes_no_verdict(take):
    outcome = simulate(ping_town(measure("odd")(take)))
    assert (outcome.verdict, outcome.measures) == ("passed", {"answered_at": 1.2, "odd": None})
    assert events(outcome, "measure_taken")[1].detail["problem"]


def test_a_sweep_has_a_flat_row_for_each_choice_and_seed():
    rows = sweep(ping_town(), {"pinger.count": range(1, 3), "wait": [1, 3]}, seeds=[7, 8])
    keys = ("pinger.count", "wait", "seed", "messages", "answered_at", "verdict", "stage.pinged")
    assert [tuple(row[key] for key in keys) for row in rows] == [
        (count, wait, seed, 2 * count, wait + 0.2, "passed", "passed")
        for count in (1, 2)
        for wait in (1, 3)
        for seed in (7, 8)
    ]


def test_a_run_records_its_measures_and_its_rerun_command_keeps_its_settings(tmp_path):
    ran = town_json("run", FOLDER / "raft.yaml", "--set", "timeout=2", "--set", "node.count=5", cwd=tmp_path)
    bundle = verify(tmp_path / ran["bundle"]).require()
    (taken,) = (event for event in bundle.events() if event.kind == "measure_taken")
    assert 2 < taken.detail["value"] == ran["measures"]["time_to_elect"]
    assert len(bundle.run.participants) == 5
    assert bundle.run.config["rerun_command"].endswith("--set timeout=2 --set node.count=5")


def test_a_redacted_setting_is_not_taken_from_a_command_line(tmp_path):
    said = town("run", "marketplace", "--set", "budget_cents=4321", cwd=tmp_path, exits=2)
    assert "budget_cents is redacted" in said.stderr
