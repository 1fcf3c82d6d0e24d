"""Two runs that differ only in their rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from protocol.records import Event, Status
from town.base.errors import InputError
from town.evidence.bundle import Bundle
from town.lab.runs import Request, run


@dataclass(frozen=True)
class Row:
    """A stage that one run lacks has no status there."""

    name: str
    baseline: Status | None
    swapped: Status | None


@dataclass(frozen=True)
class Comparison:
    baseline: Bundle
    swapped: Bundle

    @property
    def swaps(self) -> dict[str, tuple[str, str]]:
        before, after = self.baseline.profile["layers"], self.swapped.profile["layers"]
        return {layer: (before[layer], after[layer]) for layer in before if before[layer] != after[layer]}

    @property
    def rows(self) -> list[Row]:
        left, right = (
            {s.name: s.status for s in side.result.stages} for side in (self.baseline, self.swapped)
        )
        return [Row(name, left.get(name), right.get(name)) for name in left | right]

    def first_difference(self) -> tuple[Event | None, Event | None] | None:
        """The first place where the traces part. A trace that has ended by then gives None."""
        for left, right in zip_longest(self.baseline.events(), self.swapped.events()):
            if _logical(left) != _logical(right):
                return left, right
        return None


def compare(request: Request, swaps: Mapping[str, str], out: Path) -> Comparison:
    """Raises `InputError` before either run starts."""
    requests = request, replace(request, layers={**request.layers, **swaps})
    setups = [side.load() for side in requests]
    if setups[0].scenario.layers == setups[1].scenario.layers:
        raise InputError(
            "--swap changes nothing: the scenario already uses that. `town layers` lists the others."
        )
    return Comparison(*(run(side, out, setup) for side, setup in zip(requests, setups, strict=True)))


def _logical(event: Event | None) -> object:
    return event and (event.at, event.observer, event.kind, event.subject, event.detail)
