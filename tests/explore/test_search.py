import dataclasses
import json
import shlex
from collections import Counter
from pathlib import Path

import pytest

from protocol.records import Stage
from tests.explore import corpus
from tests.explore.searching import echo_town, explore, rows_of
from tests.support import town, town_json
from town import lab
from town.explore.search import REPEATS, plan_search, search
from town.modes import MODES
from town.trials import Spec, Subject, Trial, TrialResult, build_subject


def test_town_run_reproduces_the_file_that_the_command_writes(tmp_path):
    scenario = corpus.role_spec(tmp_path, "ForgetsInACrash").target
    found = town_json("explore", scenario, "--jobs", 1, "--trials", 150, cwd=tmp_path, exits=1)[
        "counterexample"
    ]
    assert len(found["faults"]) == 2 < found["found_with"]
    assert (tmp_path / found["file"]).stat().st_mode & 0o077 == 0
    rerun = town_json(*shlex.split(found["rerun_command"])[1:], cwd=tmp_path, exits=1)
    assert [it for it in rerun["stages"] if it["status"] == "failed"] == found["stages"]


def test_a_subject_that_fails_its_clean_run_is_not_searched(tmp_path):
    said = town("explore", "capability_spoofing_weak_auth", cwd=tmp_path, exits=1).stdout
    assert "does not pass with no faults at all" in said
    (folder,) = (tmp_path / "runs").iterdir()
    assert [(row["trial"], row["verdict"]) for row in rows_of(folder)] == [(0, "failed")]
    assert f"Rerun: town run {folder}/clean.yaml" in said
    assert (folder / "clean.yaml").exists()


async def test_a_seed_gives_one_search_however_many_workers_share_it(tmp_path):
    spec = corpus.role_spec(tmp_path, "QuorumOffByOne")
    one, two, other = [
        await explore(spec, tmp_path, seed=seed, jobs=jobs, trials=100)
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    ]
    tried = [[(row["seed"], row["faults"]) for row in rows_of(Path(it.folder))] for it in (one, two, other)]
    assert tried[0] == tried[1] != tried[2]
    assert one.counterexample.faults == two.counterexample.faults


async def test_losing_every_message_is_not_a_finding(tmp_path):
    spec = echo_town(tmp_path)
    plugin = tmp_path / "echo.py"
    once = (
        plugin.read_text()
        .replace("self.request(ctx, ", "ctx.send(")
        .replace('delivered("ack")', 'delivered("ping")')
    )
    plugin.write_text(once)
    report = await explore(spec, tmp_path, trials=60, jobs=1)
    assert report.counterexample is None
    assert "failed" in {row["verdict"] for row in rows_of(Path(report.folder))}


async def test_what_a_plugin_keeps_in_a_global_does_not_reach_the_next_trial(tmp_path):
    spec = echo_town(
        tmp_path, "STARTS.add(id(ctx)); KEPT.append(ctx); assert len(STARTS) == 1", "STARTS, KEPT = set(), []"
    )
    report = await explore(spec, tmp_path, trials=20, jobs=1)
    assert (report.trials, report.counterexample, report.unconfirmed) == (20, None, [])


ONCE = """
@invariant("once", reads=["message_delivered"])
def once(trace):
    if len(trace.delivered("ping")) > 1:
        {}
"""


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ("return False", "raise Violation"),
        ("return Violation(expected='one', seen='two')", "raise Violation"),
        ("raise Violation(*trace.sent('ping'), expected='one', seen='two')", "`reads`"),
    ],
)
async def test_an_invariant_that_slips_just_when_it_is_broken_does_not_pass(slip, said, tmp_path):
    report = await explore(echo_town(tmp_path, top=ONCE.format(slip)), tmp_path, trials=20, jobs=1)
    assert (report.verdict(), report.findings) == ("incomplete", [])
    assert said in report.errors[0].note


async def test_a_trial_that_breaks_and_cannot_be_repeated_does_not_pass(tmp_path):
    seen = repr(str(tmp_path / "seen"))
    only_once = f"ctx.now < 20 or os.path.exists({seen}) or os.mkdir({seen})"
    report = await explore(echo_town(tmp_path, f"assert {only_once}"), tmp_path, trials=40, jobs=1)
    assert (report.verdict(), len(report.errors)) == ("incomplete", 1)
    assert "ctx.random" in report.errors[0].note


