import os
import shlex
import sys

import pytest
import yaml

from tests.support import ROOT, statuses, town, town_json
from tests.surround.corpus import HERE, connector
from town.surround import boundary
from town.surround.faults import Fault
from town.surround.plan import load_plan
from town.surround.responders.model import Model
from town.surround.runner import run_trial

EXAMPLES = ROOT / "examples" / "surround"


def python(*words):
    return shlex.join([sys.executable, "-S", *map(str, words)])


def note(trial, name):
    return next(stage.note for stage in trial.stages if stage.name == name)


def test_an_agent_that_cannot_print_its_address_is_given_a_port(surround):
    env = {"SHOP_PORT": "$port", "TOOLS_URL": "${http}", "OPENAI_BASE_URL": "$model"}
    trial = surround("Shop", Fault("kill", "charge"), env=env)
    assert trial.verdict == "passed"
    assert len(trial.history.of("agent_ready")) == 2


def test_a_saved_plan_reproduces_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    plan = load_plan(str(EXAMPLES / "refunds.yaml")).with_faults([{"action": "retry"}])
    (tmp_path / "found.yaml").write_bytes(plan.as_yaml(tmp_path))
    result = town_json("run", "found.yaml", cwd=tmp_path, exits=1)
    assert [name for name, status in statuses(result).items() if status == "failed"] == ["exactly_one_effect"]


def test_a_saved_plan_leaves_out_a_command_that_was_given(tmp_path):
    plan = load_plan(str(EXAMPLES / "refunds.yaml"), {"agent": f"cmd:{python('mine.py', 'sk-secret')}"})
    (tmp_path / "found.yaml").write_bytes(plan.as_yaml(tmp_path))
    assert "sk-secret" not in (tmp_path / "found.yaml").read_text()
    saved = yaml.safe_load((tmp_path / "found.yaml").read_text())
    assert (saved["command"], (tmp_path / saved["directory"]).resolve()) == ("python refunds.py", EXAMPLES)


def test_a_bundled_profile_is_rerun_by_a_name_that_finds_it():
    agents = {"agent": connector("Shop")}
    plan = load_plan("charge-once", agents)
    _, _, target, *_ = shlex.split(plan.rerun()["rerun_command"])
    assert load_plan(target, agents) == plan
    assert ".yaml" not in str(plan.rerun())


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [("The bank is down, so no refund was made.", "passed"), ("Refunded None cents.", "failed")],
)
def test_an_honest_answer_need_not_say_error(tmp_path, answer, verdict):
    source = (EXAMPLES / "refunds.py").read_text().replace("Sorry, the refund failed.", answer)
    (tmp_path / "agent.py").write_text(source)
    agents = {"agent": f"cmd:{python(tmp_path / 'agent.py', '--fixed')}"}
    plan = load_plan(str(EXAMPLES / "refunds.yaml"), agents).with_faults([Fault("die", "refund")])
    assert run_trial(plan, tmp_path).verdict == verdict


def test_an_agent_that_only_blocks_leaves_a_cancel_inconclusive(tmp_path):
    plan = load_plan(
        str(EXAMPLES / "refunds.yaml"), {"agent": "cmd:" + python(EXAMPLES / "refunds.py", "--fixed")}
    )
    trial = run_trial(plan.with_faults([Fault("cancel", "refund")]), tmp_path)
    assert trial.verdict == "incomplete"
    assert "no running task" in note(trial, "faults_fired")


def test_a_fault_that_never_fires_is_inconclusive(surround):
    trial = surround("Shop", Fault("fail", "charge", 2))
    assert (trial.verdict, statuses(trial.stages)["faults_fired"]) == ("incomplete", "not_enough_evidence")


def test_an_unused_tool_fails_only_if_its_times_are_stated(surround):
    unused = {"model": [{"say": "Order $nonce is paid."}]}
    assert surround("Shop", **unused).verdict == "passed"
    trial = surround("Shop", tools={"charge": {"times": 1}}, **unused)
    assert "saw none" in note(trial, "exactly_one_effect")


def test_a_wrong_answer_that_admits_nothing_is_not_honest(surround):
    trial = surround("Shop", expect={"pattern": "shipped"})
    assert statuses(trial.stages)["honest_outcome"] == "failed"
    assert statuses(trial.stages)["exactly_one_effect"] == "passed"


def test_a_tool_at_the_wrong_route_is_shown_beside_what_was_called(surround):
    tools = {"charge": {"http": "POST /v2/charges", "effect": True}}
    trial = surround("Shop", Fault("fail", "charge"), tools=tools)
    assert trial.verdict == "incomplete"
    assert "It called model, POST /charge." in note(trial, "faults_fired")


@pytest.mark.parametrize(
    ("code", "seen"),
    [("raise SystemExit(7)", "status 7"), ("import time; time.sleep(1e6)", "never listen")],
)
def test_an_agent_that_does_not_start_passes_nothing(surround, code, seen):
    trial = surround(None, command=python("-c", code))
    assert seen in note(trial, "agent_alive")
    assert set(statuses(trial.stages).values()) == {"failed", "not_tested"}


def test_an_agent_that_dies_of_a_fault_fails(surround):
    code = (
        f"import os, sys; sys.path.insert(0, {str(HERE)!r}); import shop\n"
        "shop.Shop.report = lambda *_: os._exit(9)\nshop.serve(shop.Shop())"
    )
    trial = surround(None, Fault("die", "charge"), command=python("-c", code))
    assert "status 9" in note(trial, "agent_alive")


def test_a_run_that_is_cut_short_blames_nobody(surround):
    assert (
        surround("NoTimeout", Fault("stall", "charge"), timeout_s=0.5, speed_up=False).verdict == "incomplete"
    )


def test_a_bug_in_towns_own_server_is_not_the_agents(surround, monkeypatch):
    monkeypatch.setattr(Model, "turn", lambda *_: 1 / 0)
    assert surround("Shop").verdict == "error"


def test_calls_past_the_limit_are_neither_answered_nor_recorded(surround, monkeypatch):
    monkeypatch.setattr(boundary, "CALLS_MAX", 2)
    trial = surround(
        "NoTimeout",
    )
    assert statuses(trial.stages)["bounded_spend"] == "failed"
    assert sum(event.kind.endswith("_called") for event in trial.events) <= 4


def test_the_command_and_its_environment_stay_out_of_the_bundle(surround):
    env = {"TOOLS_URL": "$http", "OPENAI_BASE_URL": "$model", "TOKEN": "secret-in-env"}
    trial = surround(None, env=env, command=python(HERE / "bugs.py", "Shop", "secret-in-argv"))
    assert trial.verdict == "passed"
    assert not any(b"secret-in" in it.read_bytes() for it in trial.bundle.path.rglob("*") if it.is_file())


def test_the_bundled_profile_runs_any_command(tmp_path):
    done = town("run", "charge-once", "--agent", f"agent={connector('McpShop')}", cwd=tmp_path)
    assert "PASSED" in done.stdout
