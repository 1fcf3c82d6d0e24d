"""Campaigns and fault search. Every figure is of a whole command, its start included."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import TOWN, Figure, seconds, side_by_side
from tests.explore import corpus

SELLER = "seller=cmd:" + shlex.join(
    [sys.executable, str(Path(__file__).parents[1] / "examples/http_seller.py")]
)


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _campaigns(folder, 2000 if quick else 20_000, 1 if quick else 3)
        yield _planted_bugs(folder, quick)
        yield from _sweeps(folder, quick)


def _town(folder: Path, *words: object, exits: int = 0, cores: int | None = None) -> dict:
    def pin() -> None:
        if cores and sys.platform == "linux":
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    argv = [TOWN, *map(str, words), "--json"]
    done = subprocess.run(argv, cwd=folder, capture_output=True, preexec_fn=pin)
    assert done.returncode == exits, done.stdout + done.stderr
    return json.loads(done.stdout)


def _campaigns(folder: Path, trials: int, repeats: int) -> Iterator[Figure]:
    def on(cores: int) -> float:
        return seconds(
            lambda: _town(folder, "campaign", "marketplace", "--trials", trials, "--jobs", cores, cores=cores)
        )

    taken = side_by_side(repeats, {"one": partial(on, 1), "two": partial(on, 2)})
    rate, gain, note = trials / taken["one"], taken["one"] / taken["two"], f"{trials:,} trials of marketplace"
    yield Figure("Lab trials, one core", "trials/s", rate, target="500", met=rate >= 500, note=note)
    yield Figure("campaign on 2 cores against 1", "x", gain, target="1.7", met=gain >= 1.7, note=note)


def _planted_bugs(folder: Path, quick: bool) -> Figure:
    taken = []
    for spec in list(corpus.lab_bugs(folder).values())[:: 4 if quick else 1]:
        words = [
            *(f"--layer={layer}={name}" for layer, name in spec.layers),
            *(f"--plugin={it}" for it in spec.plugins),
        ]
        taken.append(seconds(partial(_town, folder, "explore", spec.target, *words, exits=1)))
    median, note = statistics.median(taken), f"{len(taken)} bugs; the slowest took {max(taken):.1f} s"
    return Figure("a whole search of a planted Lab bug", "s", median, target="2", met=median <= 2, note=note)


def _sweeps(folder: Path, quick: bool) -> Iterator[Figure]:
    search = partial(_town, folder, "explore", "quote-clean", "--agent", SELLER)
    singles = search("--trials", 1)["single_faults"]
    taken = seconds(lambda: search("--trials", singles))
    note = f"{singles} faults, examples/http_seller.py"
    yield Figure(
        "sweep every single fault, Python seller", "s", taken, target="20", met=taken <= 20, note=note
    )
    if not quick:
        yield Figure("the same, and then every pair", "s", seconds(search))
