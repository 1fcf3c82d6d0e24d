"""Scenario files of NANDA Town's earlier engine, recast as one of Town's reference flows."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from protocol.records import Json
from town.base.documents import Document
from town.base.shapes import ValuePath
from town.base.text import counted, excerpt, nearest, unknown
from town.lab.checks.plan import AGENTS_MAX
from town.lab.faults import Byzantine, DropRate, Fault, Partition, Rate, Seconds
from town.lab.scenario import AgentEntry, Name, Scenario

TICK_S = 0.1
_TIME_AT_LEAST_S = 60.0
_ROUNDS_MAX = 100

Count = Annotated[int, Meta(ge=0, le=AGENTS_MAX)]


class _Role(Struct):
    name: Name
    count: Count = 1


class _Agents(Struct):
    count: Count = 10
    roles: list[_Role] = []


class _Task(Struct):
    type: str = ""
    config: Json | None = None


class _Groups(Struct):
    groups: list[list[str]] = []


class _Failures(Struct):
    message_drop: Rate = 0.0
    byzantine_agents: Rate = 0.0
    network_partition: _Groups | None = None
    partition_heal_at_tick: Seconds | None = None
    partition_start_at_time: Seconds = 0.0
    partition_heal_at_time: Seconds | None = None


class LegacyScenario(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=180)]
    agents: _Agents
    description: str = ""
    seed: int = 42
    layers: dict[str, Any] | None = None
    task: _Task | None = None
    failures: _Failures | None = None
    duration: str | dict[str, int] | None = None


@dataclass(frozen=True)
class _Flow:
    words: str
    """A pattern for the start of a word, in the task types that it stands in for."""
    leaders: tuple[str, ...]
    """The roles that it needs besides the crowd. One agent is added for each that is missing."""
    crowd: str


_FLOWS = {
    "voting": _Flow("vot|elect|ballot", ("ballot_box",), "voter"),
    "auction": _Flow("auction|bidding", ("auctioneer",), "bidder"),
    "consensus": _Flow("consensus|p?bft|hotstuff|paxos|raft|quorum", ("proposer",), "acceptor"),
    "supply_chain": _Flow("supply", ("customer", "manufacturer"), "supplier"),
    "spoofing": _Flow("spoof", ("buyer", "spoofer"), "seller"),
    "marketplace": _Flow("market", ("buyer",), "seller"),
}
_SYNONYMS = {
    "ballot_box": "coordinator|tall|counter",
    "proposer": "leader|coordinator|primary",
    "auctioneer": "host|seller",
    "customer": "retailer|buyer",
    "manufacturer": "factory|maker",
    "spoofer": "spoof|attacker|malicious",
    "buyer": "requester|client|consumer|payer",
    "seller": "provider|vendor|honest",
}
_TOP_KEYS = (*LegacyScenario.__struct_fields__, "tier", "metrics", "output")


def adapt(document: Document) -> Scenario:
    """Raises `InputError`. Every substitution is written into the scenario's `adaptations`."""
    old = document.convert(LegacyScenario)
    task = old.task or _Task()
    matched = _family(task.type, {role.name.lower() for role in old.agents.roles})
    family = matched or "marketplace"
    how = (
        f"runs as Town's {family} flow" if matched else "matches no flow of Town's, so its agents only trade"
    )
    notes = [
        f"Adapted from a legacy file: the task {excerpt(task.type)} {how}. "
        "The original agents, their configuration, plugins and validators do not run."
    ]
    notes += _unused_keys(document, (), _TOP_KEYS) + _unused_keys(
        document, ("failures",), _Failures.__struct_fields__
    )
    if old.layers:
        replaced = ", ".join(f"{layer}={name}" for layer, name in old.layers.items() if isinstance(name, str))
        notes.append(f"Town's default layers stand in for: {replaced}.")
    failures = old.failures or _Failures()
    agents = _cast(old, failures, _FLOWS[family], notes)
    ticks = _ticks(document, old.duration)
    max_time = max(_TIME_AT_LEAST_S, ticks * TICK_S)
    notes.append(f"A tick counts as {TICK_S:g} s, one message's latency; the run may last {max_time:g} s.")
    return Scenario(
        name=f"upstream-{old.name}",
        description=old.description,
        seed=old.seed,
        agents=agents,
        faults=_faults(document, failures, agents, _FLOWS[family], notes),
        # With a validator that Town lacks, the run cannot pass.
        validator="adapted" if matched else f"legacy:{task.type}",
        adaptations=notes,
        max_time=max_time,
    )


