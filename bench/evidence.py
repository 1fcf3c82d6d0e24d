"""Verifying and viewing a run of a million events, and a board of a thousand runs. All are real runs."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TOWN, Figure, command_seconds, median_of
from town.lab.runs import Request
from town.lab.runs import run as run_scenario

# About a million events.
_BUYERS = 15_000


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        out, repeats = Path(folder), 1 if quick else 3
        bundle = _market(out, _BUYERS // 20 if quick else _BUYERS)
        with (bundle / "events.jsonl").open("rb") as lines:
            events = sum(1 for _ in lines)
        yield _verify(bundle, events, repeats)
        yield _viewer(bundle, events, repeats)
        yield _board(out / "board", 50 if quick else 1000, repeats)


def _market(out: Path, buyers: int) -> Path:
    seller = {"sku": "widget", "ask_cents": 1995, "floor_cents": 1650, "stock": 2 * buyers}
    buyer = {"sku": "widget", "quantity": 1, "cap_cents": 1900, "rounds": 2, "balance_cents": 9000}
    agents = [
        {"name": "seller", "role": "seller", "count": buyers // 4, "config": seller},
        {"name": "buyer", "role": "buyer", "count": buyers, "config": buyer},
    ]
    scenario = {"name": "market", "agents": agents, "faults": [{"action": "drop_rate", "rate": 0.05}]}
    (file := out / "market.json").write_text(json.dumps(scenario))
    # In a process of its own: a child's peak memory starts from its parent's.
    return Path(json.loads(subprocess.check_output([TOWN, "run", file, "--out", out, "--json"]))["bundle"])


def _verify(bundle: Path, events: int, repeats: int) -> Figure:
    argv = [TOWN, "verify", str(bundle)]
    rate = events / command_seconds(argv, repeats)
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    peak_mb = os.wait4(os.posix_spawn(TOWN, argv, os.environ, file_actions=quiet), 0)[2].ru_maxrss / 1000
    size_mb = sum(file.stat().st_size for file in bundle.glob("*.jsonl")) / 1e6
    note = f"with replay; {peak_mb:.0f} MB at the peak for {size_mb:.0f} MB of records"
    return Figure(
        f"verify {events:,} events, whole command", "events/s", rate, {}, "300,000", rate >= 300_000, note
    )


def _viewer(bundle: Path, events: int, repeats: int) -> Figure:
    from playwright.sync_api import sync_playwright

    written_s, file = command_seconds([TOWN, "visualize", str(bundle)], 1), bundle / "town.html"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page() -> float:
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(file.as_uri())
            page.wait_for_selector("#rows[aria-busy=false]")
            taken = time.perf_counter() - started
            page.close()
            return taken

        taken = median_of(repeats, open_page)
    note = f"{file.stat().st_size / 1e6:.0f} MB, verified and written in {written_s:.1f} s"
    return Figure(
        f"open the viewer of {events:,} events in Chromium", "s", taken, {}, "2 s", taken <= 2, note
    )


def _board(out: Path, count: int, repeats: int) -> Figure:
    names = ("marketplace", "auction", "voting", "consensus", "supply_chain")
    for seed in range(count):
        run_scenario(Request(names[seed % len(names)], seed=seed), out)
    taken = command_seconds([TOWN, "board", str(out)], repeats)
    return Figure(f"board of {count:,} Lab bundles, each verified", "s", taken, target="3 s", met=taken <= 3)
