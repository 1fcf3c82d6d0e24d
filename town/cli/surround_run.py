"""Running a Surround profile for `town run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from town.cli.agent_output import show_tail
from town.cli.output import stage_watcher
from town.evidence.bundle import STATE, Bundle
from town.server.surround import serve_backstage
from town.surround import OUTPUT_FILE, load_plan, run_trial


def run_surround(target: str, options: Mapping[str, Any], out: Path) -> Bundle:
    """Raises `InputError`."""
    plan = load_plan(target, options["agent"], options["timeout"])
    trial = run_trial(plan, out, serve_backstage, on_progress=stage_watcher())
    assert trial.bundle is not None
    # The other stages' notes say what went wrong. These can only point at the agent's output.
    if any(
        it.status == "failed" and it.name in ("agent_alive", "fulfilment", "recovery") for it in trial.stages
    ):
        show_tail("the agent", trial.bundle.path / STATE / OUTPUT_FILE)
    return trial.bundle
