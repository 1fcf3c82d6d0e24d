"""Which of a profile's faults is due."""

from collections import Counter
from collections.abc import Container

from town.surround.faults import Fault
from town.surround.history import Recorder


class Schedule:
    def __init__(self, history: Recorder) -> None:
        self._history = history
        self._armed = dict(enumerate(history.profile.faults))
        self._lasting: dict[str, Fault] = {}
        self._counts: Counter[tuple[str, bool]] = Counter()

    def count(self, place: str, *, at_start: bool = False) -> int:
        self._counts[place, at_start] += 1
        return self._counts[place, at_start]

    def due(self, place: str, nth: int, own: Container[str] = (), *, at_start: bool = False) -> list[Fault]:
        """A call can be spoiled in only one way, so a second such fault waits for the next."""

        def fits(fault: Fault) -> bool:
            return not fault.kind.is_own or fault.action in own

        faults = [self._lasting[place]] if place in self._lasting and fits(self._lasting[place]) else []
        for index, fault in list(self._armed.items()):
            is_spoiled = fault.kind.spoil and any(it.kind.spoil for it in faults)
            is_here = (fault.at, fault.at_start) == (place, at_start) and fits(fault)
            if is_here and fault.nth <= nth and not is_spoiled:
                faults.append(self._armed.pop(index))
                self._history.record("fault_fired", {"index": index, "fault": fault})
                if fault.lasting or fault.kind.lasts:
                    self._lasting[place] = fault
        return faults

    def note_impossible(self, fault: Fault) -> None:
        self._history.record("fault_impossible", {"fault": fault})

    def lift(self) -> None:
        self._lasting.clear()

    def disarm(self) -> None:
        self._armed.clear()
