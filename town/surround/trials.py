"""Trials of a surrounded agent."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from protocol.canonical import fingerprint
from town.base.shapes import fit
from town.evidence.bundle import Bundle
from town.surround import Fault, Plan, load_plan, run_trial_async, single_faults
from town.trials import ENDING_S, Faults, Spec, Subject, Trial, TrialResult

# More than the starts, and than the answers, that any one trial waits for.
_WAITS_MAX = 10


class SurroundSubject(Subject):
    search_trials = 60

    def __init__(self, spec: Spec) -> None:
        self._plan = load_plan(spec.target, dict(spec.agents), spec.timeout_s)
        profile = self._plan.profile
        self.name, self.fingerprint = profile.name, fingerprint(profile.record())
        waits_s = _WAITS_MAX * sum(msgspec.structs.astuple(profile.limits))
        self.limit_s = (spec.timeout_s or waits_s) + ENDING_S

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        played = await run_trial_async(self._plan_for(trial), out, keep_passed=trial.keep == "all")
        return TrialResult.of(
            played.verdict,
            played.stages,
            [stage for stage in played.stages if stage.status == "failed"],
            bundle=trial.settle(played.bundle),
            openings=msgspec.to_builtins(single_faults(played.events)) if trial.observe else [],
        )

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        return self._plan_for(trial).as_yaml(folder)

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        clauses = map(str, fit(faults, list[Fault]))
        return [f"{re.sub(r'^the ', 'The ', clause)}." for clause in clauses]

    def _plan_for(self, trial: Trial) -> Plan:
        plan = self._plan if trial.faults is None else self._plan.with_faults(trial.faults)
        return replace(plan, file=Path(trial.file)) if trial.file else plan
