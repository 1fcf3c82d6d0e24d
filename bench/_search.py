"""Trials and seconds to find each bug of examples/protocols, beside other searches.

`python -m bench._search RESULTS.jsonl` prints Markdown tables. It takes about an hour, so it stands
apart from the other benchmarks, and goes on from what the file already holds.

Every search gets 1,000 trials on each of three seeds. Seconds are CPU time, start-up included; Town's own
searches also shrink and confirm in that time. `TOWN_BENCH_RELEASE` names a checkout of Town 0.1.0.
`TOWN_BENCH_PYTHON` needs simloop, and what town.lab imports.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import trio

from bench.lab import PEER_PYTHON
from tests.explore.protocols import BLIND, FOLDER, PROTOCOLS, WITNESSES, spec_of
from tests.explore.searching import explore_now
from town import lab
from town.trials import Trial, build_subject

ROOT = Path(__file__).parents[1]
TRIALS, SEEDS = 1000, (1, 2, 3)

Results = dict[tuple[str, str, int], tuple[float, float]]
"""For a search, a bug and a seed: the trial that found it, or infinity; and the seconds taken."""


def ours(name: str, seed: int, folder: Path) -> int | None:
    report = explore_now(spec_of(name), folder, seed=seed, first_only=True)
    assert report.errors + report.unconfirmed == [], report
    return report.counterexample and report.counterexample.trial


def released(name: str, seed: int, folder: Path) -> int | None:
    spec, plugin = spec_of(name), f"{name.partition('-')[0]}.py"
    # That release has neither measures nor --set.
    (folder / plugin).write_text(
        (FOLDER / plugin).read_text().partition("@measure")[0].replace("measure, ", "")
    )
    scenario = lab.load(spec.target).but(spec.setting_values).to_yaml(FOLDER)
    (file := folder / "scenario.yaml").write_text(scenario)
    words = ["explore", file, "--seed", str(seed), "--out", folder, "--json"]
    environment = os.environ | {"PYTHONPATH": os.environ["TOWN_BENCH_RELEASE"]}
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


SEARCHES = {"Town": ours, "0.1.0": released, "Random": random_faults, "simloop": simloop}


def _wanted(results: Results) -> Iterator[tuple[str, str, int]]:
    """The sound protocols are searched too: a search that blames one has found nothing in the others."""
    yield from (("Town", name, seed) for name in (*WITNESSES, *PROTOCOLS) for seed in SEEDS)
    for seed in SEEDS:
        for name in (*WITNESSES, *PROTOCOLS) if seed == SEEDS[0] else WITNESSES:
            for who in ("0.1.0", "Random", "simloop") if name.startswith("raft") else ("0.1.0", "Random"):
                # Two misses settle the median.
                if seed != SEEDS[-1] or any(results[who, name, it][0] < math.inf for it in SEEDS[:-1]):
                    yield who, name, seed


def measure(file: Path) -> Results:
    file.touch()
    rows = map(json.loads, file.read_text().splitlines())
    results = {(who, name, seed): (trial or math.inf, seconds) for who, name, seed, trial, seconds in rows}
    for key in _wanted(results):
        if key not in results:
            who, name, seed = key
            started = sum(os.times()[:4])
            with tempfile.TemporaryDirectory() as scratch:
                trial = SEARCHES[who](name, seed, Path(scratch))
            seconds = round(sum(os.times()[:4]) - started, 2)
            results[key] = trial or math.inf, seconds
            with file.open("a") as record:
                print(json.dumps([*key, trial, seconds]), file=record)
    return results


def _medians(results: Results, name: str) -> dict[str, tuple[float, float]]:
    medians = {}
    for who in SEARCHES:
        if runs := [results[key] for seed in SEEDS if (key := (who, name, seed)) in results]:
            seconds = [taken if trial < math.inf else math.inf for trial, taken in runs]
            medians[who] = statistics.median(trial for trial, _ in runs), statistics.median(seconds)
    return medians


def _each_bug(results: Results) -> Iterator[list[str]]:
    yield ["Bug", "Town's trials, by seed", *SEARCHES]
    for name in WITNESSES:
        own = (results["Town", name, seed][0] for seed in SEEDS)
        cells = {
            who: "missed" if trial == math.inf else f"{trial:.0f} ({seconds:.1f} s)"
            for who, (trial, seconds) in _medians(results, name).items()
        }
        by_seed = ", ".join(map(str, own)).replace("inf", "missed")
        yield [f"`{name}`{', blind' * (name in BLIND)}", by_seed, *(cells.get(who, "") for who in SEARCHES)]


def _summary(results: Results) -> Iterator[list[str]]:
    yield ["Bugs", "Town finds, by seed", *(f"Against {who}" for who in [*SEARCHES][1:]), "Against the best"]
    for label, names in (("All", WITNESSES), ("Blind", BLIND), ("Sound", PROTOCOLS)):
        found = [sum(results["Town", name, seed][0] < math.inf for name in names) for seed in SEEDS]
        trials = [{who: min(it[0], TRIALS) for who, it in _medians(results, name).items()} for name in names]
        cells = []
        for rivals in [*({who} for who in [*SEARCHES][1:]), SEARCHES.keys() - {"Town"}]:
            pairs = [(it["Town"], min(it[who] for who in met)) for it in trials if (met := rivals & {*it})]
            cell = f"finds {sum(theirs < TRIALS for _, theirs in pairs)} of {len(pairs)}"
            ratio = statistics.geometric_mean(own / theirs for own, theirs in pairs)
            cells.append(cell if names is PROTOCOLS else f"{ratio:.2f}x; it {cell}")
        yield [f"{label} {len(names)}", ", ".join(map(str, found)), *cells]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TOWN_HOME"]:
        measured = measure(Path(sys.argv[1]))
    for header, *lines in (_summary(measured), _each_bug(measured)):
        print(*(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines)), "", sep="\n")
