"""Two runs that differ only in their rules or settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from protocol.records import Event, Status
from town.base.errors import InputError
from town.base.setting_values import parse_setting, spell_setting
from town.base.text import nearest
from town.evidence.bundle import Bundle
from town.lab.layers import DEFAULT_LAYERS
from town.lab.runs import Request, run
from town.lab.settings import value_of

_NEAR_MISS = 0.85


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
    requests: tuple[Request, Request]

    @property
    def swaps(self) -> dict[str, tuple[str, str]]:
        before, after = self.baseline.profile["layers"], self.swapped.profile["layers"]
        layers = {layer: (before[layer], after[layer]) for layer in before if before[layer] != after[layer]}
        old, new = (request.settings for request in self.requests)
        return layers | {
            name: (spell_setting(value_of(self.baseline.profile, name)), spell_setting(value))
            for name, value in new.items()
            if name not in old or old[name] != value
        }

    @property
    def measures(self) -> dict[str, tuple[float | None, float | None]]:
        """Those that plugins declare."""
        before, after = (side.run.config["measures"] for side in (self.baseline, self.swapped))
        return {name: (value, after[name]) for name, value in before.items()}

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
    """Each swap is of a layer or a setting. Raises `InputError` before either run starts."""
    layers = {name: text for name, text in swaps.items() if nearest(name, DEFAULT_LAYERS, cutoff=_NEAR_MISS)}
    settings = {name: parse_setting(name, text) for name, text in swaps.items() if name not in layers}
    swapped = replace(request, layers={**request.layers, **layers}, settings={**request.settings, **settings})
    requests = request, swapped
    setups = [side.load() for side in requests]
    if setups[0].scenario == setups[1].scenario:
        raise InputError(
            "--swap changes nothing: the scenario already uses that. `town layers` lists the others."
        )
    return Comparison(run(request, out, setups[0]), run(swapped, out, setups[1]), requests)


def _logical(event: Event | None) -> object:
    return event and (event.at, event.observer, event.kind, event.subject, event.detail)
