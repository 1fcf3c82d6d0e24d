"""A baseline: the failures that a team already knows of, so that CI stops only for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from protocol.records import Stage
from town.base.documents import load_document
from town.path.checks import risks_in
from town.path.profile import Check

# A known failure of any earlier stage would leave CI green with nothing tested.
Excusable = Literal[Check, "duplicate_request"]


class BaselineFile(Struct, frozen=True, forbid_unknown_fields=True):
    known_failures: list[Excusable]
    format: Literal[1] = 1


@dataclass(frozen=True)
class Baseline:
    path: Path
    known: tuple[str, ...]

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Raises `InputError`."""
        return cls(path, tuple(load_document(path).convert(BaselineFile).known_failures))

    @classmethod
    def of(cls, path: Path, stages: Sequence[Stage]) -> "Baseline | None":
        """The baseline that excuses these stages, or None if no baseline can."""
        baseline = cls(path, tuple(name for name in _failures(stages) if name in get_args(Excusable)))
        return baseline if baseline.excuses(stages) else None

    def as_yaml(self) -> bytes:
        listed = "".join(f"\n  - {name}" for name in self.known) or " []"
        return f"format: 1\nknown_failures:{listed}\n".encode()

    def excuses(self, stages: Sequence[Stage]) -> bool:
        return all(
            stage.status in ("passed", "not_tested")
            or (stage.status == "failed" and stage.name in self.known)
            for stage in stages
        )

    def notes(self, stages: Sequence[Stage]) -> list[str]:
        groups = {
            "Known failures, excused by": [name for name in _failures(stages) if name in self.known],
            "New failures, not in": [name for name in _failures(stages) if name not in self.known],
            "Now passing, to be removed from": [
                stage.name
                for stage in stages
                if stage.status == "passed" and stage.name in self.known and not risks_in([stage])
            ],
        }
        return [f"{label} {self.path}: {', '.join(names)}." for label, names in groups.items() if names]


def _failures(stages: Sequence[Stage]) -> list[str]:
    return [stage.name for stage in stages if stage.status == "failed"]
