"""Numbers that plugins take from a run."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING, cast

from actors import Stalled
from protocol.records import Json
from town.base.text import excerpt
from town.lab.checks.plan import NeedsRedacted
from town.lab.invariants import Trace, Unread, consult

if TYPE_CHECKING:
    from town.lab.decorators import Measure
    from town.lab.loading import Setup

_MAGNITUDE_MAX = 1e150
"""Past this, a variance would overflow."""


def take_measures(setup: Setup, trace: Trace) -> Iterator[tuple[str, Json]]:
    """Each measure's name, and the detail of its `measure_taken` event. None changes the verdict."""
    for name, measure in setup.measures.items():
        yield name, {"value": None, "unit": measure.unit} | _take(setup, measure, trace)


def _take(setup: Setup, measure: Measure, trace: Trace) -> Json:
    try:
        value: object = consult(setup, trace, measure.take, measure.reads)
    except Unread as unread:
        return {"problem": f"it asked for {excerpt(str(unread))} events. Add that kind to its `reads`"}
    except NeedsRedacted:
        return {"problem": "it needs a value that is redacted"}
    except (Exception, SystemExit, Stalled) as error:
        return {"problem": setup.catalog.explain(error)}
    if value is None:
        return {}
    if not isinstance(value, int | float | Real) or not abs(cast(float, value)) < _MAGNITUDE_MAX:
        return {"problem": f"it must return a finite number or None, not {excerpt(value)}"}
    return {"value": int(value) if isinstance(value, int) else float(value)}
