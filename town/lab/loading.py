"""From a scenario file and a command's options to a `Setup` that is ready to run, or to one clear error."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace as with_fields

from town.agents.api import Agent
from town.base import yaml_values
from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.shapes import ShapeError
from town.lab import validation
from town.lab.checks.judge import FAMILIES
from town.lab.decorators import Invariant
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.plugins import Catalog
from town.lab.scenario import Roster, Scenario
from town.modes import read_profile


@dataclass(frozen=True)
class Setup:
    """A checked scenario, with the code behind each name in it."""

    scenario: Scenario
    catalog: Catalog
    layers: dict[str, type]
    roles: dict[str, Callable[[], Agent]]
    invariants: dict[str, Invariant]

    @property
    def plugin_layers(self) -> list[str]:
        return [
            f"{layer}={name}"
            for layer, name in self.scenario.layers.items()
            if name not in STOCK_LAYERS[layer]
        ]

    @property
    def has_plugin_layers(self) -> bool:
        return bool(self.catalog.sources and self.plugin_layers)

    def but(self, **changes: Any) -> Setup:
        """The same town with another `seed`, `faults` or `max_time`. Nothing is checked again."""
        return replace(self, scenario=with_fields(self.scenario, **changes))

    def to_yaml(self, folder: Path) -> str:
        """A scenario file for `folder` that gives this same run with no options. It is not redacted."""
        chosen = {
            layer: name for layer, name in self.scenario.layers.items() if name != DEFAULT_LAYERS[layer]
        }
        files = [os.path.relpath(path, folder.resolve()) for path in self.catalog.files]
        document = msgspec.json.decode(
            msgspec.json.encode(with_fields(self.scenario, layers=chosen, plugin_files=files))
        )
        return yaml_values.dump(document)


def load(
    target: str | Path,
    *,
    seed: int | None = None,
    layers: Mapping[str, str] = {},
    plugins: Sequence[Path] = (),
) -> Setup:
    """Read a bundled scenario or a file, and run its plugin files. Raises `InputError`."""
    document = read_profile(locate(str(target), "scenario", bundled("scenarios")), "lab")
    if isinstance(document.value.get("agents"), dict):
        from town.lab.legacy import adapt

        scenario = adapt(document)
    else:
        scenario = document.convert(Scenario)
    catalog = Catalog()
    for index, name in enumerate(scenario.plugin_files):
        if not (path := document.path.parent / name).is_file():
            raise document.error(
                ("plugin_files", index), f"there is no file {path}. Paths start at the scenario's folder."
            )
        catalog.load_file(path)
    for path in plugins:
        catalog.load_file(path)
    try:
        validation.choose_layers(layers, catalog)
    except ShapeError as error:
        raise InputError(f"{error.path[-1]}={layers[str(error.path[-1])]}: {error}") from None
    scenario = with_fields(
        scenario, seed=scenario.seed if seed is None else seed, layers=scenario.layers | dict(layers)
    )
    try:
        return prepare(scenario, catalog)
    except ShapeError as error:
        raise document.error(error.path, str(error)) from None


def prepare(scenario: Scenario, catalog: Catalog | None = None) -> Setup:
    """Check a scenario against the plugins at hand, and fill in its defaults. Raises `ShapeError`."""
    catalog = catalog or Catalog()
    invariants = dict.fromkeys([*scenario.invariants, *catalog.standing_invariants])
    if scenario.validator not in (None, *FAMILIES) and catalog.find("invariant", scenario.validator or ""):
        invariants[scenario.validator or ""] = None
    names, roster = validation.fault_targets(scenario), Roster(scenario)
    for index, fault in enumerate(scenario.faults):
        validation.check_fault(roster, ("faults", index), fault, names)
    roles = {
        entry.role: validation.require(catalog, "role", entry.role, ("agents", index, "role"))
        for index, entry in enumerate(scenario.agents)
    }
    agents = [validation.cast(entry, roles[entry.role], index) for index, entry in enumerate(scenario.agents)]
    scenario = with_fields(
        scenario, agents=agents, layers=DEFAULT_LAYERS | scenario.layers, invariants=list(invariants)
    )
    checks = {
        name: validation.require(catalog, "invariant", name, ("invariants", i))
        for i, name in enumerate(invariants)
    }
    validation.check_stages(scenario)
    return Setup(scenario, catalog, validation.choose_layers(scenario.layers, catalog), roles, checks)
