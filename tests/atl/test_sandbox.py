"""Real worker processes, really killed."""

import os
import random
import signal
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import msgspec
import pytest
import trio

from actors import open_background
from protocol.atl import AtlError
from protocol.transcripts import Policy, public_key_text, verify
from tests.support import is_running, wait_for
from town.tasks.sandbox.pool import open_sandbox
from town.tasks.sandbox.run import FetchError
from town.tasks.sandbox.state import AgentState, Change

SOURCE = """
fn value(uri):
  X f = load(uri)
  S rate = 2
  D f.n * rate
fn echo(n):
  D n
fn first(n):
  S earliest = (refetch("count").n,)
  D (earliest + (n,))[0]
fn both(uri):
  D [load(uri).n, refetch(uri).n, load("gate").n]
fn spin():
  D sum(range(10 ** 15))
fn work(n):
  D sum(range(n))
fn learn_then_spin():
  X f = load("a")
  S doubled = f.n * 2
  D spin()
"""
AMPLE_S = 120
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, or needs Linux's limits")


class World:
    """Each uri's `n` is how many times it has been fetched. "gate" waits to be opened."""

    def __init__(self):
        self.asked = []
        self.gate = trio.Event()

    async def fetch(self, uri, fresh):
        self.asked.append(uri)
        if uri == "gate":
            await self.gate.wait()
        if uri == "missing":
            raise FetchError("it is not there")
        return {"n": self.asked.count(uri), "conf": 7}


@pytest.fixture
async def world():
    return World()


@pytest.fixture
async def sandbox(world):
    async with open_sandbox(world.fetch, workers=1) as sandbox:
        yield sandbox


async def new_agent(sandbox):
    agent = AgentState.new()
    assert (await sandbox.run(agent, None, source=SOURCE, timeout_s=AMPLE_S)).error is None
    return agent


async def value_of(sandbox, agent, fn, *args):
    outcome = await sandbox.run(agent, fn, args, timeout_s=AMPLE_S)
    assert outcome.error is None
    return outcome.value


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.005)


async def kill_workers(sandbox):
    pids = set(sandbox.worker_pids)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    await until(lambda: sandbox.worker_pids and pids.isdisjoint(sandbox.worker_pids))


async def test_run_returns_exactly_what_is_new_and_signed(sandbox, world):
    agent = AgentState.new()
    first = await sandbox.run(agent, "value", ["a"], source=SOURCE)
    assert (first.value, first.conf, first.fetches) == (2, 7, 1)
    assert [fact.name for fact in first.change.facts] == ["a", "rate"]
    assert "value" in first.change.programs[0].functions
    second = await sandbox.run(agent, "value", ["a"], source=SOURCE)
    assert (second.change.facts, second.change.programs, second.fetches) == ([], [], 0)
    assert (await sandbox.run(agent, "value", ["a"])).change is None
    findings = verify(agent.facts.export(), Policy(signers=frozenset([public_key_text(agent.signer)])))
    assert [finding.status for finding in findings.values()] == ["ok", "ok"]


async def test_agent_is_rebuilt_from_its_changes_or_a_snapshot(sandbox, world):
    agent, log = AgentState.new(), []
    world.gate.set()
    for fn, args, source in [
        ("both", ["a"], SOURCE),
        ("first", [5], None),
        ("echo", [], "fn echo():\n  D 9"),
    ]:
        log.append(msgspec.json.encode((await sandbox.run(agent, fn, args, source=source)).change))
    replayed = AgentState(agent.seed)
    for entry in log:
        replayed.apply(msgspec.json.decode(entry, type=Change))
    for copy in (replayed, msgspec.json.decode(msgspec.json.encode(agent), type=AgentState)):
        assert copy == agent
    assert [
        await value_of(sandbox, replayed, *call) for call in [("value", "a"), ("first", 6), ("echo",)]
    ] == [4, 1, 9]
    assert world.asked == ["a", "a", "gate", "count"]
    assert agent.seed not in repr(agent)


async def test_agents_on_one_worker_share_nothing(sandbox):
    one, other = await new_agent(sandbox), await new_agent(sandbox)
    assert [await value_of(sandbox, agent, "first", n) for agent, n in [(one, 1), (other, 2), (one, 3)]] == [
        1,
        2,
        1,
    ]
    assert "no function" in (await sandbox.run(AgentState.new(), "echo", [1])).error.message