async def test_a_search_names_the_settings_that_nothing_reads(tmp_path):
    spec = echo_town(tmp_path)
    file = Path(spec.target)
    file.write_text(file.read_text().replace('"role": "server"', '"role": "server", "config": {"bgu": 1}'))
    (note,) = (await explore(spec, tmp_path, trials=1, jobs=1)).notes
    assert 'does not read "bgu"' in note


async def test_a_bug_is_found_in_a_town_whose_traces_never_repeat(tmp_path):
    spec = echo_town(tmp_path, "await ctx.note(id=uuid.uuid4().hex); assert ctx.now < 20")
    assert (await explore(spec, tmp_path, jobs=1, trials=40)).counterexample.stages[0].name == "agents_ran"


async def test_a_trial_that_ends_its_worker_is_recorded_and_the_search_goes_on(tmp_path):
    report = await explore(
        echo_town(tmp_path, "0.19 < ctx.now < 0.21 and os._exit(9)"), tmp_path, trials=24, jobs=1
    )
    assert (report.trials, report.counterexample) == (24, None)
    assert report.errors[0].faults == [
        {"action": "duplicate", "kind": "ping", "from": "client", "to": "server", "nth": 1}
    ]
    assert "status 9" in report.errors[0].note


async def test_a_lab_agent_in_a_process_of_its_own_is_searched_too(tmp_path):
    report = await explore(Spec("lab", "voting", wire="ws"), tmp_path, trials=1)
    assert (report.clean_run.verdict, report.trials, report.errors) == ("passed", 1, [])
    left = {path.name for path in Path(report.folder).iterdir()}
    assert left == {"trials.jsonl", "clean.yaml", report.clean_run.bundle}


def test_a_track_counterexample_says_how_often_it_reproduces_and_withholds_the_command(tmp_path):
    seller = f"seller={corpus.seller_command('DiesOfABrokenCall')} hunter2"
    said = town("explore", "quote-clean", "--agent", seller, "--trials", 2, cwd=tmp_path, exits=1).stdout
    assert "1. An acknowledgement is refused with a 503." in said
    assert f"Reproduced: {REPEATS} of {REPEATS} times" in said
    assert "hunter2" not in said
    assert not [path for path in tmp_path.rglob("*.*") if b"hunter2" in path.read_bytes()]
    (file,) = tmp_path.glob("runs/*/counterexample.yaml")
    town("run", file, "--agent", seller, "--wire", "memory", cwd=tmp_path, exits=1)


async def test_a_stall_past_a_shortened_lease_does_not_hide_a_bug(tmp_path):
    spec = corpus.seller_spec("AcksLateBeforeJournalling")
    faults = ["duplicate_delivery", {"action": "kill_after", "at": "ack"}]
    outcome = await build_subject(spec).play(Trial(spec, faults=faults, pace_s=0.0), tmp_path)
    assert "applied once" in outcome.note
    assert not list(tmp_path.glob("run-*"))


class Scripted(Subject):
    """Of its two faults, "a" breaks it under short limits. If it is busy, every confirming run breaks."""

    name, fingerprint, limit_s = "scripted", "", 5.0

    def __init__(self, spec):
        pass

    async def play(self, trial, out):
        is_confirming = trial.spec.target.endswith(".yaml")
        breaks = trial.pace_s is not None and trial.faults == ["a"]
        breaks |= is_confirming and trial.spec.model == "busy"
        stages = [Stage("rule", "failed" if breaks else "passed", [], "Too slow.")]
        return TrialResult.of(stages[0].status, stages, stages * breaks, openings=["a", "b"], pace_s=0.1)

    def as_yaml(self, trial, folder):
        return b""

    def tell(self, faults, bundle):
        return faults


@pytest.mark.parametrize(("machine", "kept_as"), [("calm", "unconfirmed"), ("busy", "errors")])
async def test_what_breaks_only_under_short_limits_or_on_a_busy_machine_is_no_finding(
    machine, kept_as, tmp_path, monkeypatch
):
    monkeypatch.setitem(MODES, "track", dataclasses.replace(MODES["track"], trials=f"{__name__}:Scripted"))
    spec = Spec("track", "scripted", model=machine)
    report = plan_search(Scripted(spec), tmp_path)
    await search(spec, report)
    assert (report.counterexample, report.trials, report.exhausted) == (None, 3, True)
    assert (
        [it.faults for it in report.errors + report.unconfirmed]
        == [it.faults for it in getattr(report, kept_as)]
        == [["a"]]
    )


