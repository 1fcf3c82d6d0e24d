"""Trials of a surrounded agent."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import trio

from protocol.canonical import fingerprint
from town.base.shapes import fit
from town.evidence.bundle import Bundle
from town.surround.faults import ACTIONS, Fault
from town.surround.notes import learned, notes_on
from town.surround.plan import Plan, load_plan
from town.surround.reference import single_faults
from town.surround.runner import Trial as Run
from town.surround.runner import run_in
from town.surround.session import Session, open_session
from town.trials import ENDING_S, Faults, Spec, Subject, Symptom, Trial, TrialResult

# More than the starts, and than the answers, that any one trial waits for.
_WAITS_MAX = 20
_FOLLOW_FROM = {
    "valid_history": ("fulfilment", "recovery"),
    "recovery": ("fulfilment",),
    "no_lost_work": ("fulfilment",),
}
"""Stages that break because another has, and are no finding of their own."""


def plan_of(spec: Spec) -> Plan:
    overrides = msgspec.json.decode(spec.overrides) if spec.overrides else {}
    return load_plan(spec.target, dict(spec.agents), spec.timeout_s, overrides)


class SurroundSubject(Subject):
    search_trials = 60
    actions = tuple(ACTIONS)

    def __init__(self, spec: Spec) -> None:
        self._plan = plan_of(spec)
        self._session: Session | None = None
        profile = self._plan.profile
        self.name, self.fingerprint = profile.name, fingerprint(profile.record())
        self.limit_s = (
            _WAITS_MAX
            * (spec.timeout_s or profile.limits.start_seconds + (profile.limits.answer_seconds or 0))
            + ENDING_S
        )

    @property
    def repeatable(self) -> bool:
        return True

    async def serve(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with open_session(self._plan, warm=True) as self._session:
            task_status.started()
            await trio.sleep_forever()

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        assert self._session is not None
        run = await run_in(
            self._session, self._plan_for(trial), out, keeps=trial.keeps, cold=trial.confirming
        )
        return TrialResult.of(
            run.verdict,
            run.stages,
            [stage for stage in run.stages if stage.status == "failed"],
            symptoms=list(self._symptoms(run)),
            fired=msgspec.to_builtins([fault for _, fault in run.history.fired]),
            bundle=run.bundle and run.bundle.path.name,
            openings=msgspec.to_builtins(single_faults(run.history)) if trial.observe else [],
        )

    def declared_schedules(self) -> list[Faults]:
        return [msgspec.to_builtins(self._plan.profile.faults)] if self._plan.profile.faults else []

    def confirming(self, trial: Trial, file: Path) -> Trial:
        return Trial(trial.spec, faults=trial.faults, file=str(file), keep="failed", confirming=True)

    def notes(self) -> list[str]:
        return notes_on(self._session) if self._session else []

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        plan = self._plan if trial.faults is None else self._plan.with_faults(trial.faults)
        return (learned(self._session, plan) if self._session else plan).as_yaml(folder)

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        return list(map(str, fit(faults, list[Fault])))

    def cell_of(self, fault: object) -> tuple[str, str]:
        it = fit(fault, Fault)
        call = f"{it.who}, call {it.nth}{' at start-up' * it.at_start}"
        return call if it.at else f"after answer {it.nth}", f"{it.action}{', lasting' * it.lasting}"

    def _symptoms(self, run: Run) -> Iterator[Symptom]:
        broken = [ruling for ruling in run.rulings if ruling.stage.status == "failed"]
        following = {name for ruling in broken for name in _FOLLOW_FROM.get(ruling.stage.name, ())}
        fired = {fault for _, fault in run.history.fired}
        is_declared = bool(fired) and fired <= set(self._plan.profile.faults)
        for ruling in broken:
            if ruling.stage.name not in following:
                yield Symptom(
                    ruling.stage,
                    "risk" if ruling.is_risk and not is_declared else "failure",
                    ruling.cause,
                    ruling.story,
                )

    def _plan_for(self, trial: Trial) -> Plan:
        plan = self._plan if trial.faults is None else self._plan.with_faults(trial.faults)
        return replace(plan, file=Path(trial.file)) if trial.file else plan
