"""Running a Surround profile for `town run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from town.cli.agent_output import show_tail
from town.evidence.bundle import STATE, Bundle
from town.server.surround import serve_backstage
from town.surround import OUTPUT_FILE, load_plan, run_trial


def run_surround(target: str, options: Mapping[str, Any], out: Path) -> Bundle:
    """Raises `InputError`."""
    trial = run_trial(load_plan(target, options["agent"], options["timeout"]), out, serve_backstage)
    assert trial.bundle is not None
    # The other stages' notes say what went wrong. These can only point at the agent's output.
    if any(
        it.status == "failed" and it.name in ("agent_alive", "fulfilment", "recovery") for it in trial.stages
    ):
        show_tail("the agent", trial.bundle.path / STATE / OUTPUT_FILE)
    return trial.bundle