async def test_deadline_kills_the_worker_and_finished_facts_survive(sandbox, world):
    agent, timeout_s = await new_agent(sandbox), 0.1
    while "doubled" not in agent.facts.stipulations:  # A slow machine needs longer to get that far.
        before = set(sandbox.worker_pids)
        outcome = await sandbox.run(agent, "learn_then_spin", timeout_s=timeout_s)
        assert outcome.error.error_class == "limit"
        timeout_s *= 2
    [killed] = before - set(sandbox.worker_pids)
    await until(lambda: not is_running(killed))
    assert outcome.change.facts[-1].value == {"data": 2, "conf": 7}
    assert await value_of(sandbox, agent, "value", "a") == 2
    assert world.asked == ["a"]


async def test_runaways_in_a_batch_hold_nobody_else_up(sandbox, world):
    agents, finished = [await new_agent(sandbox) for _ in range(40)], []

    async def call(index):
        finished.append(
            await value_of(sandbox, agents[index], *(("value", "a") if index % 10 else ("spin",)))
        )

    async with open_background() as nursery:
        for index in range(40):
            nursery.start_soon(call, index)
        await until(lambda: len(finished) == 36)
        pids = sandbox.worker_pids
    assert len(world.asked) == 36
    await until(lambda: sum(not is_running(pid) for pid in pids) == 4)


async def test_hung_fetches_hold_no_worker_and_end_at_the_deadline(sandbox, world):
    pids, agent = sandbox.worker_pids, await new_agent(sandbox)
    async with open_background() as nursery:
        for _ in range(50):
            nursery.start_soon(value_of, sandbox, await new_agent(sandbox), "value", "gate")
        await until(lambda: len(world.asked) == 50)
        await value_of(sandbox, agent, "value", "a")
        outcome = await sandbox.run(agent, "value", ["gate"], timeout_s=0.2)
    assert outcome.error.error_class == "limit"
    assert await value_of(sandbox, agent, "value", "a") == 2
    assert is_running(pids[0])


async def test_endless_refetching_ends_at_the_deadline(sandbox):
    source = "fn main():\n  D any(refetch('a').n < 0 for i in range(10 ** 9))"
    outcome = await sandbox.run(AgentState.new(), "main", source=source, timeout_s=0.1)
    assert "within 0.1 s" in outcome.error.message


async def test_run_that_loses_its_worker_gets_the_same_answers_again(sandbox, world):
    agent = await new_agent(sandbox)

    async def disturb():
        await until(lambda: "gate" in world.asked)
        await kill_workers(sandbox)
        world.gate.set()

    async with open_background() as nursery:
        nursery.start_soon(disturb)
        assert await value_of(sandbox, agent, "both", "a") == [1, 2, 1]
    assert world.asked == ["a", "a", "gate"]
    assert agent.facts.exhibits["a"].value["n"] == 2


async def test_cancelled_run_changes_nothing(sandbox, world):
    agent = await new_agent(sandbox)
    async with open_background() as nursery:
        nursery.start_soon(value_of, sandbox, agent, "both", "a")
        await until(lambda: "gate" in world.asked)
    assert not agent.facts.exhibits
    assert await value_of(sandbox, agent, "value", "a") == 6


async def test_hook_may_give_anothers_fact_fail_or_raise(sandbox):
    agent, fact = await new_agent(sandbox), AgentState.new().sign("exhibit", "a", {"n": 4})

    async def hook(uri, fresh):
        return {"a": fact, "odd": {1, 2}}[uri]

    assert (await sandbox.run(agent, "value", ["a"], fetch=hook)).change.facts[0] == fact
    assert "JSON cannot express" in (await sandbox.run(agent, "value", ["odd"], fetch=hook)).error.message
    with pytest.raises(KeyError):
        await sandbox.run(agent, "value", ["bug"], fetch=hook)
    assert (
        await sandbox.run(agent, "value", ["missing"])
    ).error.message == "cannot load 'missing': it is not there"


