import json
import subprocess

import pytest

from tests.ordinary import AGENTS
from tests.support import TOWN
from town.surround.plan import load_plan
from town.surround.reference import single_faults
from town.surround.runner import run_in
from town.surround.session import open_session

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(1800)]
every_agent = pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)


def failures(agent, folder, **env):
    words = [*TOWN, "explore", agent.profile_in(folder, **env), "--json"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    search = json.loads(done.stdout)
    assert search["clean_run"]["verdict"] == "passed", search["clean_run"]
    assert not search["errors"]
    return {it["id"]: it["story"] for it in search["findings"] if it["severity"] == "failure"}


@every_agent
def test_a_first_draft_repeats_its_effect(agent, tmp_path):
    assert f"exactly_one_effect: {agent.effect}" in failures(agent, tmp_path)


@every_agent
def test_its_careful_twin_has_only_the_failures_of_its_framework(agent, tmp_path):
    assert failures(agent, tmp_path, FIXED="1").keys() == set(agent.inherits)


@pytest.mark.parametrize("name", [name for name, it in AGENTS.items() if it.file.endswith(".py")])
async def test_warm_and_cold_starts_give_the_same_verdicts(name, tmp_path):
    plan = load_plan(str(AGENTS[name].profile_in(tmp_path)))
    async with open_session(plan, warm=True) as session:

        async def broken(fault, *, cold):
            run = await run_in(session, plan.with_faults([fault]), tmp_path, keeps=lambda _: False, cold=cold)
            return run.verdict, {(it.stage.name, it.is_risk) for it in run.rulings if it.story}

        for fault in single_faults((await run_in(session, plan, tmp_path)).history):
            assert await broken(fault, cold=False) == await broken(fault, cold=True), fault
        assert not session.why_cold
