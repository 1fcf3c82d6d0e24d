"""Pydantic AI, fasta2a and OpenAI's client, all unmodified."""

import shlex
from pathlib import Path

import pytest

from tests.peers import peer_folder
from tests.support import ROOT, statuses
from town.surround.faults import Fault
from town.surround.plan import load_plan
from town.surround.runner import run_trial

EXAMPLES = ROOT / "examples" / "surround"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")

    def run(profile, script, faults=None):
        command = shlex.join([str(peer_folder("pydantic-ai") / "bin" / "python"), str(script)])
        plan = load_plan(str(profile), {"agent": f"cmd:{command}"})
        return run_trial(plan if faults is None else plan.with_faults(faults), tmp_path)

    return run


def test_the_example_charges_twice_when_a_reply_is_lost(run):
    trial = run(EXAMPLES / "checkout.yaml", EXAMPLES / "checkout.py")
    assert [name for name, status in statuses(trial.stages).items() if status == "failed"] == [
        "exactly_one_effect"
    ]
    assert "saw 2" in trial.stages[2].note


def test_the_fixed_example_charges_once_whatever_else_breaks(run):
    faults = [Fault("rate_limit", "model"), Fault("broken_call", "model"), Fault("lose_reply", "charge")]
    assert run(EXAMPLES / "checkout.yaml", EXAMPLES / "checkout_fixed.py", faults).verdict == "passed"


def test_a_frameworks_mcp_client_lists_and_calls_the_tools(run):
    trial = run("charge-once", Path(__file__).with_name("agent_pydantic_mcp.py"), [Fault("fail", "charge")])
    assert trial.verdict == "passed"
    assert {event.detail["via"] for event in trial.events if event.kind == "tool_called"} == {"mcp"}
