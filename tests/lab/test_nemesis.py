"""Faults that are chosen as a run unfolds fire, and a plain run of them goes the same way."""

from collections import Counter

import msgspec
import pytest

from tests.explore.protocols import FOLDER
from town import lab
from town.lab.recorder import MemorySink
from town.lab.search.behaviours import Behaviours
from town.lab.search.nemesis import Nemesis
from town.lab.search.story import strikes_in, tell
from town.lab.simulation import play_into
from town.lab.trials import LabSubject
from town.trials import Unfolding


async def unfold(setup, seed, skip=()):
    own = setup.unchecked(seed=seed, faults=[])
    outcome, _ = await play_into(own, MemorySink(), {}, probe=Nemesis(Unfolding(seed, seed, skip=skip)))
    return own.scenario.faults, outcome


def doings(outcome):
    """All but the closing events, whose time an outage that was ended early still sets."""
    events = [(event.at, event.kind, event.subject, event.detail) for event in outcome.events]
    return events[: [kind for _, kind, *_ in events].index("balances_audited")]


@pytest.mark.parametrize("target", ["auction", FOLDER / "two_phase_commit.yaml", FOLDER / "raft.yaml"])
async def test_the_recorded_faults_give_the_same_run_and_all_fire(target):
    setup = lab.load(target).but(max_time=12)
    for seed in range(40):
        faults, unfolded = await unfold(setup, seed)
        replayed = await lab.play(setup.but(seed=seed, faults=msgspec.to_builtins(faults)))
        assert doings(replayed) == doings(unfolded), seed
        assert replayed.stages == unfolded.stages, seed
        assert len(tell(faults, replayed.events)) == len(faults), seed


async def test_every_kind_of_fault_is_tried_but_few_in_one_run_and_only_those_allowed_lie():
    setup, runs, liars = lab.load("voting").but(max_time=10), Counter(), set()
    liar = setup.scenario.agents[1].names[0]
    for seed in range(150):
        faults, outcome = await unfold(setup.but(may_lie=[liar]), seed)
        runs.update({faults[index].action for index in strikes_in(outcome.events)})
        liars |= {event.subject for event in outcome.events if event.kind == "agent_lied"}
    assert runs.keys() == set(LabSubject.actions) - {"reorder"}
    assert max(runs.values()) < 100
    assert liars == {liar}
    for seed in range(30):
        faults, _ = await unfold(setup, seed, skip=("drop", "crash"))
        assert not {fault.action for fault in faults} & {"byzantine", "drop", "crash"}


async def test_behaviours_leave_out_names_and_ids_and_show_a_recovery():
    async def reached(**changes):
        probe = Behaviours()
        await play_into(lab.load(FOLDER / "counter.yaml").but(**changes), MemorySink(), {}, probe=probe)
        return probe.reached.keys()

    clean = await reached()
    renamed = [{"name": "r", "role": "replica", "count": 3}, {"name": "c", "role": "client", "count": 2}]
    one, other = [await reached(agents=[renamed[0], renamed[1] | {"count": 1, "name": it}]) for it in "cd"]
    assert len(one ^ other) < len(one) / 4
    assert await reached(faults=[{"action": "drop", "kind": "added"}]) - clean
