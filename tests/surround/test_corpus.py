import pytest

from tests.support import statuses
from tests.surround.corpus import BUGS, PROFILE, connector
from town.evidence.verify import verify
from town.surround.faults import Fault
from town.surround.plan import load_plan
from town.surround.reference import single_faults
from town.surround.runner import run_in
from town.surround.session import open_session


def plan_for(name):
    return load_plan(str(PROFILE), {"agent": connector(name)})


@pytest.mark.parametrize("name", BUGS)
async def test_a_planted_bug_passes_its_clean_run_and_fails_under_a_single_fault_warm_or_cold(name, tmp_path):
    bug, plan = BUGS[name], plan_for(name)
    async with open_session(plan, warm=True) as session:
        clean = await run_in(session, plan, tmp_path)
        assert clean.verdict == "passed"
        assert Fault(**bug.fault) in single_faults(clean.history)
        warm, cold = [
            await run_in(session, plan.with_faults([bug.fault]), tmp_path, cold=it) for it in (False, True)
        ]
    assert session.why_cold == ""
    assert statuses(cold.stages)[bug.stage] == "failed"
    assert statuses(warm.stages) == statuses(cold.stages)
    assert verify(cold.bundle.path).require().result.stages == cold.stages


TOGETHER = [
    [Fault("lose_reply", "charge"), Fault("fail", "charge")],
    [Fault("kill", "model"), Fault("kill", "model")],
    [Fault("die", "charge"), Fault("kill", "model", 2), Fault("retry")],
    [Fault("retry", "model"), Fault("cancel", "model")],
    [Fault("die", "charge"), Fault("cancel", "charge")],
    [Fault("retry", "charge"), Fault("kill", "charge")],
]


@pytest.mark.parametrize("twin", ["Shop", "McpShop"])
async def test_a_fixed_twin_has_no_failure_under_any_single_fault_or_these_together(twin, tmp_path):
    plan, amiss = plan_for(twin), {}
    async with open_session(plan, warm=True) as session:
        singles = single_faults((await run_in(session, plan, tmp_path)).history)
        for faults in [*([fault] for fault in singles), *TOGETHER]:
            trial = await run_in(session, plan.with_faults(faults), tmp_path, keeps=lambda _: False)
            excused = [
                it for it in trial.rulings if it.is_risk or it.stage.status in ("passed", "not_tested")
            ]
            amiss |= {
                (str(faults), it.stage.name): it.stage.note for it in trial.rulings if it not in excused
            }
    assert len(singles) >= 30
    assert amiss == {}