def with_keys(spec, **keys):
    file = Path(spec.target)
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))
    return spec


async def test_a_file_that_town_run_fails_or_leaves_incomplete_does_not_pass(tmp_path):
    spec = with_keys(
        echo_town(tmp_path), faults=[{"action": "crash", "agent": "server", "at": 0.01}], max_time=20
    )
    found = (await explore(spec, tmp_path, trials=3, jobs=1)).counterexample
    assert (found.trial, found.story) == (1, ["At 0.01 s, server crashes, and is down for good."])
    report = await explore(with_keys(spec, faults=[{"action": "drop", "nth": 9}]), tmp_path, trials=3, jobs=1)
    assert not report.passed()
    assert "Never fired" in report.errors[0].note


async def test_a_finding_is_shrunk_to_fewer_agents_a_shorter_fault_and_an_earlier_end(tmp_path):
    spec = echo_town(tmp_path, "await ctx.after(1, 'tick'); assert ctx.now < 5")
    plugin = tmp_path / "echo.py"
    ticking = "    async def timer_tick(self, ctx, _): await ctx.after(1, 'tick')\n    async def handle_ping"
    plugin.write_text(plugin.read_text().replace("    async def handle_ping", ticking))
    agents = [{"name": "client", "role": "client", "count": 6}, {"name": "server", "role": "server"}]
    late = {"action": "duplicate", "from": "client-2", "delay": 40}
    with_keys(spec, agents=agents, faults=[{"action": "drop", "kind": "ack"}, late], max_time=60)
    found = (await explore(spec, tmp_path, trials=1, jobs=1)).counterexample
    (fault,) = found.faults
    assert 4.8 < fault["delay"] < 7
    assert found.settings == {"client.count": 2, "max_time": 8}
    assert lab.load(found.file).scenario.population == 3


async def test_crashes_in_two_handlers_are_two_findings_and_the_report_says_what_was_searched(tmp_path):
    spec = echo_town(tmp_path, "self.late(ctx); self.twice(message)")
    plugin = tmp_path / "echo.py"
    bugs = (
        "    def late(self, ctx): assert ctx.now < 20 or hasattr(self, 'seen')\n"
        "    def twice(self, message): assert not hasattr(self, 'seen'); self.seen = True\n"
    )
    plugin.write_text(
        plugin.read_text().replace("    async def handle_ping", f"{bugs}    async def handle_ping")
    )
    report = await explore(spec, tmp_path, trials=200, jobs=1)
    assert {it.id for it in report.findings} >= {"agents_ran: Server.late", "agents_ran: Server.twice"}
    searched, rows = report.searched, rows_of(Path(report.folder))
    assert searched.fired == Counter(fault["action"] for row in rows for fault in row["faults"])
    assert searched.behaviours > searched.clean_behaviours > 0
    assert searched.last_trials == 40
    assert searched.new_in_last_trials < searched.behaviours - searched.clean_behaviours


class Retrying(Scripted):
    """It calls again after each fault, and breaks when the third call fails too."""

    simulated, repeatable = False, True

    async def play(self, trial, out):
        calls = 1 + len(trial.faults)
        stages = [Stage("rule", "failed" if calls > 3 else "passed", [], "It gave up.")]
        openings = [{"action": "drop", "at": "call", "nth": nth} for nth in range(1, calls + 1)]
        return TrialResult.of(
            stages[0].status, stages, [], openings=[*openings, *["fallback"] * (calls == 3)]
        )


async def test_a_schedule_of_real_processes_that_reaches_a_new_call_is_extended(tmp_path, monkeypatch):
    monkeypatch.setitem(MODES, "track", dataclasses.replace(MODES["track"], trials=f"{__name__}:Retrying"))
    report = await explore(Spec("track", "retrying"), tmp_path)
    rows = rows_of(Path(report.folder))
    assert [fault["nth"] for fault in next(row for row in rows if row["verdict"] == "failed")["faults"]] == [
        1,
        2,
        3,
    ]
    assert report.exhausted
