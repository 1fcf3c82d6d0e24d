"""From a scenario file and a command's options to a `Setup` that is ready to run, or to one clear error."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace as with_fields

from town.agents.api import Agent
from town.base.documents import load_document
from town.base.errors import InputError
from town.base.places import bundled
from town.base.shapes import Misfit, ValuePath, fit
from town.base.text import excerpt, nearest, unknown
from town.evidence.evaluators.lab.judge import FAMILIES, stage_names
from town.lab.faults import Byzantine, Crash, Fault, Partition
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.plugins import Catalog, Invariant
from town.lab.roles.base import Settings
from town.lab.scenario import AGENTS_MAX, AgentEntry, Roster, Scenario

_NEAR_MISS = 0.8
_SUGGESTIONS_MAX = 10_000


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
        import yaml

        chosen = {
            layer: name for layer, name in self.scenario.layers.items() if name != DEFAULT_LAYERS[layer]
        }
        files = [os.path.relpath(path, folder.resolve()) for path in self.catalog.files]
        document = msgspec.json.decode(
            msgspec.json.encode(with_fields(self.scenario, layers=chosen, plugin_files=files))
        )

        class Dumper(yaml.SafeDumper):
            """Quotes whatever our stricter reader would take for a number or a word, such as 1e3 or nULL."""

        Dumper.add_implicit_resolver("!other", re.compile(r"(?i)[-+.\d]|(true|false|null)$"), None)
        return yaml.dump(
            document, Dumper=Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
        )


def locate(target: str) -> Path:
    """The file of a bundled scenario, or the file that the user named."""
    scenarios = bundled("scenarios")
    if target.lower() in scenarios:
        return scenarios[target.lower()]
    if not Path(target).exists() and not Path(target).suffix and os.sep not in target:
        raise InputError(unknown("scenario", target, scenarios))
    return Path(target)


def load(
    target: str | Path,
    *,
    seed: int | None = None,
    layers: Mapping[str, str] = {},
    plugins: Sequence[Path] = (),
) -> Setup:
    """Read a bundled scenario or a file, and run its plugin files. Raises `InputError`."""
    document = load_document(locate(str(target)))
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
        _choose_layers(layers, catalog)
    except Misfit as misfit:
        raise InputError(f"{misfit.path[-1]}={layers[str(misfit.path[-1])]}: {misfit}") from None
    scenario = with_fields(
        scenario, seed=scenario.seed if seed is None else seed, layers=scenario.layers | dict(layers)
    )
    try:
        return prepare(scenario, catalog)
    except Misfit as misfit:
        raise document.error(misfit.path, str(misfit)) from None


def prepare(scenario: Scenario, catalog: Catalog | None = None) -> Setup:
    """Check a scenario against the plugins at hand, and fill in its defaults. Raises `Misfit`."""
    catalog = catalog or Catalog()
    invariants = dict.fromkeys([*scenario.invariants, *catalog.standing_invariants])
    if scenario.validator not in (None, *FAMILIES) and catalog.find("invariant", scenario.validator or ""):
        invariants[scenario.validator or ""] = None
    names, roster = _names(scenario), Roster(scenario)
    for index, fault in enumerate(scenario.faults):
        _check_fault(roster, ("faults", index), fault, names)
    roles = {
        entry.role: _require(catalog, "role", entry.role, ("agents", index, "role"))
        for index, entry in enumerate(scenario.agents)
    }
    agents = [_configure(entry, roles[entry.role], index) for index, entry in enumerate(scenario.agents)]
    scenario = with_fields(
        scenario, agents=agents, layers=DEFAULT_LAYERS | scenario.layers, invariants=list(invariants)
    )
    checks = {
        name: _require(catalog, "invariant", name, ("invariants", i)) for i, name in enumerate(invariants)
    }
    _check_stages(scenario)
    return Setup(scenario, catalog, _choose_layers(scenario.layers, catalog), roles, checks)


def _require(catalog: Catalog, place: str, name: str, at: ValuePath) -> Any:
    if (found := catalog.find(place, name)) is None:
        what = f"{place} plugin" if place in DEFAULT_LAYERS else place
        raise Misfit(at, f"{unknown(what, name, catalog.places[place])} Load your own with --plugin FILE.")
    return found


def _choose_layers(layers: Mapping[str, str], catalog: Catalog) -> dict[str, type]:
    for layer in layers:
        if layer not in DEFAULT_LAYERS:
            raise Misfit(("layers", layer), unknown("layer", layer, DEFAULT_LAYERS))
    return {layer: _require(catalog, layer, name, ("layers", layer)) for layer, name in layers.items()}


def _names(scenario: Scenario) -> set[str]:
    """Every name that a fault may use."""
    if scenario.population > AGENTS_MAX:
        raise Misfit(("agents",), f"{scenario.population:,} agents are over the limit of {AGENTS_MAX:,}.")
    names: set[str] = set()
    for index, entry in enumerate(scenario.agents):
        own = dict.fromkeys([entry.name, *entry.names])
        if not entry.name.isprintable():
            raise Misfit(("agents", index, "name"), "a name cannot hold control characters. Remove them.")
        if repeated := next((name for name in own if name in names), None):
            raise Misfit(
                ("agents", index, "name"),
                f"the name {excerpt(repeated)} is repeated. Give each agent its own.",
            )
        names.update(own)
    return names


def _agents_named(fault: Fault) -> Iterator[tuple[ValuePath, str]]:
    if isinstance(fault, Partition):
        for side, group in enumerate(fault.groups):
            yield from ((("groups", side, place), name) for place, name in enumerate(group))
        return
    if isinstance(fault, Crash | Byzantine):
        yield ("agent",), fault.agent
    if not isinstance(fault, Crash):
        yield from (((key,), name) for key, name in (("from", fault.sender), ("to", fault.to)) if name)


def _check_fault(roster: Roster, at: ValuePath, fault: Fault, names: set[str]) -> None:
    grouped: set[str] = set()
    for path, name in _agents_named(fault):
        if name not in names:
            raise Misfit(at + path, unknown("agent", name, sorted(names, key=len)[:_SUGGESTIONS_MAX]))
        if isinstance(fault, Partition):
            if not grouped.isdisjoint(members := roster.members(name)):
                raise Misfit(at + path, f"{excerpt(name)} is already in a group. List each agent once.")
            grouped.update(members)
    if isinstance(fault, Byzantine) and fault.sender:
        raise Misfit((*at, "from"), 'the sender is given by "agent". Remove "from".')


def _configure(entry: AgentEntry, role: type, index: int) -> AgentEntry:
    """Fit the config to the role's `Config`, with defaults. Other keys pass, unless near misses."""
    at: ValuePath = ("agents", index, "config")
    shape = getattr(role, "Config", Settings)
    known = {*shape.__struct_encode_fields__, *Settings.__struct_encode_fields__}
    for key in entry.config:
        if key not in known and (meant := nearest(key, known, cutoff=_NEAR_MISS)):
            raise Misfit(
                (*at, key),
                f"the role {entry.role} has no setting {excerpt(key)}. Did you mean {excerpt(meant)}?",
            )
    try:
        fit(entry.config, Settings)
        return with_fields(entry, config=entry.config | msgspec.to_builtins(fit(entry.config, shape)))
    except Misfit as misfit:
        raise Misfit(at + misfit.path, str(misfit)) from None


def _check_stages(scenario: Scenario) -> None:
    stock = stage_names(scenario.name, scenario.validator, {entry.role for entry in scenario.agents})
    if taken := next((name for name in scenario.invariants if name in stock), None):
        raise Misfit(
            ("invariants",), f"Town already has a stage {excerpt(taken)}. Give the invariant another name."
        )
    for index, name in enumerate(scenario.expect_fail):
        if name not in stock and name not in scenario.invariants:
            raise Misfit(("expect_fail", index), unknown("stage", name, [*stock, *scenario.invariants]))
