"""ATL against CPython and Monty, a task's trip through a worker, and importing facts."""

import runpy
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec
import trio

from bench.measure import Figure, seconds, side_by_side
from protocol.atl import Interpreter
from protocol.signing import Signer, verify_bytes
from protocol.transcripts import Facts, read_transcript, sign_fact
from protocol.transcripts.facts import read_base64
from town.tasks.sandbox.pool import Sandbox, open_sandbox
from town.tasks.sandbox.state import AgentState

FOLDER = Path(__file__).with_name("atl_workloads")
INPUTS = runpy.run_path(str(FOLDER / "inputs.py"))
SHORT_TASK = (FOLDER / "short_task.atl").read_text()
PEERS = ("CPython", "Monty")
RUNAWAY = "fn main():\n  D sum(range(10 ** 15))"

Work = Callable[[], Any]


def run(quick: bool) -> Iterable[Figure]:
    yield from _workloads("unseen programs", FOLDER / "unseen", INPUTS["UNSEEN"], quick)
    yield from _workloads("profiled programs", FOLDER, INPUTS["WORKLOADS"], quick)
    yield from trio.run(_through_workers, quick)
    yield _import(1000 if quick else 10_000)


def _workloads(title: str, folder: Path, inputs: dict[str, Any], quick: bool) -> Iterator[Figure]:
    times = {name: _micros(folder / name, args, facts, quick) for name, (args, facts) in inputs.items()}
    for name, micros in times.items():
        yield Figure(f"ATL workload `{name}`", "µs", micros["Town"], {it: micros[it] for it in PEERS})
    town, monty = (
        statistics.geometric_mean(each[who] / each["CPython"] for each in times.values())
        for who in ("Town", "Monty")
    )
    behind = [name for name, micros in times.items() if micros["Town"] > micros["Monty"]]
    yield Figure(
        f"ATL: {title}, geometric mean",
        "times CPython",
        town,
        {"Monty": monty},
        target="2x Monty, and none behind it",
        met=monty >= 2 * town and not behind,
        note=f"Behind on {', '.join(behind) or 'none'}. All warm. Provenance, trace and guards are on.",
    )


def _micros(stem: Path, args: list[Any], facts: dict[str, Any], quick: bool) -> dict[str, float]:
    from pydantic_monty import Monty

    # The five-line task is too short to time alone, or to set against a trip to Monty's process.
    calls = 1000 if stem.name == "short_task" else 1
    python = stem.with_suffix(".py").read_text()
    call = "main(*args, lambda uri: facts[uri])" if facts else "main(*args)"
    with Monty() as monty, monty.checkout() as session:
        session.feed_run(python, inputs={"args": args, "facts": facts})
        works = {
            "Town": _repeated(_on_town(stem.with_suffix(".atl").read_text(), args, facts), calls),
            "CPython": _repeated(_on_cpython(python, args, facts), calls),
            "Monty": lambda: session.feed_run(f"for _ in range({calls}):\n    result = {call}\nresult"),
        }
        expected = works["CPython"]()
        taken = side_by_side(3 if quick else 9, {who: _timed(work, expected) for who, work in works.items()})
    return {who: taken_s / calls * 1e6 for who, taken_s in taken.items()}


def _on_town(source: str, args: list[Any], facts: dict[str, Any]) -> Work:
    interpreter = Interpreter(lambda uris: facts)
    interpreter.define(source)
    interpreter.call("main", args)
    return lambda: interpreter.call("main", args).value


def _on_cpython(source: str, args: list[Any], facts: dict[str, Any]) -> Work:
    scope: dict[str, Any] = {}
    exec(source, scope)
    main, given = scope["main"], [*args, facts.__getitem__] if facts else args
    return lambda: main(*given)


def _repeated(work: Work, calls: int) -> Work:
    def repeat() -> Any:
        for _ in range(calls):
            result = work()
        return result

    return repeat


def _timed(work: Work, expected: Any) -> Callable[[], float]:
    def measure() -> float:
        started = perf_counter()
        result = work()
        taken_s = perf_counter() - started
        assert result == expected, f"{result!r} is not {expected!r}"
        return taken_s

    return measure


async def _through_workers(quick: bool) -> list[Figure]:
    count = 2000 if quick else 20_000
    async with open_sandbox() as sandbox:
        agents = [AgentState.new() for _ in range(256)]
        for agent in agents:
            await sandbox.run(agent, "main", ["Acme Corp"], source=SHORT_TASK)
        micros = statistics.median([await _short_task(sandbox, agents[0]) for _ in range(count // 4)]) * 1e6
        many, one = await _rate(sandbox, agents, count), await _rate(sandbox, agents[:1] * 256, count)
        late_ms = max([await _lateness(sandbox) for _ in range(5)]) * 1e3
    return [
        Figure("The five-line task through a worker", "µs", micros, target="300", met=micros <= 300),
        Figure("The same, 256 in flight, on 256 agents", "tasks/s", many, note="No daemon, no log."),
        Figure("The same, 256 in flight, on one agent", "tasks/s", one, note="No daemon, no log."),
        Figure(
            "An endless task's answer, past its deadline", "ms", late_ms, target="100", met=late_ms <= 100
        ),
    ]


async def _short_task(sandbox: Sandbox, agent: AgentState) -> float:
    started = perf_counter()
    outcome = await sandbox.run(agent, "main", ["Acme Corp"])
    assert outcome.value == 1080 / 1.08, outcome
    return perf_counter() - started


async def _rate(sandbox: Sandbox, agents: list[AgentState], count: int) -> float:
    each = count // len(agents)

    async def keep_busy(agent: AgentState) -> None:
        for _ in range(each):
            await _short_task(sandbox, agent)

    started = perf_counter()
    async with trio.open_nursery() as nursery:
        for agent in agents:
            nursery.start_soon(keep_busy, agent)
    return each * len(agents) / (perf_counter() - started)


async def _lateness(sandbox: Sandbox) -> float:
    started = perf_counter()
    outcome = await sandbox.run(AgentState.new(), "main", source=RUNAWAY, timeout_s=0.1)
    assert outcome.error is not None
    assert outcome.error.error_class == "limit"
    return perf_counter() - started - 0.1


def _import(count: int) -> Figure:
    signer, held, records = Signer.generate(), Facts(), list(INPUTS["RECORDS"].values())
    signed = [sign_fact(signer, "exhibit", f"co/{n}", records[n % len(records)], 1e9) for n in range(count)]
    held.add(signed)
    document = msgspec.json.encode(held.export())
    bare = [(fact.signed_bytes(10**9), read_base64(fact.signatures[0].signature)) for fact in signed]

    def import_all() -> None:
        receiver = Facts()
        assert len(receiver.add(receiver.admit(read_transcript(document)).facts)) == count

    def check_all() -> None:
        assert all(verify_bytes(signer.public_key, message, signature) for message, signature in bare)

    taken = side_by_side(5, {"Town": lambda: seconds(import_all), "bare": lambda: seconds(check_all)})
    ratio = taken["Town"] / taken["bare"]
    return Figure(
        f"Parse, verify and import {count:,} facts",
        "ms",
        taken["Town"] * 1e3,
        {"the signature checks alone": taken["bare"] * 1e3},
        target="1.5 times the checks",
        met=ratio <= 1.5,
        note=f"{ratio:.2f} times.",
    )
