"""Smaller forms of a scenario that breaks: fewer agents, shorter faults, an earlier end."""

import math
from collections.abc import Iterator

from protocol.records import Json
from town.lab.scenario import Scenario
from town.lab.search.strikes import MOMENT_S, PARTITIONED_AGENTS_MAX
from town.trials import Faults

_SHORTEST_S = 0.1
_SHARES = (0, 0.25, 0.5, 0.75)
_ENDS = ("end", "heal", "restart", "resume")


def start_of(fault: Json) -> float:
    start: float = fault.get("start") or fault.get("at") or 0
    return start


def merged_losses(faults: Faults, agents: list[str]) -> Iterator[Faults]:
    """Several losses in a row around one agent, as one partition that cuts it off."""
    if len(agents) > PARTITIONED_AGENTS_MAX:
        return
    for first, fault in enumerate(faults):
        for agent in _losers(fault):
            others = (place for place in range(first, len(faults)) if agent not in _losers(faults[place]))
            run = faults[first : next(others, None)]
            if len(run) > 1:
                heal = max(it.get("heal") or it.get("end") or round(start_of(it) + MOMENT_S, 6) for it in run)
                groups = [[agent], [name for name in agents if name != agent]]
                cut = {
                    "action": "partition",
                    "groups": groups,
                    "start": min(map(start_of, run)),
                    "heal": heal,
                }
                yield [*faults[:first], cut, *faults[first + len(run) :]]


def _losers(fault: Json) -> list[str]:
    """The agents whose isolation would cover this fault."""
    if fault["action"] == "partition":
        return [group[0] for group in fault["groups"] if len(group) == 1]
    is_loss = fault["action"] in ("drop", "drop_rate")
    return [fault[end] for end in ("from", "to") if is_loss and end in fault]


def fewer_agents(scenario: Scenario, faults: Faults) -> Iterator[tuple[Json, Faults]]:
    """Settings, with the faults that fit them. An entry's last agents go, if no fault is aimed at them."""
    if scenario.may_lie or any(fault["action"] == "byzantine" for fault in faults):
        return  # Liars beat any town that is small enough.
    aimed_at = {fault.get(key) for fault in faults for key in ("agent", "from", "to")}
    for entry in scenario.agents:
        names = entry.names
        needed = max((place for place, name in enumerate(names, 1) if name in aimed_at), default=0)
        needed = max(needed, entry.name in aimed_at, len(scenario.agents) == 1)
        for count in sorted(
            {needed + int((len(names) - needed) * share) for share in _SHARES} - {len(names)}
        ):
            gone = {*names[count:], *([] if count else [entry.name])}
            kept = [it for fault in faults if (it := _without(fault, gone))]
            yield {f"{entry.name}.count": count}, kept


def _without(fault: Json, gone: set[str]) -> Json | None:
    if "groups" not in fault:
        return fault
    groups = [rest for group in fault["groups"] if (rest := [name for name in group if name not in gone])]
    return fault | {"groups": groups} if len(groups) > 1 else None


def shorter_faults(faults: Faults) -> Iterator[Faults]:
    for share in _SHARES:
        for index, fault in enumerate(faults):
            for shorter in _shorter(fault, share):
                yield [*faults[:index], shorter, *faults[index + 1 :]]


def _shorter(fault: Json, share: float) -> Iterator[Json]:
    start = start_of(fault)
    for key in ("delay", "jitter", *_ENDS):
        if fault.get(key) is not None:
            offset = start if key in _ENDS else 0
            length_s = fault[key] - offset
            if (shorter_s := max(round(length_s * share, 1), _SHORTEST_S)) < length_s - 1e-6:
                yield fault | {key: round(offset + shorter_s, 6)}


def earlier_ends(faults: Faults, stopped_at: float) -> Iterator[int]:
    """Whole seconds, from the start of the last fault on."""
    last = math.floor(max(map(start_of, faults), default=0))
    ends = (last + 2**power for power in range(30))
    return (end for end in ends if end <= 0.8 * stopped_at)
