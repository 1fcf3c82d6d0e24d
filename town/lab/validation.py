"""The checks on a scenario that its type cannot express. Each raises `ShapeError`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace as with_fields

from town.base.shapes import ShapeError, ValuePath, fit
from town.base.text import excerpt, nearest, unknown
from town.lab.checks.judge import stage_names
from town.lab.checks.plan import AGENTS_MAX
from town.lab.faults import Byzantine, Fault, MessageFault, Partition
from town.lab.layers import DEFAULT_LAYERS, unknown_layer
from town.lab.plugins import Catalog
from town.lab.roles import STOCK_ROLES
from town.lab.roles.base import Settings
from town.lab.scenario import AgentEntry, Roster, Scenario

_STOCK_NAMES: dict[type, str] = {role: name for name, role in STOCK_ROLES.items()}
_NEAR_MISS = 0.8
_SUGGESTIONS_MAX = 10_000


def require(catalog: Catalog, place: str, name: str, at: ValuePath) -> Any:
    if (found := catalog.find(place, name)) is None:
        what = f"{place} plugin" if place in DEFAULT_LAYERS else place
        raise ShapeError(
            at, f"{unknown(what, name, catalog.places[place])} Load your own with --plugin FILE."
        )
    return found


def choose_layers(layers: Mapping[str, str], catalog: Catalog) -> dict[str, type]:
    for layer in layers:
        if layer not in DEFAULT_LAYERS:
            raise ShapeError(("layers", layer), unknown_layer(layer))
    return {layer: require(catalog, layer, name, ("layers", layer)) for layer, name in layers.items()}


def fault_targets(scenario: Scenario) -> set[str]:
    """Every name that a fault may use."""
    if scenario.population > AGENTS_MAX:
        raise ShapeError(("agents",), f"{scenario.population:,} agents are over the limit of {AGENTS_MAX:,}.")
    names: set[str] = set()
    for index, entry in enumerate(scenario.agents):
        own = dict.fromkeys([entry.name, *entry.names])
        if not entry.name.isprintable():
            raise ShapeError(("agents", index, "name"), "a name cannot hold control characters. Remove them.")
        if repeated := next((name for name in own if name in names), None):
            raise ShapeError(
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
    if isinstance(fault, Byzantine) or not isinstance(fault, MessageFault):
        yield ("agent",), fault.agent
    if isinstance(fault, MessageFault):
        yield from (((key,), name) for key, name in (("from", fault.sender), ("to", fault.to)) if name)


def check_agent(at: ValuePath, name: str, names: set[str]) -> None:
    if name not in names:
        raise ShapeError(at, unknown("agent", name, sorted(names, key=len)[:_SUGGESTIONS_MAX]))


def check_fault(roster: Roster, at: ValuePath, fault: Fault, names: set[str]) -> None:
    grouped: set[str] = set()
    for path, name in _agents_named(fault):
        check_agent(at + path, name, names)
        if isinstance(fault, Partition):
            if not grouped.isdisjoint(members := roster.members(name)):
                raise ShapeError(at + path, f"{excerpt(name)} is already in a group. List each agent once.")
            grouped.update(members)
    if isinstance(fault, Byzantine) and fault.sender:
        raise ShapeError((*at, "from"), 'the sender is given by "agent". Remove "from".')


def cast(entry: AgentEntry, role: type, index: int) -> AgentEntry:
    """Settle the entry's config, and which stock role's checks judge a role of the user's own."""
    entry = _configure(entry, role, index)
    ancestors = (_STOCK_NAMES[base] for base in role.__mro__ if base in _STOCK_NAMES)
    judged_as = entry.judged_as or next(ancestors, entry.role)
    if judged_as == entry.role:
        return entry
    if judged_as not in STOCK_ROLES:
        raise ShapeError(("agents", index, "judged_as"), unknown("stock role", judged_as, STOCK_ROLES))
    return _configure(
        with_fields(entry, judged_as=judged_as), STOCK_ROLES[judged_as], index, near_misses=False
    )


def _configure(entry: AgentEntry, role: type, index: int, *, near_misses: bool = True) -> AgentEntry:
    """Fit the config to the role's `Config`, with defaults. Other keys pass, unless near misses."""
    at: ValuePath = ("agents", index, "config")
    shape = getattr(role, "Config", Settings)
    known = {*shape.__struct_encode_fields__, *Settings.__struct_encode_fields__}
    for key in entry.config:
        if near_misses and key not in known and (meant := nearest(key, known, cutoff=_NEAR_MISS)):
            raise ShapeError(
                (*at, key),
                f"the role {entry.role} has no setting {excerpt(key)}. Did you mean {excerpt(meant)}?",
            )
    try:
        fit(entry.config, Settings)
        return with_fields(entry, config=entry.config | msgspec.to_builtins(fit(entry.config, shape)))
    except ShapeError as error:
        raise ShapeError(at + error.path, str(error)) from None


def check_stages(scenario: Scenario) -> None:
    stock = stage_names(
        scenario.name, scenario.validator, {entry.judged_as or entry.role for entry in scenario.agents}
    )
    if taken := next((name for name in scenario.invariants if name in stock), None):
        raise ShapeError(
            ("invariants",), f"Town already has a stage {excerpt(taken)}. Give the invariant another name."
        )
    for index, name in enumerate(scenario.expect_fail):
        if name not in stock and name not in scenario.invariants:
            raise ShapeError(("expect_fail", index), unknown("stage", name, [*stock, *scenario.invariants]))
