"""Replaying a recording: Town's own CPU time for each call, at two sizes."""

import json
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import Figure, side_by_side
from town.surround.plan import load_plan
from town.surround.runner import run_trial

# It works in a new order each time, and checks that every reply is the one for its request.
_AGENT = """
import http.client, json, random, sys, time
shop, count = http.client.HTTPConnection("shop.test"), int(sys.argv[1])
for number in random.sample(range(count), count):
    shop.request("POST", "/refunds", json.dumps({"order": f"ord_{number:08}", "at": int(time.time())}))
    shop.request("GET", "/refunds/" + json.load(shop.getresponse())["id"])
    assert json.load(shop.getresponse()) == number
"""


def run(quick: bool) -> Iterator[Figure]:
    sizes = {str(calls): partial(_cpu_seconds, calls) for calls in (2, 100, 1000)}
    spent = side_by_side(1 if quick else 5, sizes)
    small, large = ((spent[str(calls)] - spent["2"]) / (calls - 2) * 1000 for calls in (100, 1000))
    note = "CPU time to read the file, replay it and write the bundle, less that of a recording of 2 calls"
    yield Figure("One call from a recording of 100", "ms", small, note=note)
    yield Figure(
        "One call from a recording of 1,000", "ms", large, target="no more than of 100", met=large <= small
    )


def _cpu_seconds(count: int) -> float:
    calls = []
    for number in range(count // 2):
        arguments, made = {"order": f"ord_{number:08}", "at": 1700000000}, f"re_1{number:08}"
        calls.append({"request": "POST shop.test/refunds", "arguments": arguments, "reply": {"id": made}})
        calls.append({"request": f"GET shop.test/refunds/{made}", "reply": number})
    with tempfile.TemporaryDirectory() as folder:
        (recording := Path(folder, "recording.json")).write_text(json.dumps({"format": 1, "http": calls}))
        command = shlex.join([sys.executable, "-c", _AGENT, str(count // 2)])
        keys = {
            "command": command,
            "directory": folder,
            "recording": str(recording),
            "limits": {"calls": 1000},
        }
        began = time.process_time()
        trial = run_trial(load_plan("", overrides=keys), Path(folder, "runs"))
        assert trial.verdict == "passed", trial.stages
        return time.process_time() - began
