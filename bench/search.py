"""Trials and seconds to find each bug of examples/protocols, beside other searches.

Every search gets 1,000 trials on each of three seeds, and a miss counts as infinity. Seconds are CPU time,
start-up included; Town's own searches also shrink and confirm in that time.

`TOWN_BENCH_RELEASE` names a checkout of Town 0.1.0. `TOWN_BENCH_PYTHON` needs simloop, and what
town.lab imports.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import trio

from bench.lab import PEER_PYTHON
from bench.measure import Figure
from tests.explore.protocols import BLIND, FOLDER, WITNESSES, spec_of
from tests.explore.searching import explore_now
from town import lab
from town.trials import Trial, build_subject

ROOT = Path(__file__).parents[1]
RELEASE = os.environ.get("TOWN_BENCH_RELEASE")
TRIALS = 1000

Search = Callable[[str, int, Path], int | None]
"""From a bug's name, a seed and a scratch folder to the number of the trial that found it."""


def run(quick: bool) -> Iterator[Figure]:
    has_simloop = not subprocess.run([PEER_PYTHON, "-c", "import simloop"], capture_output=True).returncode
    ratios = []
    for name in ["raft-skips_term_check", "counter-writes_behind"] if quick else WITNESSES:
        searches: dict[str, Search] = {"town": ours, "random faults": random_faults}
        searches |= {"Town 0.1.0": released} if RELEASE else {}
        searches |= {"simloop": simloop} if has_simloop and name.startswith("raft") else {}
        taken = {
            who: _medians(search, name, (1,) if quick else (1, 2, 3)) for who, search in searches.items()
        }
        trials = {who: it[0] for who, it in taken.items()}
        found_in = trials.pop("town")
        ratios.append(min(found_in, TRIALS) / min(*trials.values(), TRIALS))
        seconds = ", ".join(f"{who} {it[1]:.1f} s" for who, it in taken.items())
        yield Figure(f"find {name}{' (blind)' * (name in BLIND)}", "trials", found_in, trials, note=seconds)
    ratio, note = statistics.geometric_mean(ratios), "Geometric mean. A miss counts as 1,000 trials here."
    yield Figure(
        "trials against the best other search for each bug", "x", ratio, {}, "0.5", ratio <= 0.5, note
    )


def _medians(search: Search, name: str, seeds: tuple[int, ...]) -> tuple[float, float]:
    trials, seconds = [], []
    for seed in seeds:
        started = sum(os.times()[:4])
        with tempfile.TemporaryDirectory() as scratch:
            found_at = search(name, seed, Path(scratch))
        trials.append(found_at or math.inf)
        seconds.append(sum(os.times()[:4]) - started if found_at else math.inf)
    return statistics.median(trials), statistics.median(seconds)


def ours(name: str, seed: int, folder: Path) -> int | None:
    found = explore_now(spec_of(name), folder, seed=seed, jobs=1, first_only=True).counterexample
    return found and found.trial


def released(name: str, seed: int, folder: Path) -> int | None:
    spec, plugin = spec_of(name), f"{name.partition('-')[0]}.py"
    # That release has neither measures nor --set.
    (folder / plugin).write_text(
        (FOLDER / plugin).read_text().partition("@measure")[0].replace("measure, ", "")
    )
    scenario = lab.load(spec.target).but(spec.setting_values).to_yaml(FOLDER)
    (file := folder / "scenario.yaml").write_text(scenario)
    words = ["explore", file, "--seed", str(seed), "--jobs", "1", "--out", folder, "--json"]
    environment = os.environ | {"PYTHONPATH": RELEASE}
    done = subprocess.run([sys.executable, "-P", "-m", "town", *words], env=environment, capture_output=True)
    report = json.loads(done.stdout)
    return report["counterexample"] and report["trials"]


def simloop(name: str, seed: int, folder: Path) -> int | None:
    settings = dict(spec_of(name).settings)
    words = [settings["bug"], settings.get("node.count", "3"), str(seed), str(TRIALS)]
    argv = [PEER_PYTHON, "-P", ROOT / "bench/_lab_simloop_raft.py", *words]
    return int(subprocess.check_output(argv, env=os.environ | {"PYTHONPATH": str(ROOT)})) or None


def random_faults(name: str, seed: int, folder: Path) -> int | None:
    """Up to a dozen faults of any kind, at any time while the clean run is busy, under a new seed each."""
    spec, random = spec_of(name), Random(seed)
    subject, setup = build_subject(spec), lab.load(spec.target).but(spec.setting_values)
    agents = [agent for entry in setup.scenario.agents for agent in entry.names]
    busy_s = max(event.at for event in lab.simulate(setup).events if event.kind == "message_delivered")

    def draw() -> dict:
        start, length = round(random.uniform(0.01, busy_s), 3), round(0.1 * 100 ** random.random(), 3)
        end, order, cut = start + length, random.sample(agents, len(agents)), random.randrange(1, len(agents))
        return random.choice(
            [
                {"action": "crash", "agent": order[0], "at": start, "restart": end},
                {"action": "partition", "groups": [order[:cut], order[cut:]], "start": start, "heal": end},
                {"action": "drop_rate", "rate": random.random(), "start": start, "end": end},
                {"action": "latency", "jitter": 3 * random.random(), "start": start, "end": end},
                {"action": "duplicate", "start": start, "nth": random.randint(1, 5), "delay": length},
                {"action": "delay", "start": start, "nth": random.randint(1, 5), "delay": length},
            ]
        )

    async def search() -> int | None:
        for number in range(1, TRIALS + 1):
            faults = [draw() for _ in range(random.randint(1, 12))]
            if (await subject.play(Trial(spec, random.randrange(10**6), faults, pace_s=0), folder)).symptoms:
                return number
        return None

    return trio.run(search)
