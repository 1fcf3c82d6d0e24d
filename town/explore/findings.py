"""What a search reports."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from protocol.records import Stage, Verdict
from town.base.text import counted
from town.explore.grid import Cell
from town.trials import Faults, Severity, TrialResult


class Finding(Struct, kw_only=True):
    id: str
    """The stage and where it broke. It stays the same from one search to the next."""
    stage: str
    severity: Severity
    known: bool = False
    """Whether a baseline excuses it."""
    faults: Faults
    story: list[str]
    stages: list[Stage]
    """All those that broke."""
    trial: int
    found_with: int
    """How many faults it had before shrinking."""
    reproduced: int
    repeats: int
    file: str
    bundle: str
    rerun_command: str
    seed: int | None = None
    settings: dict[str, Any] = {}
    """What its file changes besides the faults, such as a count or the end."""
    clean_bundle: str | None = None
    """The same run with no faults."""

    @property
    def title(self) -> str:
        return f"{'Known ' * self.known}{self.severity.upper()} {self.id}"


class Oddity(Struct, frozen=True):
    trial: int
    faults: Faults
    note: str


class Searched(Struct):
    """How much a search saw."""

    fired: dict[str, int] = {}
    """By action, how many faults fired. Empty if the mode cannot tell."""
    behaviours: int = 0
    clean_behaviours: int = 0
    """How many of them the clean run reached."""
    last_trials: int = 0
    """A fifth of the trials."""
    new_in_last_trials: int = 0


class Report(Struct):
    """It is filled in as the search goes, so it is right after an interruption too."""

    subject: str
    folder: str
    seed: int
    trials_max: int
    trials: int = 0
    """Those with faults. Shrinking and confirming are not counted."""
    single_faults: int = 0
    """How many the clean run gave a place for."""
    exhausted: bool = False
    """Whether nothing was left to try."""
    searched: Searched = field(default_factory=Searched)
    clean_run: TrialResult | None = None
    clean_rerun_command: str | None = None
    """Given if the clean run did not pass."""
    findings: list[Finding] = []
    """Failures, then risks, each in the order found."""
    counterexample: Finding | None = None
    """The first failure."""
    notes: list[str] = []
    """What Town assumed, and what it could not see."""
    errors: list[Oddity] = []
    """Trials that could not be judged, such as those that hung or crashed their worker."""
    unconfirmed: list[Oddity] = []
    """Trials that broke, but never again under the subject's own limits."""
    grid: list[Cell] = []
    page: str | None = None
    """All of this as one HTML file."""

    def add(self, finding: Finding) -> None:
        """Of two with one id, the graver is kept, or else the earlier."""
        ranked = sorted([*self.findings, finding], key=lambda it: (it.severity == "risk", it.trial))
        firsts = {it.id: it for it in reversed(ranked)}
        self.findings = [it for it in ranked if firsts[it.id] is it]
        self.counterexample = next((it for it in self.findings if it.severity == "failure"), None)

    def blocking(self, *, strict: bool = False) -> Iterator[Finding]:
        """The findings that fail the search."""
        return (it for it in self.findings if not it.known and (strict or it.severity == "failure"))

    def verdict(self, *, strict: bool = False) -> Verdict:
        if (clean := self.clean_run.verdict if self.clean_run else "incomplete") != "passed":
            return clean
        return "failed" if any(self.blocking(strict=strict)) else "incomplete" if self.errors else "passed"

    def passed(self, *, strict: bool = False) -> bool:
        return self.verdict(strict=strict) == "passed"

    def conclusion(self) -> str:
        """What follows the verdict."""
        if self.clean_run is None or self.clean_run.verdict != "passed":
            return "fix the clean run first"
        kinds = ["known finding" if it.known else it.severity for it in self.findings]
        found = ", ".join(counted(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))
        reach = (
            "every single fault and pair" if self.exhausted else f"seed {self.seed}; --trials goes further"
        )
        if self.trials < self.single_faults:
            reach = f"fewer than its {self.single_faults:,} single faults; --trials goes further"
        found = found or ("no finding" if self.errors or self.unconfirmed else "nothing broke it")
        return f"{found} in {counted(self.trials, 'trial')} ({reach})"
