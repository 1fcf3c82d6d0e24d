"""From a scenario file and a command's options to a `Setup` that is ready to run, or to one clear error."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict
from msgspec.structs import replace as with_fields

from town.agents.api import Agent
from town.base import yaml_values
from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.shapes import ShapeError, ValuePath, fit, format_path
from town.base.text import excerpt
from town.lab import validation
from town.lab.checks.judge import FAMILIES
from town.lab.decorators import Invariant, Measure
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.plugins import Catalog
from town.lab.scenario import Roster, Scenario
from town.lab.secrets import SOURCE_KEY, redacted_parts, with_secrets
from town.lab.settings import changed, plain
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

    @property
    def measures(self) -> dict[str, Measure]:
        return self.catalog.measures

    def but(self, settings: Mapping[str, Any] = {}, /, **changes: Any) -> Setup:
        """The same town with changes, given as plain data. Raises `InputError`.

        A keyword is a key of the scenario. `settings`, or `config=`, has names as `--set` takes them; under
        the name of an entry of `agents` it may hold a mapping of that entry's settings.
        """
        if not settings and changes.keys() == {"seed"} and type(changes["seed"]) is int:
            return self.unchecked(**changes)
        if not isinstance(config := changes.pop("config", {}), Mapping):
            raise InputError("config must be a mapping of settings to their values.")
        entries, named = {entry.name for entry in self.scenario.agents}, changes
        for name, value in {**config, **settings}.items():
            nested = name in entries and isinstance(value, Mapping)
            named |= {f"{name}.{key}": it for key, it in value.items()} if nested else {str(name): value}
        if "plugin_files" in named:
            raise InputError("plugin_files cannot be changed once they are loaded. Load the scenario again.")
        try:
            return prepare(fit(changed(self.scenario, named, self._reads), Scenario), self.catalog)
        except ShapeError as error:
            raise _misfit(error.path, str(error)) from None

    def _reads(self, role: str, key: str) -> bool:
        """The keys of a `Config` are in the entry already. One that nothing names would test nothing."""
        return not hasattr(self.roles.get(role), "Config") and not self.catalog.unnamed({key})

    def unchecked(self, **changes: Any) -> Setup:
        """As `but`, for values that are known to fit."""
        return replace(self, scenario=with_fields(self.scenario, **changes))

    def to_yaml(self, folder: Path, source: Path | None = None) -> str:
        """A scenario file for `folder` that gives this same run with no options.

        Given the `source` that the scenario was read from, it leaves what `redact_fields` hides there.
        """
        chosen = {
            layer: name for layer, name in self.scenario.layers.items() if name != DEFAULT_LAYERS[layer]
        }
        files = [os.path.relpath(path, folder.resolve()) for path in self.catalog.files]
        document = msgspec.json.decode(
            msgspec.json.encode(with_fields(self.scenario, layers=chosen, plugin_files=files))
        )
        if source is not None and self.scenario.redact_fields:
            document |= redacted_parts(self.scenario)
            document[SOURCE_KEY] = os.path.relpath(source.resolve(), folder.resolve())
        return yaml_values.dump(document)


def load(
    target: str | Path | Mapping[str, Any],
    *,
    seed: int | None = None,
    layers: Mapping[str, str] = {},
    plugins: Sequence[object] = (),
) -> Setup:
    """Read a bundled scenario, a file or a mapping, and run its plugin files. Raises `InputError`.

    Each of `plugins` is a file's path, or a decorated class or function.
    """
    scenario, folder, misfit = _read(target)
    catalog = Catalog()
    for index, name in enumerate(scenario.plugin_files):
        if not (path := folder / name).is_file():
            raise misfit(
                ("plugin_files", index), f"there is no file {path}. Paths start at the scenario's folder."
            )
        catalog.load_file(path)
    for plugin in [plugins] if isinstance(plugins, str | Path) else plugins:
        if isinstance(plugin, str | Path):
            catalog.load_file(Path(plugin))
        elif not catalog.add([plugin], "plugins"):
            raise InputError(f"plugins: {excerpt(plugin)} is neither a path nor marked as a plugin.")
    try:
        validation.choose_layers(layers, catalog)
    except ShapeError as error:
        raise InputError(f"{error.path[-1]}={layers[str(error.path[-1])]}: {error}") from None
    try:
        setup = prepare(with_fields(scenario, layers=scenario.layers | dict(layers)), catalog)
    except ShapeError as error:
        raise misfit(error.path, str(error)) from None
    return setup if seed is None else setup.but(seed=seed)


def _read(
    target: str | Path | Mapping[str, Any],
) -> tuple[Scenario, Path, Callable[[ValuePath, str], InputError]]:
    """The scenario, where its paths start, and what words an error in it."""
    if isinstance(target, Mapping):
        value = {"name": "scenario"} | plain({key: it for key, it in target.items() if key != "kind"})
        try:
            return fit(value, Scenario), Path(), _misfit
        except ShapeError as error:
            raise _misfit(error.path, str(error)) from None
    document = with_secrets(read_profile(locate(str(target), "scenario", bundled("scenarios")), "lab"))
    if isinstance(document.value.get("agents"), dict):
        from town.lab.legacy import adapt

        return adapt(document), document.path.parent, document.error
    return document.convert(Scenario), document.path.parent, document.error


def _misfit(at: ValuePath, problem: str) -> InputError:
    return InputError(f"{format_path(at)}: {problem}" if at else problem)


def prepare(scenario: Scenario, catalog: Catalog | None = None) -> Setup:
    """Check a scenario against the plugins at hand, and fill in its defaults. Raises `ShapeError`."""
    catalog = catalog or Catalog()
    scenario = fit(plain(asdict(scenario)), Scenario)  # Building a struct checks nothing.
    invariants = dict.fromkeys([*scenario.invariants, *catalog.standing_invariants])
    if scenario.validator not in (None, *FAMILIES) and catalog.find("invariant", scenario.validator or ""):
        invariants[scenario.validator or ""] = None
    names, roster = validation.fault_targets(scenario), Roster(scenario)
    for index, fault in enumerate(scenario.faults):
        validation.check_fault(roster, ("faults", index), fault, names)
    for index, name in enumerate(scenario.may_lie):
        validation.check_agent(("may_lie", index), name, names)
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
