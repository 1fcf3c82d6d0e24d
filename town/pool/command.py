"""`town run` for a pool profile."""

from pathlib import Path

import trio

from town.evidence.rerun import flags
from town.pool.profile import find_profile
from town.pool.runner import run_pool
from town.trials import Finished, Spec, Watcher


def run(spec: Spec, seed: int | None, out: Path, watcher: Watcher) -> Finished:
    rerun = ["run", spec.target, *flags({"--timeout": spec.timeout_s})]
    arguments = find_profile(spec.target), out, rerun, spec.timeout_s
    return Finished(trio.run(run_pool, *arguments, restrict_keyboard_interrupt_to_checkpoints=True))
