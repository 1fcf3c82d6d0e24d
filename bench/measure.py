"""What every benchmark module shares.

A module `bench/NAME.py` has `def run(quick: bool) -> Iterable[Figure]`, and `python -m bench NAME`
runs it. With `quick`, sizes are small enough to try the module in a few seconds.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

TOWN = str(Path(sys.executable).with_name("town"))


@dataclass(frozen=True)
class Figure:
    """One piece of work, measured for Town and for each peer in the same run."""

    work: str
    unit: str
    town: float
    peers: dict[str, float] = field(default_factory=dict)
    target: str = ""
    met: bool | None = None
    note: str = ""


def median_of(repeats: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(repeats))


def side_by_side(repeats: int, measures: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Median of each measure, taken in turns so that a noisy moment is shared between them."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(repeats)]
    return {name: statistics.median(taken[name] for taken in rounds) for name in measures}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command_seconds(argv: Sequence[str], repeats: int = 7) -> float:
    """Median wall time of a whole command, which must succeed."""
    return median_of(repeats, lambda: seconds(lambda: subprocess.run(argv, check=True, capture_output=True)))


def resident_bytes(pid: int | str = "self") -> int:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmRSS"].split()[0]) * 1024


def measured_apart(name: str, quick: bool) -> list[Figure]:
    """Run a benchmark in a fresh process. One before it would add to its peak memory and its collections."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_figures_of, name, quick).result()


def _figures_of(name: str, quick: bool) -> list[Figure]:
    return list(import_module(f"bench.{name}").run(quick))
