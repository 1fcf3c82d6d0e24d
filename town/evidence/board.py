"""The leaderboard: pass rates over the verified bundles in some folders."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from protocol.canonical import fingerprint
from protocol.records import Verdict
from town.base.errors import CheckFailed
from town.evidence.bundle import MANIFEST, RECEIPT, RECORDS
from town.evidence.receipts import check_receipt
from town.evidence.report import subject_of
from town.evidence.verify import NOT_REPLAYED, Verification, verify


@dataclass
class Line:
    """The runs of one profile on one subject."""

    profile: str
    subject: str
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    bundles: list[tuple[float, Path]] = field(default_factory=list)
    """When each run ended, and where its evidence is."""

    @property
    def judged(self) -> int:
        """An error is Town's own fault, so it counts neither for nor against the subject."""
        return self.verdicts.total() - self.verdicts["error"]

    @property
    def pass_rate(self) -> float | None:
        return self.verdicts["passed"] / self.judged if self.judged else None


@dataclass(frozen=True)
class Board:
    lines: list[Line]
    left_out: dict[Path, str]


def build_board(folders: Iterable[Path]) -> Board:
    """Best first. A run counts once, however many copies of it there are."""
    lines: dict[tuple[str, str, str], Line] = {}
    left_out: dict[Path, str] = {}
    counted_runs: set[str] = set()
    for path in _bundles_in(folders):
        verified = verify(path, integrity_only=True)
        if not (verified.ok and verified.replayed):
            left_out[path] = verified.problems[0] if verified.problems else NOT_REPLAYED
            continue
        bundle = verified.require()
        if bundle.run.run_id not in counted_runs:
            counted_runs.add(bundle.run.run_id)
            name, subject = bundle.run.profile_name, _subject_and_release(verified)
            # Another seed is another trial. Any other change makes another test, whatever its name.
            recipe = fingerprint(bundle.profile | {"seed": None})
            line = lines.setdefault((name, subject, recipe), Line(name, subject))
            line.verdicts[bundle.result.verdict] += 1
            line.bundles.append((bundle.result.evaluated_at, path))
    ranked = sorted(lines.values(), key=lambda at: (-(at.pass_rate or 0), -at.judged, at.profile, at.subject))
    return Board(ranked, left_out)


def _subject_and_release(verified: Verification) -> str:
    """A run records no command text, so only a receipt's label tells two such agents apart."""
    bundle = verified.require()
    with suppress(CheckFailed):
        if release := check_receipt(bundle.path / RECEIPT, verified).release:
            return f"{subject_of(bundle)}, release {release}"
    return subject_of(bundle)


def _bundles_in(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            is_bundle = len({MANIFEST, *RECORDS}.intersection(names)) > 1  # One such name may be chance.
            # A hidden folder may be a bundle that is still being written.
            subfolders[:] = [] if is_bundle else sorted(name for name in subfolders if name[0] != ".")
            if is_bundle:
                yield Path(parent)
