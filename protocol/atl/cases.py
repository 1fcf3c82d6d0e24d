"""Conformance cases in the form of `spec/atl/cases.json`, and judging an outcome against one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from protocol.atl.errors import AtlError, ErrorClass
from protocol.atl.interpreter import Result
from protocol.atl.runtime.tags import Conf

_SHOWN_CHARS = 200


class Case(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Expects either `error`, or `value` and perhaps `conf`. Any uri outside `facts` is a failed fetch."""

    name: str
    source: str
    fn: str = "main"
    args: list[Any] = []
    facts: dict[str, Any] = {}
    value: Any = UNSET
    conf: Conf | UnsetType = UNSET
    error: ErrorClass | UnsetType = UNSET
    ruling: bool = False

    def __post_init__(self) -> None:
        if (self.value is UNSET) == (self.error is UNSET):
            raise ValueError(f"the case {self.name!r} must expect either a `value` or an `error`")


def difference(case: Case, outcome: Result | AtlError) -> str | None:
    """How `outcome` departs from what the case expects, or `None` if it does not."""
    expected = _show(case.value) if case.error is UNSET else f"a {case.error} error"
    if isinstance(outcome, AtlError):
        return None if outcome.error_class == case.error else f"expected {expected}, got a {outcome}"
    if case.error is not UNSET or not same_json(case.value, outcome.value):
        return f"expected {expected}, got {_show(outcome.value)}"
    if case.conf is not UNSET and case.conf != outcome.conf:
        return f"expected conf {case.conf}, got {outcome.conf}"
    return None


def same_json(first: Any, second: Any) -> bool:
    """4 equals 4.0, but `true` does not equal 1."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(same_json(first[key], second[key]) for key in first)
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def _show(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "..."
