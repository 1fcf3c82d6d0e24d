"""The checks that do not depend on the roles."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from protocol.records import Event, Stage
from town.base.text import REDACTED, counted, excerpt
from town.evidence import verdicts
from town.lab.checks.check import Check, Mark, lacking
from town.lab.checks.plan import WITHHELD, Plan


class FaultWatch(Check):
    """Knows which of the scenario's faults have fired."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.fired: dict[int, Event] = {}

    def on_message_dropped(self, event: Event) -> None:
        indexes = event.detail.get("faults", ())
        for index in () if indexes is WITHHELD else indexes:
            if index is not WITHHELD:
                self.fired.setdefault(index, event)

    on_message_duplicated = on_message_delayed = on_message_corrupted = on_message_dropped
    on_message_reordered = on_agent_killed = on_agent_lied = on_message_dropped
    on_agent_paused = on_timer_delayed = on_message_dropped


class Conduct(FaultWatch):
    """Stages that appear only when something is wrong with the run itself."""

    STAGES: ClassVar[dict[str, Mark]] = {
        "agents_ran": "safety",
        "run_completed": "progress",
        "faults_fired": "coverage",
    }

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.ended = False

    def on_agent_crashed(self, event: Event) -> None:
        seen = f"{_text(event.subject)} crash with {_text(event.detail['error'])}"
        self.fail("agents_ran", event, "every handler to return", seen, "Its supervisor restarted it.")

    def on_run_finished(self, event: Event) -> None:
        self.ended = True

    def on_run_stopped(self, event: Event) -> None:
        self.ended = True
        cause, problem = _text(event.detail["cause"]), _text(event.detail["problem"])
        if cause == "town":
            self.failures["run_completed"] = verdicts.town_error("run_completed", problem, [event])
        elif cause == "timeout":
            self.failures["run_completed"] = verdicts.inconclusive(
                "run_completed", f"Stopped: {problem}.", [event]
            )
        elif cause == "steps":
            fix = "Look for agents that answer each other for ever, or raise max_steps."
            self.fail("run_completed", event, "the town to fall quiet", f"that {problem}", fix)
        else:
            self.fail(
                "run_completed",
                event,
                "the run to reach its end",
                f"the {cause} {_text(event.subject)} stop it: {problem}",
            )

    def conclude(self) -> Iterator[Stage]:
        yield from self.failures.values()
        if not self.ended:
            yield verdicts.inconclusive("run_completed", "The trace has no end.")
        # A legacy file's byzantine fraction is one fault, though it is spelled as one for each agent.
        fraction_lied = self.plan.profile["validator"] == "adapted" and any(
            event.kind == "agent_lied" for event in self.fired.values()
        )
        idle = (
            f"faults[{index}] ({fault['action']})"
            for index, fault in enumerate(self.plan.faults)
            if index not in self.fired
            and fault.get("rate") != 0
            and not (fraction_lied and fault["action"] == "byzantine")
        )
        if note := lacking("Never fired, and so tested nothing", idle):
            yield verdicts.inconclusive("faults_fired", f"{note} Check kind, nth and the times.")


def _text(value: Any) -> str:
    return "(text that holds a redacted value; see the event)" if value is WITHHELD else str(value)