def _family(task_type: str, roles: set[str]) -> str | None:
    """A file with no task is known by its roles, if they are exactly those of a flow."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", task_type).lower()
    for name, flow in _FLOWS.items():
        if re.search(f"(?<![a-z])({flow.words})", words) if words else roles == {*flow.leaders, flow.crowd}:
            return name
    return None


def _unused_keys(document: Document, at: ValuePath, known: tuple[str, ...]) -> list[str]:
    mapping = (document.value.get(at[0]) if at else document.value) or {}
    for key in mapping:
        if key not in known and nearest(key, known, cutoff=0.85):
            raise document.error((*at, key), unknown("key", key, known))
    unused = [key for key in mapping if key not in known or key in ("tier", "metrics", "output")]
    return [f"{'Failures not modelled' if at else 'Not used'}: {', '.join(unused)}."] if unused else []


def _ticks(document: Document, duration: str | dict[str, int] | None) -> int:
    text = (
        " ".join(f"{key}: {value}" for key, value in duration.items())
        if isinstance(duration, dict)
        else duration
    )
    if not (found := re.fullmatch(r"\s*ticks\s*:\s*(\d{1,9})\s*", text or "ticks: 0", re.IGNORECASE)):
        raise document.error(("duration",), 'write it as "ticks: 1000".')
    return int(found[1])


def _cast(old: LegacyScenario, failures: _Failures, flow: _Flow, notes: list[str]) -> list[AgentEntry]:
    counts: dict[str, int] = {}
    for declared in old.agents.roles:
        counts[declared.name] = counts.get(declared.name, 0) + declared.count
    if not counts:
        grouped = [name for group in (failures.network_partition or _Groups()).groups for name in group]
        counts[(grouped[0].rpartition("-")[0] if grouped else "") or flow.crowd] = old.agents.count
    counts = {name: count for name, count in counts.items() if count}
    roles = {name: _role_for(name, flow) for name in counts}
    if "buyer" in flow.leaders and "buyer" not in roles.values() and len(roles) > 1:
        roles[next((name for name in roles if roles[name] is None), next(iter(roles)))] = "buyer"
    cast = {name: role or flow.crowd for name, role in roles.items()}
    notes.append(
        f"Roles: {'; '.join(f'{counts[name]:,} {name} as {cast[name]}' for name in cast)}. "
        "Names count from 1."
    )
    for role in (*flow.leaders, flow.crowd):
        if role not in cast.values():
            notes.append(f"One {role} is added, since the flow needs it.")
            counts[f"town-{role}"], cast[f"town-{role}"] = 1, role
    rounds = ((old.task and old.task.config) or {}).get("rounds")
    rounds = min(rounds, _ROUNDS_MAX) if type(rounds) is int and rounds > 0 else 1
    if rounds > 1 and "buyer" in flow.leaders:
        notes.append(f"Each buyer buys for {counted(rounds, 'round')}.")
    return [
        AgentEntry(name, role, counts[name], _config(role, rounds, sum(counts.values())))
        for name, role in cast.items()
    ]


def _role_for(name: str, flow: _Flow) -> str | None:
    roles = (*flow.leaders, flow.crowd)
    exact = (role for role in roles if role in name.lower())
    alike = (role for role in roles if role in _SYNONYMS and re.search(_SYNONYMS[role], name.lower()))
    return next(exact, None) or next(alike, None)


def _config(role: str, rounds: int, population: int) -> Json:
    configs: dict[str, Json] = {
        "seller": {"sku": "widget", "ask_cents": 2000, "floor_cents": 1700, "stock": rounds * population},
        "buyer": {
            "sku": "widget",
            "quantity": 1,
            "cap_cents": 1900,
            "rounds": rounds,
            "balance_cents": 2000 * rounds,
        },
        "spoofer": {"claimed_capability": "sell.widget"},
        "auctioneer": {"item": "lot"},
        "bidder": {"valuation_cents": 900, "balance_cents": 900 * population},
        "ballot_box": {"choices": ["yes", "no"]},
        "voter": {"choice": "yes"},
        "proposer": {"value": "proposal"},
        "customer": {"product": "machine", "price_cents": 2000, "balance_cents": 2000},
        "manufacturer": {"product": "machine", "components": ["part"], "balance_cents": 1000 * population},
        "supplier": {"component": "part", "price_cents": 1000},
    }
    return configs.get(role, {})


def _faults(
    document: Document, failures: _Failures, agents: list[AgentEntry], flow: _Flow, notes: list[str]
) -> list[Fault]:
    faults: list[Fault] = []
    if failures.message_drop:
        faults.append(DropRate(rate=failures.message_drop))
        notes.append(f"message_drop: each message is lost with chance {failures.message_drop:g}.")
    if failures.byzantine_agents:
        own = [entry for entry in agents if not entry.name.startswith("town-")]
        names = [
            name for entry in sorted(own, key=lambda entry: entry.role == flow.crowd) for name in entry.names
        ]
        liars = names[len(names) - math.ceil(round(failures.byzantine_agents * len(names), 9)) :]
        faults += [Byzantine(agent=name, behavior="equivocate") for name in liars]
        notes.append(
            f"byzantine_agents: the last {len(liars):,} of {len(names):,} alter every other message."
        )
    if failures.network_partition and failures.network_partition.groups:
        faults.append(_partition(document, failures, failures.network_partition.groups, agents, notes))
    return faults


def _partition(
    document: Document,
    failures: _Failures,
    old_groups: list[list[str]],
    agents: list[AgentEntry],
    notes: list[str],
) -> Partition:
    renamed = {f"{entry.name}-{number}": name for entry in agents for number, name in enumerate(entry.names)}
    groups: list[list[str]] = []
    for side, group in enumerate(old_groups):
        for place, name in enumerate(group):
            if name not in renamed:
                at = ("failures", "network_partition", "groups", side, place)
                raise document.error(at, f"{unknown('agent', name, renamed)} List each agent once.")
        groups.append([renamed.pop(name) for name in dict.fromkeys(group)])
    groups[0] += renamed.values()
    start, heal = failures.partition_start_at_time, failures.partition_heal_at_time
    if heal is None and failures.partition_heal_at_tick is not None:
        heal = round(failures.partition_heal_at_tick * TICK_S, 6)
    if heal is not None and heal <= start:
        raise document.error(
            ("failures",), "the partition heals before it starts. Move one of the two times."
        )
    until = "on" if heal is None else f"until {heal:g} s"
    notes.append(
        f"network_partition: modelled from {start:g} s {until}. Unlisted agents join the first group."
    )
    return Partition(groups=groups, start=start, heal=heal)
