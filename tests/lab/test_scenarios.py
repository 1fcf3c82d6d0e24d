import json
import os
import random
import subprocess
import sys

import pytest

from tests.lab.towns import BUNDLED, events, outcome_of, setup_of, stage, stock
from tests.support import ROOT, SHARED, statuses
from town.evidence.verify import verify
from town.lab import faults, load, play, simulate
from town.lab.runs import Request, run

SIGNED = [name for name in BUNDLED if "layers" not in stock(name)]


@pytest.mark.parametrize("name", BUNDLED)
async def test_bundled_scenario_gives_its_declared_verdict_on_100_seeds(name):
    setup = load(name)
    assert {(await play(setup.but(seed=seed))).verdict for seed in range(100)} == {
        setup.scenario.expect_verdict
    }


@pytest.mark.parametrize("name", BUNDLED)
def test_bundle_verifies_and_agrees_with_the_bundle_free_run(name, tmp_path):
    bundle, outcome = run(Request(name), tmp_path), simulate(load(name))
    found = verify(bundle.path)
    assert (found.problems, found.replayed) == ([], True)
    assert bundle.result.stages == outcome.stages
    assert bundle.run.config["trace_digest"] == outcome.trace_digest
    assert bundle.run.config["messages"] == len(events(outcome, "message_sent"))


def any_fault(draw, names):
    start = draw.choice([0, round(draw.uniform(0, 6), 1)])
    end = start + draw.choice([0.3, 2, 8, 30])
    order, cut, nth = draw.sample(names, len(names)), draw.randrange(1, len(names)), draw.randint(1, 12)
    return draw.choice(
        [
            faults.Drop(nth=nth),
            faults.Duplicate(nth=nth, delay=draw.choice([0, 0.1, 25])),
            faults.Delay(nth=nth, delay=draw.choice([1, 25])),
            faults.Corrupt(nth=nth),
            faults.DropRate(rate=draw.choice([0.3, 1]), start=start, end=end),
            faults.Latency(jitter=draw.choice([1, 10]), start=start, end=end),
            faults.Reorder(start=start, end=end),
            faults.Partition(groups=[order[:cut], order[cut:]], start=start, heal=end, one_way=nth % 2 == 0),
            faults.Crash(agent=order[0], at=start, restart=end),
            faults.Byzantine(agent=order[0], behavior="replay", start=start, end=end),
        ]
    )


@pytest.mark.parametrize("name", SIGNED)
async def test_stock_roles_survive_any_mix_of_faults_that_ends(name):
    setup = load(name)
    names = [name for entry in setup.scenario.agents for name in entry.names]
    for seed in range(40):
        draw = random.Random(seed)
        drawn = [any_fault(draw, names) for _ in range(draw.randint(1, 5))]
        assert (await play(setup.but(seed=seed, faults=drawn, max_time=200))).violations() == [], drawn


@pytest.mark.parametrize(
    "name", ["marketplace", "auction", "voting", "consensus", "supply_chain", "capability_spoofing"]
)
def test_checks_hold_for_a_larger_population(name):
    agents = [entry | {"count": 7} for entry in stock(name)["agents"]]
    for entry in agents:
        if "balance_cents" in entry.get("config", {}):
            entry["config"]["balance_cents"] *= 10
    assert outcome_of(name, agents=agents, max_time=1000).verdict == "passed"


def test_buyers_are_excused_only_when_the_sellers_have_run_out():
    seller, _, buyer = stock("marketplace")["agents"]
    sold_out = outcome_of("marketplace", agents=[seller, buyer | {"count": 20}])
    assert sold_out.verdict == "passed"
    assert len(events(sold_out, "escrow_released")) == 5
    cut_short = outcome_of("marketplace", max_time=2.3)
    assert stage(cut_short, "settlement").status == "not_enough_evidence"


def test_digest_is_the_same_in_other_processes_and_under_other_hash_seeds():
    script = (
        "import sys, town.lab as lab; print(*(lab.simulate(lab.load(n)).trace_digest for n in sys.argv[1:]))"
    )
    here = [simulate(load(name)).trace_digest for name in BUNDLED]
    for hash_seed in ("1", "2"):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        assert (
            subprocess.check_output([sys.executable, "-c", script, *BUNDLED], env=env, text=True).split()
            == here
        )


def test_digest_is_pinned_so_that_every_python_version_must_agree():
    assert (
        simulate(load("reordered_consensus")).trace_digest
        == "sha256:bb4bf6ba01ed75f1614de7832f6b37a6f757878d0f0651d9078bd37bdffda9ce"
    )


def test_seed_moves_the_faults():
    assert len({simulate(load("lossy_market"), seed).trace_digest for seed in (1, 2, 3)}) == 3


def test_checks_follow_from_the_roles_when_nothing_names_them():
    outcome = outcome_of(
        {"agents": stock("voting")["agents"] + stock("auction")["agents"] + stock("marketplace")["agents"]}
    )
    assert outcome.verdict == "passed"
    assert {"tally", "award", "settlement", "auction_settlement"} <= statuses(outcome.stages).keys()


def test_unknown_validator_is_inconclusive_and_names_the_nearest():
    assert 'Did you mean "auction"' in stage(outcome_of("auction", validator="auctoin"), "validator").note


def test_negative_control_fails_when_its_stage_does_not():
    outcome = outcome_of("tampered_ballot_control", layers={})
    assert (outcome.verdict, stage(outcome, "ballots").status) == ("failed", "failed")
    assert outcome_of("auction", expect_fail=["agents_ran"]).verdict == "failed"


def test_scenario_written_back_gives_the_same_run(tmp_path):
    extra = [faults.Corrupt(kind="rumour", field="text", value=text) for text in ("1e3", "nULL", "no", "010")]
    extra += [faults.Crash(agent="source", at=1e-05, restart=3), faults.Drop(sender="source")]
    setup = load(ROOT / "examples/gossip.yaml", layers={"auth": "plain.v1"}).but(
        seed=9, faults=extra, max_time=6
    )
    (path := tmp_path / "again.yaml").write_text(setup.to_yaml(tmp_path))
    assert load(path).scenario.faults == extra
    assert simulate(load(path)).trace_digest == simulate(setup).trace_digest


def test_marks_tell_a_bug_from_a_fault_that_never_ends():
    outcome = outcome_of(
        "consensus", faults=[{"action": "drop_rate", "rate": 1}, {"action": "drop", "kind": "none"}]
    )
    assert outcome.violations(faults_stopped=False) == []
    assert [stage.name for stage in outcome.violations()] == ["quorum_commit", "agreement", "fault_recovered"]
    broken = simulate(setup_of("capability_spoofing_weak_auth"))
    assert len(broken.violations(faults_stopped=False)) == 3


@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("scenarios/*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_contributed_file_runs_unchanged(path, tmp_path):
    bundle = run(Request(str(path)), tmp_path)
    assert bundle.result.verdict == "passed"
    assert verify(bundle.path).replayed
    assert (
        json.loads((bundle.path / "profile.json").read_text())["adaptations"] or path.parent.name == "native"
    )
