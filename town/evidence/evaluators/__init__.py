"""Evaluators: pure, versioned functions from a profile and its events to stages.

Each mode has a module here whose `EVALUATORS` maps every version that it can replay to a function.
An evaluator reads the events once, in order, and raises `ValueError` for a profile that it cannot read.
"""

import importlib
from collections.abc import Callable, Iterable

from protocol.records import Event, Json, Mode, Stage

Evaluator = Callable[[Json, Iterable[Event]], list[Stage]]


def find_evaluator(mode: Mode, version: str) -> Evaluator | None:
    evaluators: dict[str, Evaluator] = importlib.import_module(f"{__name__}.{mode}").EVALUATORS
    return evaluators.get(version)
