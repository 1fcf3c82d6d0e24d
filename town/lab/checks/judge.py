"""Choosing the checks that a scenario calls for, and feeding them its events in one pass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache
from itertools import islice

import msgspec

from protocol.records import Event, Json, Stage
from town.base.text import REDACTED, unknown
from town.evidence import verdicts
from town.lab.checks.adapted import Adapted
from town.lab.checks.auction import Auction
from town.lab.checks.check import Check, Mark
from town.lab.checks.consensus import Consensus
from town.lab.checks.marketplace import Marketplace
from town.lab.checks.plan import (
    WITHHELD,
    NeedsRedacted,
    Plan,
    veiled,
)
from town.lab.checks.spoofing import Spoofing
from town.lab.checks.standing import Conduct, Invariants, Ledger, Privacy
from town.lab.checks.supply_chain import SupplyChain
from town.lab.checks.voting import Voting

_BY_ROLE: dict[str, type[Check]] = {
    "marketplace": Marketplace,
    "auction": Auction,
    "voting": Voting,
    "consensus": Consensus,
    "supply_chain": SupplyChain,
    "capability_spoofing": Spoofing,
}
FAMILIES = _BY_ROLE | {"adapted": Adapted}
_STANDING: tuple[type[Check], ...] = (Conduct, Ledger, Privacy)
_MESSAGE_EVENTS = {"message_sent": "sent", "message_delivered": "got"}
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError)
_BATCH = 512

_Handlers = list[tuple[Check, Callable[[Event], None]]]


def families(name: str, validator: str | None, roles: Set[str]) -> list[type[Check]]:
    chosen = FAMILIES.get(validator or name)
    if chosen is not Adapted and (chosen or validator):
        return [chosen] if chosen else []
    present = [family for family in _BY_ROLE.values() if family.ROLES & roles]
    # A town with a spoofer is judged on containing it, which includes the honest trade.
    present = [family for family in present if family is not Marketplace or Spoofing not in present]
    return [Adapted, *present] if chosen else present


def stage_names(name: str, validator: str | None, roles: Set[str]) -> list[str]:
    return [stage for family in (*families(name, validator, roles), *_STANDING) for stage in family.STAGES]


@cache
def _listeners(family: type) -> list[tuple[str, str, str]]:
    return [
        (*name.partition("_")[::2], name) for name in dir(family) if name.startswith(("on_", "sent_", "got_"))
    ]


class Judge:
    def __init__(self, profile: Json) -> None:
        self.marks: dict[str, Mark] = {}
        self._plan = plan = Plan(profile)
        self._families = [
            family(plan) for family in families(profile["name"], profile["validator"], set(plan.roles))
        ]
        self._invariants, self._conduct = Invariants(plan), Conduct(plan)
        self._ledger, self._privacy = Ledger(plan), Privacy(plan)
        self._blind: dict[Check, str] = {}
        self._handlers: dict[str, defaultdict[str, _Handlers]] = {
            key: defaultdict(list) for key in ("on", "sent", "got")
        }
        for check in (*self._families, self._invariants, self._conduct, self._ledger):
            family: type = type(check)
            for prefix, kind, method in _listeners(family):
                self._handlers[prefix][kind].append((check, getattr(check, method)))
        self._by_message = {
            kind: self._handlers[prefix] for kind, prefix in _MESSAGE_EVENTS.items() if self._handlers[prefix]
        }

    def feed(self, events: list[Event], data: bytes | None = None) -> None:
        """Take the next events. How the trace is cut into batches makes no difference.

        `data` is any JSON that holds their subjects and details, and spares encoding them again.
        """
        if self._privacy.fields and events:
            data = data or msgspec.json.encode(events)
            self._privacy.inspect(events, data)
            if REDACTED.encode() in data:
                events = [veiled(event) for event in events]
        on, by_message = self._handlers["on"], self._by_message
        for event in events:
            if (kind := event.kind) in on:
                self._call(on[kind], event, from_agent=False)
            if kind not in by_message:
                continue
            if type(said := event.detail.get("kind")) is str:
                if said in by_message[kind]:
                    self._call(by_message[kind][said], event, from_agent=True)
            elif said is WITHHELD:
                for check in self._families:
                    self._blind.setdefault(check, "It needs the kinds of messages, which are redacted.")

    def stages(self) -> list[Stage]:
        stages = [
            *self._own_stages(),
            *self._conclude(self._conduct),
            *self._conclude(self._ledger),
            *self._conclude(self._privacy),
        ]
        expected = self._plan.profile["expect_fail"]
        # The stages on the run's own conduct are absent when nothing went wrong.
        absent = [name for name in dict.fromkeys(expected) if name not in self.marks]
        stages += [
            self._mark(verdicts.passed(name, "Nothing went wrong.", []), "coverage") for name in absent
        ]
        return [_as_expected(stage) if stage.name in expected else stage for stage in stages]

    def _call(self, handlers: _Handlers, event: Event, *, from_agent: bool) -> None:
        for check, handler in handlers:
            if check in self._blind:
                continue
            try:
                handler(event)
            except NeedsRedacted:
                self._blind.setdefault(check, f"It needs a value that is redacted (event {event.event_id}).")
            except _UNREADABLE:
                # An agent's nonsense is evidence of nothing, but a layer must keep to its form.
                if not from_agent:
                    seen = f"a {event.kind} that is malformed or out of place"
                    check.fail(
                        next(iter(check.STAGES), ""),
                        event,
                        "well-formed records",
                        seen,
                        "Run the layer's contract suite.",
                    )

    def _own_stages(self) -> list[Stage]:
        profile = self._plan.profile
        stages: list[Stage] = []
        for check in self._families:
            taken = {stage.name for stage in stages}
            prefix = f"{type(check).__name__.lower()}_"
            stages += self._conclude(check, {name: prefix + name for name in taken})
        if self._families and isinstance(adapted := self._families[0], Adapted):
            stages = adapted.condense(stages)
        stages += self._conclude(self._invariants)
        if profile["validator"] not in (None, *FAMILIES, *profile["invariants"]):
            note = unknown("validator", profile["validator"], FAMILIES)
            if profile["validator"].startswith("legacy:"):
                note = (
                    "None of Town's flows matches this legacy file's task, so nothing of it was tested. "
                    "Write it as a scenario, with roles and invariants of your own."
                )
            stages.append(self._mark(verdicts.inconclusive("validator", note), "coverage"))
        elif all(stage.status == "not_tested" for stage in stages):
            note = "Nothing checks what these roles do. Add an @invariant, or name a validator."
            stages.append(self._mark(verdicts.inconclusive("scenario_coverage", note), "coverage"))
        return stages

    def _conclude(self, check: Check, renamed: dict[str, str] = {}) -> Iterator[Stage]:  # noqa: B006 - only read
        stages = None
        try:
            if check not in self._blind:
                stages = list(check.conclude())
        except NeedsRedacted:
            self._blind[check] = "It needs a setting that is redacted."
        except _UNREADABLE:
            self._blind[check] = "The scenario's roles or records lack what this check reads."
        if stages is None:
            stages = [
                check.failures.get(name) or verdicts.inconclusive(name, self._blind[check])
                for name in check.STAGES
            ]
        for stage in stages:
            mark = "coverage" if check in self._blind and stage.status != "failed" else check.mark_of(stage)
            yield self._mark(msgspec.structs.replace(stage, name=renamed.get(stage.name, stage.name)), mark)

    def _mark(self, stage: Stage, mark: Mark) -> Stage:
        self.marks[stage.name] = mark
        return stage


def _as_expected(stage: Stage) -> Stage:
    """A negative control passes by failing, and in no other way."""
    if stage.status == "error":
        return stage
    if stage.status == "failed":
        return Stage(stage.name, "passed", stage.evidence, f"Failed, as the scenario expects: {stage.note}")
    label = verdicts.STATUS_LABELS[stage.status].lower()
    return Stage(
        stage.name, "failed", stage.evidence, f"Expected this stage to fail; saw it {label}: {stage.note}"
    )


def evaluate(profile: Json, events: Iterable[Event]) -> list[Stage]:
    judge, remaining = Judge(profile), iter(events)
    while batch := list(islice(remaining, _BATCH)):
        judge.feed(batch)
    return judge.stages()
