"""Changing a scenario by name, as `--set` and sweeps do.

A name is a path: `max_time`, `faults.0.rate`, `buyer.count`, `buyer.cap_cents`, or `cap_cents` alone for
every entry that has that setting.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec

from protocol.records import Json
from town.base.errors import InputError
from town.base.shapes import fit
from town.base.text import excerpt, unknown
from town.lab.scenario import Scenario

_SCENARIO_KEYS = frozenset(Scenario.__struct_fields__)
_ENTRY_KEYS = ("count", "role", "config")

Reads = Callable[[str, str], bool]
"""For a role and a key that its entry lacks: whether the role may read it."""


def changed(scenario: Scenario, settings: Mapping[str, Any], reads: Reads) -> Json:
    """The scenario as plain data, with each setting made. Raises `InputError` or `ShapeError`."""
    document: Json = plain(msgspec.structs.asdict(scenario))
    for name, value in settings.items():
        places = list(_places(document, name, reads))
        if not places:
            raise InputError(unknown("setting", name, _names(document)))
        for holder, steps in places:
            _put(holder, steps, plain(value), name)
        if re.match(r"agents\b", name):
            fit(document, Scenario)  # Later settings look in its entries.
    document["agents"] = [entry for entry in document["agents"] if entry.get("count") != 0]
    return document


def value_of(document: Json, name: str) -> Any:
    """What a scenario's plain data holds under a name, or None."""
    for holder, steps in _places(document, name, lambda _role, _key: False):
        with suppress(LookupError, TypeError, ValueError):
            return reduce(lambda it, step: it[_key(it, step)], steps, holder)
    return None


def plain(value: Any) -> Any:
    """A copy in JSON's types. A number from numpy is taken for what it holds."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda it: it.tolist()))
    except (AttributeError, TypeError, RecursionError):
        raise InputError(f"{excerpt(value)} is not plain data. Use numbers, text, lists and dicts.") from None


def _places(document: Json, name: str, reads: Reads) -> Iterator[tuple[Json, list[str]]]:
    name = re.sub(r"\[(\d+)\]", r".\1", name)
    steps = name.split(".")
    if steps[0] in _SCENARIO_KEYS:
        yield document, steps
        return
    for entry in document["agents"]:
        config = entry.setdefault("config", {})
        if name.startswith(f"{entry['name']}."):
            own = name.removeprefix(f"{entry['name']}.").split(".")
            if own[0] in _ENTRY_KEYS:
                yield entry, own
            elif own[0] in (*config, "balance_cents") or reads(entry["role"], own[0]):
                yield config, own
        elif steps[0] in config:
            yield config, steps


def _put(holder: Any, steps: list[str], value: Any, name: str) -> None:
    try:
        for step in steps[:-1]:
            holder = holder[_key(holder, step)]
        holder[_key(holder, steps[-1])] = value
    except (LookupError, TypeError, ValueError):
        raise InputError(f"the scenario has nothing at {excerpt(name)}. Lists count from 0.") from None


def _key(holder: object, step: str) -> Any:
    return int(step) if isinstance(holder, list) else step


def _names(document: Json) -> set[str]:
    names = {"max_time"}
    for entry in document["agents"]:
        names |= {*entry["config"], *(f"{entry['name']}.{key}" for key in ("count", *entry["config"]))}
    return names
