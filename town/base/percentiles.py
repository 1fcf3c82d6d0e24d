"""Latency as reports give it."""

import math
from collections.abc import Sequence


def percentiles(values: Sequence[float]) -> dict[str, float]:
    """`p50`, `p95` and `p99` by nearest rank, so each is a value that was seen. Empty if none was."""
    ordered = sorted(values)
    return {f"p{p}": ordered[math.ceil(len(ordered) * p / 100) - 1] for p in (50, 95, 99) if ordered}
