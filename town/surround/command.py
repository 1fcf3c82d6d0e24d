"""`town run` for a surrounded agent."""

from pathlib import Path

from town.evidence.bundle import STATE
from town.surround.runner import OUTPUT_FILE, run_trial
from town.surround.trials import plan_of
from town.trials import Finished, Spec, Watcher

# The other stages' notes say what went wrong. These can only point at the agent's output.
_UNEXPLAINED = ("agent_alive", "answer_in_time", "fulfilment", "recovery", "calls_seen")


def run(spec: Spec, seed: int | None, out: Path, watcher: Watcher) -> Finished:
    trial = run_trial(plan_of(spec), out, on_progress=watcher.on_progress)
    assert trial.bundle is not None
    if any(it.status in ("failed", "not_enough_evidence") and it.name in _UNEXPLAINED for it in trial.stages):
        return Finished(trial.bundle, outputs={"the agent": trial.bundle.path / STATE / OUTPUT_FILE})
    return Finished(trial.bundle)
