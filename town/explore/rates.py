"""What a campaign's trials add up to."""

import math
from collections import Counter
from typing import Any, Literal, get_args

from msgspec import Struct

from protocol.records import Verdict
from town.explore.plan import Cell, Plan
from town.explore.record import Row

_Z_95 = 1.959964


def wilson_interval(passed: int, trials: int) -> tuple[float, float]:
    """The 95% score interval. Unlike the normal one, it stays honest at 0 of n and at n of n."""
    if not trials:
        return 0.0, 1.0
    spread = _Z_95 * math.sqrt(passed * (trials - passed) / trials + _Z_95**2 / 4)
    centre, scale = passed + _Z_95**2 / 2, trials + _Z_95**2
    return round(max(0.0, centre - spread) / scale, 6), round((centre + spread) / scale, 6)


class Rates(Struct, frozen=True):
    label: str
    trials: int
    verdicts: dict[Verdict, int]
    pass_rate: float | None
    """Of all its finished trials, whatever became of them."""
    interval: tuple[float, float]
    unmet_stages: dict[str, int]
    """For each stage, the trials in which it failed or was inconclusive."""
    first_unmet: Row | None
    identical: bool
    """Whether it has several trials and all had one trace. They are then one observation, not many."""


class Summary(Struct, frozen=True, kw_only=True):
    """summary.json"""

    format: Literal[1] = 1
    campaign_id: str
    plan_fingerprint: str
    planned: int
    trials: int
    verdicts: dict[Verdict, int]
    cells: list[Rates]


class Tally:
    def __init__(self, plan: Plan) -> None:
        self.count = 0
        self._plan = plan
        self._done: list[set[int]] = [set() for _ in plan.cells]
        self._verdicts = [Counter[Verdict]() for _ in plan.cells]
        self._unmet = [Counter[str]() for _ in plan.cells]
        self._traces: list[set[str | None]] = [set() for _ in plan.cells]
        self._first_unmet: dict[int, Row] = {}

    def awaits(self, cell: int, trial: int) -> bool:
        """Whether the plan has this trial, and no row has yet."""
        planned = 0 <= cell < len(self._done) and 1 <= trial <= self._plan.trials
        return planned and trial not in self._done[cell]

    def add(self, row: Row) -> None:
        self.count += 1
        self._done[row.cell].add(row.trial)
        self._verdicts[row.cell][row.verdict] += 1
        if len(traces := self._traces[row.cell]) < 2:
            traces.add(row.trace_digest)
        if row.verdict != "passed":
            unmet = (name for name, status in row.stages.items() if status not in ("passed", "not_tested"))
            self._unmet[row.cell].update(unmet)
            if row.trial <= self._first_unmet.get(row.cell, row).trial:
                self._first_unmet[row.cell] = row

    def summary(self) -> Summary:
        plan = self._plan
        return Summary(
            campaign_id=plan.campaign_id,
            plan_fingerprint=plan.fingerprint,
            planned=plan.total,
            trials=self.count,
            verdicts=_in_full(sum(self._verdicts, Counter[Verdict]())),
            cells=[self._rates(index, cell) for index, cell in enumerate(plan.cells)],
        )

    def _rates(self, index: int, cell: Cell) -> Rates:
        verdicts = self._verdicts[index]
        passed, trials = verdicts["passed"], verdicts.total()
        identical = trials > 1 and len(self._traces[index]) == 1 and None not in self._traces[index]
        return Rates(
            label_of(cell),
            trials,
            _in_full(verdicts),
            passed / trials if trials else None,
            wilson_interval(passed, trials),
            dict(sorted(self._unmet[index].items())),
            self._first_unmet.get(index),
            identical,
        )


def label_of(cell: Cell) -> str:
    faults = [] if cell.faults is None else [" + ".join(map(_described, cell.faults)) or "no faults"]
    return ", ".join([cell.name, *(f"{layer}={name}" for layer, name in cell.spec.layers), *faults])


def percent(rate: float) -> str:
    """Never rounded to all or nothing unless it is that."""
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}".replace(".0%", "%")


def _described(fault: Any) -> str:
    if not isinstance(fault, dict):
        return str(fault)
    return " ".join([fault["action"], *(f"{key}={value}" for key, value in fault.items() if key != "action")])


def _in_full(verdicts: Counter[Verdict]) -> dict[Verdict, int]:
    return {verdict: verdicts[verdict] for verdict in get_args(Verdict)}
