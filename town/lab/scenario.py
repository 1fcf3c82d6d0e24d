"""A scenario: who lives in the town, under which rules, and what goes wrong."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.records import Json
from town.lab.checks.plan import AGENTS_MAX, NAME_CHARACTERS_MAX, names_of
from town.lab.faults import TIME_MAX, Fault

_STEPS_AT_LEAST = 500_000
_STEPS_PER_AGENT = 1_000

Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS_MAX)]
Duration = Annotated[float, Meta(gt=0, le=TIME_MAX)]


class AgentEntry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One agent or, with `count`, that many: NAME-1 to NAME-N."""

    name: Name
    role: Name
    count: Annotated[int, Meta(ge=1, le=AGENTS_MAX)] | None = None
    config: Json = {}
    judged_as: Name | None = None
    """The stock role whose checks apply. A subclass of a stock role needs none."""

    @property
    def names(self) -> list[str]:
        return names_of(self.name, self.count)


class Scenario(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A Lab scenario file."""

    format: Literal[1] = 1
    name: Name
    description: str = ""
    seed: int = 42
    agents: Annotated[list[AgentEntry], Meta(min_length=1)]
    layers: dict[str, str] = {}
    faults: list[Fault] = []
    may_lie: list[Name] = []
    """The agents that a search may make byzantine."""
    redact_fields: list[Name] = []
    validator: str | None = None
    invariants: list[str] = []
    expect_fail: list[str] = []
    expect_verdict: Literal["passed", "failed", "incomplete"] = "passed"
    plugin_files: list[str] = []
    adaptations: list[str] = []
    max_time: Duration = 1000.0
    max_steps: Annotated[int, Meta(ge=1)] | None = None
    turn_timeout: Duration = 10.0

    @property
    def population(self) -> int:
        return sum(entry.count or 1 for entry in self.agents)

    @property
    def steps_max(self) -> int:
        """How many events, deliveries and timers the run may have in all."""
        return self.max_steps or _STEPS_AT_LEAST + _STEPS_PER_AGENT * self.population


class Roster:
    def __init__(self, scenario: Scenario) -> None:
        self._crowds = {entry.name: entry for entry in scenario.agents if entry.count}

    def members(self, name: str) -> list[str]:
        """The agents that a fault means by a name: all of an entry with a `count`, or else that one."""
        return self._crowds[name].names if name in self._crowds else [name]


def profile_of(scenario: Scenario, redact: Callable[[Any], Any] | None) -> Json:
    """The scenario with every default filled in, and with what its author wrote freely redacted."""
    profile: Json = msgspec.to_builtins(msgspec.structs.asdict(scenario))
    profile["max_steps"] = scenario.steps_max
    if redact is not None:
        agents = [entry for entry in profile["agents"] if "config" in entry]
        faults = [fault for fault in profile["faults"] if "value" in fault]
        values = [{fault.get("field", ""): fault["value"]} for fault in faults]
        configs, values, profile["description"] = redact(
            [[entry["config"] for entry in agents], values, scenario.description]
        )
        for entry, config in zip(agents, configs, strict=True):
            entry["config"] = config
        for fault, value in zip(faults, values, strict=True):
            [fault["value"]] = value.values()
    return profile
