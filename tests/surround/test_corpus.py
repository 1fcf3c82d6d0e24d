import pytest

from tests.support import statuses
from tests.surround.corpus import BUGS
from town.evidence.verify import verify
from town.surround import Fault, single_faults


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_passes_its_clean_run_and_fails_under_a_fault_of_the_sweep(surround, name):
    bug, clean = BUGS[name], surround(name)
    assert clean.verdict == "passed"
    assert Fault(**bug.fault) in single_faults(clean.events)

    # A hang costs the whole deadline. A slow machine can only make it more of a hang.
    limits = {"answer_seconds": 1 if bug.stage == "answer_in_time" else 60, "recovery_seconds": 0.1}
    trial = surround(name, bug.fault, limits=limits)
    assert statuses(trial.stages)[bug.stage] == "failed"
    assert verify(trial.bundle.path).require().result.stages == trial.stages


@pytest.mark.parametrize(("twin", "at"), [("Shop", "model"), ("Shop", "charge"), ("McpShop", "charge")])
def test_a_fixed_twin_passes_every_single_fault(surround, twin, at):
    faults = [fault for fault in single_faults(surround(twin).events) if fault.at in (at, "")]
    assert len(faults) >= 10
    verdicts = {str(fault): surround(twin, fault).verdict for fault in faults}
    assert verdicts == dict.fromkeys(verdicts, "passed")


@pytest.mark.parametrize(
    "faults",
    [
        [Fault("lose_reply", "charge"), Fault("fail", "charge")],
        [Fault("kill", "model"), Fault("kill", "model")],
        [Fault("die", "charge"), Fault("kill", "model", 2), Fault("retry")],
        [Fault("retry", "model"), Fault("cancel", "model")],
        [Fault("die", "charge"), Fault("cancel", "charge")],
        [Fault("retry", "charge"), Fault("kill", "charge")],
    ],
    ids=lambda faults: "+".join(fault.action for fault in faults),
)
def test_a_fixed_twin_passes_faults_together(surround, faults):
    assert surround("McpShop", *faults).verdict == "passed"
