"""What a campaign's trials add up to."""

import math
from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any, Literal, get_args

from msgspec import Struct

from protocol.records import Verdict
from town.explore.distributions import Distribution, distribution_of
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
    measures: dict[str, Distribution] = {}
    """Those that had a value in any of its trials."""


class Summary(Struct, frozen=True, kw_only=True):
    """summary.json"""

    format: Literal[1] = 1
    campaign_id: str
    plan_fingerprint: str
    planned: int
    trials: int
    verdicts: dict[Verdict, int]
    cells: list[Rates]
    units: dict[str, str] = {}
    """Every measure, with its unit."""


class Tally:
    def __init__(self, plan: Plan) -> None:
        self.count = 0
        self.remark = ""
        """The first note of a trial that passed, such as why a measure failed."""
        self._plan = plan
        self._done: list[set[int]] = [set() for _ in plan.cells]
        self._verdicts = [Counter[Verdict]() for _ in plan.cells]
        self._unmet = [Counter[str]() for _ in plan.cells]
        self._traces: list[set[str | None]] = [set() for _ in plan.cells]
        self._values = [defaultdict[str, list[float]](list) for _ in plan.cells]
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
        for name, value in row.measures.items():
            if value is not None:
                self._values[row.cell][name].append(value)
        if row.verdict == "passed":
            self.remark = self.remark or row.note
        else:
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
            cells=[self._rates(index, label) for index, label in enumerate(labels_of(plan))],
            units={name: unit for cell in plan.cells for name, unit in cell.units.items()},
        )

    def _rates(self, index: int, label: str) -> Rates:
        verdicts, units = self._verdicts[index], self._plan.cells[index].units
        passed, trials = verdicts["passed"], verdicts.total()
        identical = trials > 1 and len(self._traces[index]) == 1 and None not in self._traces[index]
        return Rates(
            label,
            trials,
            _in_full(verdicts),
            passed / trials if trials else None,
            wilson_interval(passed, trials),
            dict(sorted(self._unmet[index].items())),
            self._first_unmet.get(index),
            identical,
            {name: distribution_of(it, units.get(name, "")) for name, it in self._values[index].items()},
        )


def labels_of(plan: Plan) -> list[str]:
    """Files whose subjects have one name are told apart by as much of their paths as it takes."""
    targets: defaultdict[str, set[str]] = defaultdict(set)
    for cell in plan.cells:
        targets[cell.name].add(cell.spec.target)
    return [
        _label(
            cell, cell.name if len(targets[cell.name]) == 1 else _tail(cell.spec.target, targets[cell.name])
        )
        for cell in plan.cells
    ]


def _tail(target: str, namesakes: set[str]) -> str:
    parts, others = PurePath(target).parts, [PurePath(it).parts for it in namesakes - {target}]
    lengths = (n for n in range(1, len(parts)) if all(parts[-n:] != other[-n:] for other in others))
    return str(PurePath(*parts[-next(lengths, len(parts)) :]))


def _label(cell: Cell, name: str) -> str:
    settings = [it for it in cell.spec.settings if it[0] != "faults"]
    layers, chosen = ([f"{key}={it}" for key, it in pairs] for pairs in (cell.spec.layers, settings))
    return ", ".join(filter(None, [name, *layers, faults_label(cell), *chosen]))


def faults_label(cell: Cell) -> str:
    """Empty if it has the subject's own. What is swept in them is left out, and shown as its setting."""
    settings = cell.spec.setting_values
    if (faults := settings.get("faults", cell.faults)) is None:
        return ""
    unswept = [
        {key: it for key, it in fault.items() if f"faults.{index}.{key}" not in settings}
        if isinstance(fault, dict)
        else fault
        for index, fault in enumerate(faults)
    ]
    return " + ".join(map(_described, unswept)) or "no faults"


def percent(rate: float) -> str:
    """Never rounded to all or nothing unless it is that."""
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}".replace(".0%", "%")


def _described(fault: Any) -> str:
    if not isinstance(fault, dict):
        return str(fault)
    return " ".join(
        [fault.get("action", ""), *(f"{key}={value}" for key, value in fault.items() if key != "action")]
    )


def _in_full(verdicts: Counter[Verdict]) -> dict[Verdict, int]:
    return {verdict: verdicts[verdict] for verdict in get_args(Verdict)}
