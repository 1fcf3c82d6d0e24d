"""Finding and running a pool profile for a command."""

from pathlib import Path

from town.base.documents import load_document
from town.base.places import bundled, locate
from town.evidence.bundle import Bundle
from town.evidence.evaluators.pool import PoolProfile
from town.evidence.rerun import flags


def find_pool_profile(target: str) -> PoolProfile:
    """A bundled profile by name, or a file. Raises `InputError`."""
    return load_document(locate(target, "pool profile", bundled("pool"))).convert(PoolProfile)


def run_pool_profile(target: str, out: Path, timeout_s: float | None) -> Bundle:
    import trio

    from town.server.pool_run import run_pool

    rerun = ["run", target, *flags({"--timeout": timeout_s})]
    profile = find_pool_profile(target)
    return trio.run(run_pool, profile, out, rerun, timeout_s, restrict_keyboard_interrupt_to_checkpoints=True)