async def test_failed_authoring_leaves_only_exhibits(sandbox):
    agent, attempt = AgentState.new(), "fn main():\n  X f = load('a')\n  S k = {}\n  D f.n / k"
    failed = await sandbox.run(agent, "main", source=attempt.format(0), authored=True)
    assert (failed.error.error_class, agent.functions, list(agent.facts.exhibits)) == ("runtime", {}, ["a"])
    assert (await sandbox.run(agent, "main")).error is not None
    assert (await sandbox.run(agent, "main", source=attempt.format(4), authored=True)).value == 0.25


async def test_import_reaches_a_warm_worker_and_wins_only_if_first(sandbox):
    agent, other = await new_agent(sandbox), AgentState.new()
    await value_of(sandbox, agent, "first", 1)
    offered = [other.sign("stipulation", name, {"data": 50, "conf": "x"}) for name in ("rate", "earliest")]
    assert agent.apply(Change(facts=offered)).facts == offered[:1]
    assert [await value_of(sandbox, agent, "value", "a"), await value_of(sandbox, agent, "first", 2)] == [
        50,
        1,
    ]


async def test_check_runs_nothing_and_reports_faults(sandbox, world):
    checked = await sandbox.check(SOURCE)
    assert (checked.functions["value"], world.asked) == (["uri"], [])
    with pytest.raises(AtlError, match="security error on line 2"):
        await sandbox.check("fn main():\n  D open('x')")
    assert "JSON data" in (await sandbox.run(AgentState.new(), "f", ["\ud800"])).error.message


async def test_large_values_cross_both_ways(sandbox):
    value = ["é\n" * 1_000_000, 7**4000, -0.0]
    assert await value_of(sandbox, await new_agent(sandbox), "echo", value) == value


@linux_only
async def test_memory_is_capped_and_replicas_are_forgotten_before_they_fill_it():
    async def fetch(uri, fresh):
        return "x" * 1_000_000

    async with open_sandbox(fetch, workers=1, memory_bytes=64 << 20) as sandbox:
        pids = sandbox.worker_pids
        for _ in range(70):
            outcome = await sandbox.run(AgentState.new(), "main", source="fn main():\n  D len(load('a'))")
            assert outcome.value == 1_000_000
        assert is_running(pids[0])
        hog = "fn main():\n  D len([str(n) * 10 ** 6 for n in range(1000)])"
        outcome = await sandbox.run(AgentState.new(), "main", source=hog, timeout_s=AMPLE_S)
        assert (outcome.error.error_class, outcome.error.line) == ("limit", 2)
        assert await value_of(sandbox, await new_agent(sandbox), "echo", 1) == 1


async def test_program_that_crashes_its_process_is_a_limit(sandbox):
    deep = "  for j in range(8):\n    for i in range(99999):\n      Q t = (t,)\n"
    source = f"fn main():\n  Q t = ()\n{deep}  D len({{t: 1}})"
    assert (
        await sandbox.run(AgentState.new(), "main", source=source, timeout_s=AMPLE_S)
    ).error.error_class == "limit"
    assert await value_of(sandbox, await new_agent(sandbox), "echo", 1) == 1


