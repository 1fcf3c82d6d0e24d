"""Surround, on an agent that needs only the standard library, so that the time is Town's."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TOWN, Figure, command_seconds, median_of, seconds
from tests.surround.corpus import PROFILE, connector
from town.surround.faults import Fault
from town.surround.plan import load_plan
from town.surround.reference import single_faults
from town.surround.runner import Trial, run_trial

_EXAMPLE = Path(__file__).parents[1] / "examples" / "surround" / "refunds"


def run(quick: bool) -> Iterator[Figure]:
    plan, repeats = load_plan(str(PROFILE), {"agent": connector("Shop")}), 1 if quick else 7
    with tempfile.TemporaryDirectory() as out:

        def trial(*faults: Fault) -> Trial:
            done = run_trial(plan.with_faults(faults), Path(out), keep_passed=False)
            assert done.verdict == "passed", done.stages
            return done

        faults = single_faults(trial().events)[: 4 if quick else None]
        yield Figure(
            "One Surround trial, with the agent's start", "s", median_of(repeats, lambda: seconds(trial))
        )
        sweep_s = seconds(lambda: [trial(fault) for fault in faults])
        yield Figure(
            "Every single fault for a surrounded agent",
            "s",
            sweep_s,
            note=f"{len(faults)} trials in turn; each stall waits for the agent's own timeout of 1 s",
        )
        agent = f"agent=cmd:{sys.executable} {_EXAMPLE}.py --fixed"
        argv = [TOWN, "run", f"{_EXAMPLE}.yaml", "--agent", agent, "--out", out]
        yield Figure("`town run`, a Surround profile with an HTTP tool", "s", command_seconds(argv, repeats))
