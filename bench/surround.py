"""Surround: trials a second of real agents, warm beside cold, and what Town itself costs.

The agents need `tests/ordinary/install-corpus.sh` and `tests/peers/install.sh`, and the peer `npm`.
Node has a compile cache from version 22 on, which `tests/ui/install.sh` installs.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import trio

from bench.measure import TOWN, Figure, median_of, seconds, side_by_side
from tests.ordinary import AGENTS
from tests.peers import peer_folder
from tests.support import ROOT
from town.explore.runner import core_count
from town.surround.faults import Fault
from town.surround.plan import Plan, load_plan
from town.surround.reference import single_faults
from town.surround.runner import run_in, run_trial
from town.surround.session import Session, open_session

_EXAMPLES = ROOT / "examples" / "surround"
_AIMOCK = "@copilotkit/aimock@1.44.0"
_REQUESTS = 1500
_MODEL_CLIENT = f"""
import http.client, json, sys, time
model = http.client.HTTPConnection(sys.argv[1].split("/")[2])
body = json.dumps({{"model": "small", "messages": [{{"role": "user", "content": "hello"}}]}}).encode()
began = time.perf_counter()
for _ in range({_REQUESTS}):
    model.request("POST", "/v1/chat/completions", body, {{"Content-Type": "application/json"}})
    assert json.load(model.getresponse())["choices"]
print({_REQUESTS} / (time.perf_counter() - began))
"""
_AIMOCK_SERVER = """
const mock = new (await import("@copilotkit/aimock")).LLMock({ port: 0, host: "127.0.0.1" });
mock.onMessage("hello", { content: "All done." });
await mock.start();
console.log(mock.url);
"""


def run(quick: bool) -> Iterator[Figure]:
    os.environ["PATH"] = f"{ROOT / '.venv-node/bin'}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        checkout = f"{peer_folder('pydantic-ai') / 'bin' / 'python'} {_EXAMPLES / 'checkout.py'}"
        plans = {"Pydantic AI": load_plan(str(_EXAMPLES / "checkout.yaml"), {"agent": f"cmd:{checkout}"})}
        for name in () if quick else ("LlamaIndex", "Strands", "LangChain.js"):
            (out / name).mkdir()
            plans[name] = load_plan(str(AGENTS[name].profile_in(out / name)))
        for name, plan in plans.items():
            yield trio.run(_warm_beside_cold, name, plan.with_faults([]), out, 20 if quick else 200)
        yield _whole_command(plans["Pydantic AI"].with_faults([]), out, 1 if quick else 3)
        yield trio.run(_own_cost, out, 20 if quick else 200)
        yield _played_model(out, 1 if quick else 5)


async def _play(session: Session, faults: list[Fault], out: Path, *, cold: bool = False) -> None:
    async def lane() -> None:
        for fault in remaining:
            plan = session.plan.with_faults([fault])
            await run_in(session, plan, out, keeps=lambda _: False, cold=cold)

    remaining = iter(faults)
    async with trio.open_nursery() as lanes:
        for _ in range(core_count() if cold else 4 * core_count()):
            lanes.start_soon(lane)


async def _learn(session: Session, out: Path) -> list[Fault]:
    clean = await run_in(session, session.plan, out, keeps=lambda _: False)
    assert clean.verdict == "passed", clean.stages
    return single_faults(clean.history)


async def _warm_beside_cold(name: str, plan: Plan, out: Path, trials: int) -> Figure:
    """The warm rate pays for the clean run and the template. Cold trials skip their waits too."""
    is_python = not name.endswith(".js")
    trials = trials if is_python else trials // 4
    began = time.perf_counter()
    async with open_session(plan, warm=True) as session:
        faults = await _learn(session, out)
        await _play(session, list(islice(cycle(faults), trials)), out)
        warm = trials / (time.perf_counter() - began)
        sample, began = faults[::3], time.perf_counter()
        if not is_python:
            session.plan = _without_compile_cache(session.plan)
        await _play(session, sample, out, cold=True)
        cold = len(sample) / (time.perf_counter() - began)
    target = 10 if is_python else 2
    note = f"{warm / cold:.1f}x, over {trials} trials and {len(sample)} cold ones"
    return Figure(
        f"Trials of {name}", "a second", warm, {"cold": cold}, f"{target}x", warm >= target * cold, note
    )


def _without_compile_cache(plan: Plan) -> Plan:
    return replace(plan, inherited={**plan.inherited, "NODE_DISABLE_COMPILE_CACHE": "1"})


def _whole_command(plan: Plan, out: Path, repeats: int) -> Figure:
    (file := out / "checkout.yaml").write_bytes(plan.as_yaml(out))
    agent = ["--agent", f"agent=cmd:{plan.command.target}", "--out", str(out)]
    count = len(single_faults(run_trial(plan, out).history))

    def town(*words: str, exits: int) -> Callable[[], float]:
        def finish() -> None:
            assert subprocess.run([TOWN, *words, *agent], capture_output=True).returncode == exits

        return partial(seconds, finish)

    cold_s = median_of(repeats, town("run", str(file), exits=0))
    search_s = median_of(repeats, town("explore", str(file), "--trials", str(count), exits=1))
    work = f"Every single fault ({count}) of the Pydantic AI example, from the command to the report"
    return Figure(work, "s", search_s, {"one cold run": cold_s}, "4 cold runs", search_s <= 4 * cold_s)


async def _own_cost(out: Path, trials: int) -> Figure:
    command = shlex.join([sys.executable, str(_EXAMPLES / "support.py"), "Refund order $nonce"])
    async with open_session(load_plan("", overrides={"command": command}), warm=True) as session:
        faults, began = await _learn(session, out), time.process_time()
        await _play(session, list(islice(cycle(faults), trials)), out)
        spent_ms = (time.process_time() - began) / trials * 1000
    return Figure("Town's own CPU time for a trial", "ms", spent_ms, target="20 ms", met=spent_ms <= 20)


def _played_model(out: Path, repeats: int) -> Figure:
    client = [sys.executable, "-c", _MODEL_CLIENT]
    keys = {"command": shlex.join([*client, "$model"]), "limits": {"calls": _REQUESTS}}

    def played() -> float:
        return float(run_trial(load_plan("", overrides=keys), out).history.answers[0].answer.text)

    subprocess.run(["npm", "install", "--prefix", out, "--silent", "--ignore-scripts", _AIMOCK], check=True)
    argv = ["node", "--input-type=module", "-e", _AIMOCK_SERVER]
    with subprocess.Popen(argv, cwd=out, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().strip()
            rates = side_by_side(
                repeats, {"town": played, "aimock": lambda: float(subprocess.check_output([*client, url]))}
            )
        finally:
            server.kill()
    ours, theirs = rates["town"], rates["aimock"]
    work = "The played model, one request at a time"
    return Figure(work, "a second", ours, {"aimock": theirs}, "aimock's", ours >= theirs)