@pytest.mark.parametrize("seed", range(2))
async def test_results_are_right_under_kills_deadlines_and_cancellations(seed):
    chance, fetched = random.Random(seed), []

    async def fetch(uri, fresh):
        await trio.sleep(chance.random() / 200)
        fetched.append(uri)
        return {"n": len(fetched) if uri == "count" else int(uri)}

    async def caller(agent):
        for _ in range(12):
            n = chance.randrange(20)
            fn, arg, right = chance.choice(
                [("value", str(n), 2 * n), ("echo", n, n), ("first", n, None)] * 5
                + [("work", n * 10**5, n * 10**5 * (n * 10**5 - 1) // 2), ("work", 10**15, None)]
            )
            endless = arg == 10**15
            with trio.move_on_after(chance.choice([AMPLE_S] * 9 + [0.002])):
                outcome = await sandbox.run(agent, fn, [arg], timeout_s=0.05 if endless else AMPLE_S)
                if outcome.error and (endless or "two worker" in outcome.error.message):
                    continue
                assert outcome.value == (
                    agent.facts.stipulations["earliest"].value["data"][0] if right is None else right
                )
                successes.append(fn)

    async def vandal():
        for _ in range(5):
            await trio.sleep(0.05)
            for pid in sandbox.worker_pids[:1]:
                os.kill(pid, signal.SIGKILL)

    async with open_sandbox(fetch, workers=2) as sandbox, trio.open_nursery() as nursery:
        successes = []
        for agent in [await new_agent(sandbox) for _ in range(5)] * 3:
            nursery.start_soon(caller, agent)
        nursery.start_soon(vandal)
    assert len(successes) > 100


@linux_only
async def test_worker_is_confined_and_is_replaced_with_its_template(monkeypatch):
    monkeypatch.setenv("TOWN_ADMIN_TOKEN", "not for workers")
    async with open_sandbox(workers=1) as sandbox:
        folder = Path(f"/proc/{sandbox.worker_pids[0]}")
        status = dict(
            line.split(":\t") for line in (folder / "status").read_text().splitlines() if ":\t" in line
        )
        assert (folder / "environ").read_bytes() == b""
        assert [os.readlink(each)[:7] for each in (folder / "fd").iterdir()] == ["socket:"]
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
        os.kill(int(status["PPid"]), signal.SIGKILL)
        await until(lambda: not is_running(folder.name))
        assert await value_of(sandbox, await new_agent(sandbox), "echo", 1) == 1
        pids = sandbox.worker_pids
    await until(lambda: not any(map(is_running, pids)))


CONFINED = """
import os, resource, socket, sys
from town.tasks.sandbox.guest.confinement import confine
confine(1 << 28)
attempts = {
    "read": lambda: open(sys.argv[1]),
    "remove": lambda: os.remove(sys.argv[1]),
    "connect": lambda: socket.socket().connect(("127.0.0.1", int(sys.argv[2]))),
    "fork": lambda: os.fork() or os._exit(0),
    "unconfine": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (9, 9)),
}
for name, attempt in attempts.items():
    try:
        attempt()
    except (OSError, ValueError):
        print(name)
"""


@linux_only
def test_confined_process_reaches_no_file_or_socket(tmp_path):
    (file := tmp_path / "file").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = [sys.executable, "-c", CONFINED, str(file), str(listener.getsockname()[1])]
        refused = subprocess.run(argv, capture_output=True, text=True).stdout.split()
    assert refused == ["read", "remove", "connect", "fork", "unconfine"]
    assert file.read_text() == "kept"


ORPHANING = """
import trio
from town.tasks.sandbox.pool import open_sandbox
from town.tasks.sandbox.state import AgentState

async def main():
    async def fetch(uri, fresh):
        trio.lowlevel.spawn_system_task(announce)
        return 10 ** 15
    async def announce():
        print(sandbox.worker_pids[0], flush=True)
    async with open_sandbox(fetch, workers=1) as sandbox:
        await sandbox.run(AgentState.new(), "f", source="fn f():\\n  D sum(range(load('n')))", timeout_s=600)
trio.run(main)
"""


def test_spinning_worker_does_not_outlive_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", ORPHANING], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        assert is_running(worker)
        parent.kill()
    wait_for(lambda: not is_running(worker))


@pytest.mark.parametrize(
    ("value", "count"), [("'a' * 400000", 3), ("('a' * 400000,)", 2), ("'a' * 4000", 250)]
)
async def test_one_task_cannot_fill_the_parent_with_stipulations(value, count):
    lines = [f"  S n{n} = {value}" for n in range(count)]
    agent = AgentState.new()
    async with open_sandbox(workers=1) as sandbox:
        outcome = await sandbox.run(agent, "f", source="\n".join(["fn f():", *lines]), timeout_s=60)
        assert outcome.error.error_class == "limit"
        assert "what one task stipulates" in outcome.error.message
        assert 0 < len(agent.facts.stipulations) < count, "the finished ones should stay"
        assert (await sandbox.run(agent, "f", timeout_s=60)).error is None


async def test_the_parent_holds_a_fact_in_about_the_room_of_its_json():
    agent, source = AgentState.new(), "fn f():\n  S many = [[]] * 30000\n  D many"
    async with open_sandbox(workers=1) as sandbox:
        tracemalloc.start()
        try:
            outcome = await sandbox.run(agent, "f", source=source, timeout_s=60)
            held_bytes, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert outcome.value == agent.facts.stipulations["many"].value["data"] == [[]] * 30000
    assert held_bytes < 6 * len(outcome.json)