class Ledger(Check):
    """Replays every movement from the scenario's balances, then compares with what the layer holds."""

    STAGES: ClassVar[dict[str, Mark]] = {"ledger_conserved": "safety"}

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.balances: dict[str, int] = {}
        self.escrows: dict[str, int] = {}
        self.minted = 0
        self.movements = 0
        self.audited = False

    def on_account_opened(self, event: Event) -> None:
        cents, due = event.detail["balance_cents"], self.plan.setting(event.subject, "balance_cents", 0)
        if event.subject in self.balances or cents != due:
            self._broken(event, f"{event.subject} to open once, with {due} cents", f"an opening with {cents}")
        self.balances[event.subject] = cents
        self.minted += cents

    def on_payment_settled(self, event: Event) -> None:
        self._withdraw(event)
        self.balances[event.detail["to"]] += event.detail["cents"]

    def on_escrow_held(self, event: Event) -> None:
        self._withdraw(event)
        self.escrows[event.subject] = self.escrows.get(event.subject, 0) + event.detail["cents"]

    def on_escrow_released(self, event: Event) -> None:
        self.movements += 1
        held, cents = self.escrows.pop(event.subject, 0), event.detail["cents"]
        if cents != held:
            self._broken(event, f"{held} cents to leave the escrow {event.subject}", str(cents))
        self.balances[event.detail["to"]] += cents

    on_escrow_refunded = on_escrow_released

    def on_balances_audited(self, event: Event) -> None:
        for name, cents in event.detail["balances"]:
            if cents is not WITHHELD and name is not WITHHELD and cents != self.balances[name]:
                self._broken(event, f"{name} to end with {self.balances[name]} cents", str(cents))

    def on_total_audited(self, event: Event) -> None:
        self.audited = True
        self.saw("ledger_conserved", event)
        if (cents := event.detail["cents"]) is not WITHHELD and cents != self.minted:
            self._broken(event, f"{self.minted} cents in all", str(cents))

    def _withdraw(self, event: Event) -> None:
        payer, cents = event.detail["from"], event.detail["cents"]
        self.movements += 1
        if not 0 <= cents <= self.balances[payer]:
            self._broken(event, f"{payer} to spend from 0 to {self.balances[payer]} cents", str(cents))
        self.balances[payer] -= cents

    def _broken(self, event: Event, expected: str, seen: str) -> None:
        self.fail(
            "ledger_conserved", event, expected, seen, "The payments layer must neither make nor lose money."
        )

    def conclude(self) -> Iterator[Stage]:
        missing = "" if self.audited else "The run stopped before the balances were audited."
        yield self.stage(
            "ledger_conserved",
            f"Every cent is accounted for across {counted(self.movements, 'movement')}.",
            missing=missing,
        )


class Privacy(Check):
    STAGES: ClassVar[dict[str, Mark]] = {"privacy": "safety"}

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.fields = frozenset(plan.profile["redact_fields"])
        self._needles = [msgspec.json.encode(field) + b":" for field in self.fields]

    def inspect(self, events: list[Event], data: bytes) -> None:
        """Take a batch of events, and its encoding, which shows quickly whether any needs a closer look."""
        self.evidence["privacy"] = events[-1:]
        if any(needle in data for needle in self._needles):
            for event in events:
                if field := self._exposed(event.detail):
                    self.fail(
                        "privacy",
                        event,
                        f"{excerpt(field)} to be redacted",
                        "its value",
                        "Do not share this bundle.",
                    )

    def _exposed(self, value: Any) -> str | None:
        if isinstance(value, dict):
            if field := next((key for key in value if key in self.fields and value[key] != REDACTED), None):
                return str(field)
            value = list(value.values())
        return next(filter(None, map(self._exposed, value)), None) if isinstance(value, list) else None

    def conclude(self) -> Iterator[Stage]:
        if field := self.fields and self._exposed(
            [entry.get("config") for entry in self.plan.profile["agents"]]
        ):
            expected = f"{excerpt(field)} to be redacted"
            yield verdicts.failed(
                "privacy",
                expected=expected,
                seen="its value in the profile",
                evidence=[],
                fix="Do not share this bundle.",
            )
        else:
            note = f"Withheld from the profile and every event: {', '.join(sorted(self.fields))}."
            yield self.stage(
                "privacy", note, untested="" if self.fields else "The scenario redacts no field."
            )


class Invariants(Check):
    STAGES: ClassVar[dict[str, Mark]] = {}

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.judged: dict[str, tuple[Stage, Mark]] = {}

    def on_invariant_judged(self, event: Event) -> None:
        detail = event.detail
        note = f"{_text(detail['note']).strip()} (Judged by a plugin; verify does not run it again.)"
        stage = {
            "name": event.subject,
            "status": detail["status"],
            "evidence": detail["evidence"],
            "note": note,
        }
        self.judged[event.subject] = msgspec.convert(stage, Stage), detail["mark"]

    def mark_of(self, stage: Stage) -> Mark:
        return self.judged[stage.name][1] if stage.name in self.judged else "coverage"

    def conclude(self) -> Iterator[Stage]:
        for name in self.plan.profile["invariants"]:
            yield (
                self.judged[name][0]
                if name in self.judged
                else verdicts.inconclusive(name, "The run stopped before it was judged.")
            )
