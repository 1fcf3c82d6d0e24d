"""What the values of one measure add up to."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

_Z_95 = 1.959964
_T_95 = {1: 12.706205, 2: 4.302653, 3: 3.182446, 4: 2.776445}


class Distribution(Struct, frozen=True):
    unit: str
    count: int
    """The trials that had a value. The others are left out of every figure here."""
    mean: float
    interval: tuple[float, float] | None
    """Student's, at 95%, for the mean. One value gives none."""
    min: float
    p25: float
    p50: float
    p75: float
    p95: float
    max: float


def distribution_of(values: Sequence[float], unit: str) -> Distribution:
    """Percentiles are by nearest rank, so each is a value that was seen. There must be at least one."""
    ordered, count = sorted(values), len(values)
    mean, interval = statistics.fmean(ordered), None
    if count > 1:
        margin = _t_95(count - 1) * statistics.stdev(ordered) / math.sqrt(count)
        interval = mean - margin, mean + margin
    p25, p50, p75, p95 = (ordered[math.ceil(count * percent / 100) - 1] for percent in (25, 50, 75, 95))
    return Distribution(unit, count, mean, interval, ordered[0], p25, p50, p75, p95, ordered[-1])


def _t_95(freedom: int) -> float:
    """Past the table, Fisher's expansion is right to three decimals."""
    z = _Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return _T_95.get(freedom) or z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def figure(value: float) -> str:
    """Four significant digits, and every digit of a whole part."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def titled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
