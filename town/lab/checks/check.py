"""A check folds events into stages, and keeps only what it must remember."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import ClassVar, Literal

from protocol.records import Event, Stage
from town.evidence import verdicts
from town.lab.checks.plan import Plan

Mark = Literal["safety", "progress", "coverage"]
"""`safety` may never fail, under any faults. `progress` must also pass, once faults stop. `coverage`
says only whether the run tested what it meant to."""


class Check:
    """Methods named `on_<event kind>`, `sent_<message kind>` and `got_<message kind>` receive events."""

    STAGES: ClassVar[dict[str, Mark]]
    ROLES: ClassVar[frozenset[str]] = frozenset()
    """The roles whose presence calls for this check."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.failures: dict[str, Stage] = {}
        self.evidence: defaultdict[str, list[Event]] = defaultdict(list)

    def conclude(self) -> Iterator[Stage]:
        raise NotImplementedError

    def mark_of(self, stage: Stage) -> Mark:
        """A check fails only on a broken rule, which no fault excuses. Wanting progress is inconclusive."""
        return "safety" if stage.status in ("failed", "error") else self.STAGES[stage.name]

    def saw(self, stage: str, event: Event) -> None:
        if len(evidence := self.evidence[stage]) < verdicts.EVIDENCE_IDS_MAX:
            evidence.append(event)

    def fail(self, stage: str, event: Event, expected: str, seen: str, fix: str = "") -> None:
        """Only a stage's first failure is kept."""
        if stage not in self.failures:
            self.failures[stage] = verdicts.failed(
                stage, expected=expected, seen=seen, evidence=[event], fix=fix
            )

    def stage(self, name: str, note: str, *, missing: str = "", untested: str = "") -> Stage:
        """Failed if it ever did; else untested or inconclusive, given a reason; else passed, on evidence."""
        if name in self.failures:
            return self.failures[name]
        if untested:
            return verdicts.not_tested(name, untested)
        if missing or not self.evidence[name]:
            return verdicts.inconclusive(
                name, missing or "The run did not get this far.", self.evidence[name]
            )
        return verdicts.passed(name, note, self.evidence[name])


def not_in_all(names: Iterable[str], groups: Collection[Iterable[str]]) -> Iterator[str]:
    """The names that some group leaves out, in time linear in both. No group may repeat a name."""
    counts = Counter(name for group in groups for name in group)
    return (name for name in names if counts[name] < len(groups))


def lacking(what: str, names: Iterable[str]) -> str:
    """A sentence on those for whom `what` is the trouble, or nothing if there are none."""
    rest = iter(names)
    first = list(islice(rest, 3))
    more = sum(1 for _ in rest)
    return f"{what}: {', '.join(first)}{f' and {more:,} more' if more else ''}." if first else ""
