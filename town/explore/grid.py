"""What a search tried: a cell for each kind of fault in each place."""

from typing import Any

from msgspec import Struct

from town.trials import Faults, Subject, TrialResult


class Cell(Struct, omit_defaults=True):
    place: str
    fault: str
    trials: int = 0
    """How many had it, alone or with other faults. With none, the search ended before its turn."""
    survived: int = 0
    """How many of them passed."""
    unjudged: int = 0
    """How many of them had it alone, and could not be judged."""
    symptoms: list[str] = []
    """The ids of what it broke alone, or as one of the fewest faults of a finding."""


class Grid:
    def __init__(self, subject: Subject, cells: list[Cell]) -> None:
        self._subject = subject
        self._cells = cells
        self._index: dict[tuple[str, str], Cell] = {}

    def offer(self, openings: Faults) -> None:
        self._cells_of(openings)

    def add(self, faults: Faults, result: TrialResult) -> None:
        """A broken trial with several faults blames none of them. Shrinking shows which matter."""
        for cell in self._cells_of(faults):
            cell.trials += 1
            cell.survived += result.verdict == "passed"
            cell.unjudged += result.verdict == "error" and len(faults) == 1
        for symptom in result.symptoms if len(faults) == 1 else ():
            self.blame(faults, symptom.id)

    def blame(self, faults: Faults, symptom_id: str) -> None:
        for cell in self._cells_of(faults):
            if symptom_id not in cell.symptoms:
                cell.symptoms.append(symptom_id)

    def _cells_of(self, faults: list[Any]) -> list[Cell]:
        keys = dict.fromkeys(map(self._subject.cell_of, faults))
        for key in keys:
            if key not in self._index:
                self._index[key] = Cell(*key)
                self._cells.append(self._index[key])
        return [self._index[key] for key in keys]
