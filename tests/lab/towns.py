"""Small towns for the tests, run in this process."""

import msgspec

from town.base.documents import load_document
from town.base.places import bundled
from town.lab import Catalog, Scenario, prepare, register, role, simulate
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS

BUNDLED = list(bundled("scenarios"))


def stock(name):
    return load_document(bundled("scenarios")[name]).value


def setup_of(scenario, *plugins, **changes):
    """`scenario` is a bundled name or a mapping."""
    value = stock(scenario) if isinstance(scenario, str) else {"name": "test"} | scenario
    catalog = Catalog()
    catalog.add(plugins, "test")
    return prepare(msgspec.convert(value | changes, Scenario), catalog)


def outcome_of(scenario, *plugins, **changes):
    return simulate(setup_of(scenario, *plugins, **changes))


def with_role(scenario, name, agent, **changes):
    """Run with a subclass of a stock role in that role's place."""
    mine = role("mine")(type(agent.__name__, (agent,), {"__module__": agent.__module__}))
    agents = changes.pop("agents", stock(scenario)["agents"])
    agents = [entry | {"role": "mine"} if entry["role"] == name else entry for entry in agents]
    return outcome_of(scenario, mine, agents=agents, **changes)


def layer_like(layer, **methods):
    """The stock plugin with some methods replaced, as `broken.v1`."""
    module = next(iter(methods.values())).__module__
    plugin = type("Broken", (STOCK_LAYERS[layer][DEFAULT_LAYERS[layer]],), methods | {"__module__": module})
    return register(layer, "broken.v1")(plugin)


def with_layer(scenario, layer, changes=None, **methods):
    return outcome_of(scenario, layer_like(layer, **methods), layers={layer: "broken.v1"}, **changes or {})


def events(outcome, event_kind, /, **detail):
    return [e for e in outcome.events if e.kind == event_kind and detail.items() <= e.detail.items()]


def stage(outcome, name):
    return next(stage for stage in outcome.stages if stage.name == name)
