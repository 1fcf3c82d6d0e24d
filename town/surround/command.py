"""`town run` for a Surround profile."""

from pathlib import Path

from town.evidence.bundle import STATE
from town.surround import OUTPUT_FILE, load_plan, run_trial
from town.trials import Finished, Spec, Watcher


def run(spec: Spec, seed: int | None, out: Path, watcher: Watcher) -> Finished:
    plan = load_plan(spec.target, dict(spec.agents), spec.timeout_s)
    trial = run_trial(plan, out, on_progress=watcher.on_progress)
    assert trial.bundle is not None
    # The other stages' notes say what went wrong. These can only point at the agent's output.
    unexplained = ("agent_alive", "fulfilment", "recovery")
    if any(stage.status == "failed" and stage.name in unexplained for stage in trial.stages):
        return Finished(trial.bundle, outputs={"the agent": trial.bundle.path / STATE / OUTPUT_FILE})
    return Finished(trial.bundle)
