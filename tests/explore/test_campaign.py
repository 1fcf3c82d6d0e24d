import json
import os
import shlex
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from tests.explore.clusters import local_cluster
from tests.explore.searching import echo_town, rows_of
from tests.support import TOWN, is_running, serving, town_json, wait_for
from town.base.errors import InputError
from town.cli.commands import campaign as campaign_command
from town.evidence.verify import verify
from town.explore.campaign import open_campaign
from town.explore.plan import Access, Matrix, commit
from town.explore.rates import percent, wilson_interval
from town.trials import Spec

LOSSY = [{"action": "drop_rate", "rate": 0.8}]
MATRIX = Matrix(
    [Spec("lab", "voting"), Spec("lab", "auction")], [[], LOSSY], {"auth": ["hmac.v1", "plain.v1"]}
)


def carry_out(folder, agents=(), **options):
    with open_campaign(folder, Access(agents)) as campaign:
        campaign.run(**{"jobs": 1} | options)
    return campaign.tally.summary()


def invoke(*args):
    result = CliRunner().invoke(campaign_command.command, list(map(str, args)), catch_exceptions=False)
    return result.exit_code, result.stdout


def results(folder):
    return sorted(
        (row.get("cell", 0), row["trial"], row["verdict"], row["trace_digest"]) for row in rows_of(folder)
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOWN_HOME", str(tmp_path_factory.mktemp("home")))
        folder = commit(MATRIX, tmp_path_factory.mktemp("runs"), trials=6)
        return folder, carry_out(folder, jobs=2)


def test_every_outcome_of_every_cell_stays_in_the_record(finished):
    folder, summary = finished
    rows = rows_of(folder)
    assert len({(row.get("cell", 0), row["seed"]) for row in rows}) == summary.trials == 8 * 6
    assert 0 < summary.verdicts["incomplete"] == sum(row["verdict"] == "incomplete" for row in rows)
    assert [cell.identical for cell in summary.cells] == [True, False] * 4
    assert summary.cells[3].label == "voting, auth=plain.v1, drop_rate rate=0.8"
    assert json.loads((folder / "summary.json").read_text())["plan_fingerprint"] == summary.plan_fingerprint
    assert {row["bundle"] for row in rows if row["verdict"] != "passed"} == {
        it.name for it in folder.glob("sim-*")
    }


def test_a_kept_bundle_verifies_and_its_rerun_command_gives_the_same_trace(finished, tmp_path):
    folder, _ = finished
    row = next(row for row in rows_of(folder) if "bundle" in row and row["trial"] > 1)
    command = verify(folder / row["bundle"]).require().run.config["rerun_command"]
    words = map(os.path.expanduser, shlex.split(command)[1:])
    assert town_json(*words, cwd=tmp_path, exits=1)["trace_digest"] == row["trace_digest"]


def test_a_real_dask_cluster_gives_the_same_results(finished, tmp_path):
    folder = commit(MATRIX, tmp_path, trials=6)
    with local_cluster(tmp_path) as cluster:
        summary = carry_out(folder, scheduler=cluster.scheduler_address)
        with cluster.get_client() as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert results(folder) == results(finished[0])
    assert summary.verdicts == finished[1].verdicts
    for row in rows_of(folder):
        if "bundle" in row:
            verify(folder / row["bundle"]).require()


def test_an_address_with_no_scheduler_is_refused_and_the_plan_stays(tmp_path):
    folder = commit(Matrix([Spec("lab", "voting")]), tmp_path, trials=1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "nonsense://x"):
            with pytest.raises(InputError, match="no Dask scheduler answers"):
                carry_out(folder, scheduler=address)
    assert carry_out(folder).trials == 1


def test_a_resumed_campaign_plays_only_what_is_missing(finished, tmp_path):
    folder = commit(MATRIX, tmp_path, trials=6, keep="none")
    lines = (finished[0] / "trials.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "trials.jsonl").write_bytes(b"".join(lines[:20]) + lines[20][:50])
    assert invoke("--resume", folder, "--jobs", 1)[0] == 1
    assert (folder / "trials.jsonl").read_bytes().startswith(b"".join(lines[:20]))
    assert results(folder) == results(finished[0])


def test_a_campaign_is_not_resumed_on_other_terms(tmp_path):
    folder = commit(Matrix([echo_town(tmp_path)]), tmp_path, trials=2)
    with pytest.raises(InputError, match="planned with other agents"):
        carry_out(folder, (("server", "cmd:true"),))
    with open_campaign(folder, Access()), pytest.raises(InputError, match="still running"):
        carry_out(folder)
    echo_town(tmp_path, "print()")
    with pytest.raises(InputError, match="not what the campaign planned"):
        carry_out(folder)
    (folder / "trials.jsonl").write_text('{"format":1,"trial":1,"verdict":"passed"}\n' * 2)
    with pytest.raises(InputError, match="line 2: this trial is repeated"):
        carry_out(folder)


def test_the_plan_is_on_disk_before_the_first_trial_and_plugins_cannot_spoil_the_json(tmp_path):
    spec = echo_town(
        tmp_path, 'print("hi"); assert glob.glob("runs/*/plan.json")', 'import glob; print("loaded")'
    )
    summary = town_json("campaign", spec.target, "--trials", 2, "--jobs", 1, cwd=tmp_path)
    assert summary["verdicts"] == {"passed": 2, "failed": 0, "incomplete": 0, "error": 0}


def test_trials_that_hang_or_crash_are_recorded_and_the_rest_go_on(tmp_path):
    crash = "seed == 7 and os.kill(os.getpid(), signal.SIGKILL)"
    hang = "seed == 12 and (signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGVTALRM]), time.sleep(600))"
    spec = echo_town(tmp_path, f"seed = ctx._world.scenario.seed; {crash}; {hang}", timeout_s=2.0)
    folder = commit(Matrix([spec]), tmp_path, trials=20)
    assert carry_out(folder).verdicts["passed"] == 18
    notes = {row["seed"]: row["note"] for row in rows_of(folder) if row["verdict"] == "error"}
    assert "ended its worker" in notes[7]
    assert "stopped after 2 s" in notes[12]


def interrupt(argv, cwd, once):
    with subprocess.Popen([*TOWN, *map(str, argv)], cwd=cwd, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(once, 90)
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 130, said
    pids = [int(path.suffix[1:]) for path in cwd.glob("pid.*")]
    assert pids
    assert not [pid for pid in pids if is_running(pid)]
    assert not list(cwd.glob("runs/*/.*.partial"))
    return said, next((cwd / "runs").iterdir())


def test_ctrl_c_keeps_the_finished_trials_and_ends_the_workers(tmp_path):
    spec = echo_town(tmp_path, 'open(f"pid.{os.getpid()}", "w").close()')
    argv = ["campaign", spec.target, "--trials", 10**9]
    said, folder = interrupt(
        argv, tmp_path, lambda: any(it.stat().st_size for it in tmp_path.glob("runs/*/*.jsonl"))
    )
    assert f"town campaign --resume runs/{folder.name}" in said
    assert json.loads((folder / "summary.json").read_text())["trials"] == len(rows_of(folder)) > 0


def test_ctrl_c_ends_the_agents_of_a_search(tmp_path):
    argv = ["explore", "quote-clean", "--agent", "seller=cmd:sh -c 'touch pid.$$; exec sleep 600'"]
    said, _ = interrupt(argv, tmp_path, lambda: any(tmp_path.glob("pid.*")))
    assert "0 finished trials kept" in said


def test_a_track_campaign_keeps_every_bundle(tmp_path):
    faults = ["--faults", "lost_ack", "--faults", "[{action: kill, at: send}]"]
    code, said = invoke("quote-clean", "--wire", "memory", "--trials", 2, *faults, "--out", tmp_path)
    assert (code, said.splitlines()[-1]) == (0, "PASSED: 4 of 4 trials passed")
    (folder,) = tmp_path.iterdir()
    assert len(list(folder.glob("run-*"))) == 4
    assert {list(row["stages"])[-2] for row in rows_of(folder)} == {"ack_retry_survived", "faults_survived"}


def test_a_path_campaign_records_no_header(tmp_path):
    with serving(*TOWN, "a2a", "serve", "--port", 0) as agent:
        header = "Authorization: Bearer hunter2hunter2"
        code, said = invoke(
            "--url", agent.url, "--header", header, "--trials", 3, "--out", tmp_path, "--json"
        )
    assert (code, json.loads(said)["verdicts"]["passed"]) == (0, 3)
    assert not [path for path in tmp_path.rglob("*.*") if b"hunter2" in path.read_bytes()]


def test_the_plot_holds_names_as_text(tmp_path):
    file = tmp_path / "odd.yaml"
    agents = [
        {"name": "proposer", "role": "proposer", "config": {"value": 1}},
        {"name": "a", "role": "acceptor"},
    ]
    file.write_text(json.dumps({"name": "<script>&\x1b", "agents": agents}))
    folder = commit(Matrix([Spec("lab", str(file))]), tmp_path, trials=2)
    carry_out(folder)
    texts = [element.text for element in ElementTree.parse(folder / "rates.svg").iter()]
    assert {"<script>&\\x1b", "100% of 2"} <= set(texts)


@pytest.mark.parametrize(
    ("passed", "trials", "interval"),
    [(0, 10, (0, 0.2775)), (10, 10, (0.7225, 1)), (81, 263, (0.2553, 0.3662)), (0, 0, (0, 1))],
)
def test_the_interval_is_wilsons(passed, trials, interval):
    assert wilson_interval(passed, trials) == pytest.approx(interval, abs=1e-4)


def test_a_rate_is_never_rounded_to_all_or_nothing():
    assert [percent(rate) for rate in (0, 0.00001, 0.5, 0.99999, 1)] == ["0%", "0.1%", "50%", "99.9%", "100%"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a scenario or a profile"),
        ("votng", 'Did you mean "voting"'),
        ("voting quote-clean", "different modes"),
        ("voting --faults '{action: dorp}'", 'Did you mean "drop"'),
        ("voting --faults '{action: crash, agent: nobody, at: 1}'", 'unknown agent "nobody"'),
        ("voting --faults '{'", "--faults"),
        ("voting --layer auth=hmac.v1,nope", 'unknown auth plugin "nope"'),
        ("quote-clean --faults lost_akc", 'Did you mean "lost_ack"'),
        ("quote-clean --seed 1", "--seed is for a Lab scenario"),
        ("quote-clean --agent seller=external", "must start the agent"),
        ("quote-clean --agent seller=cmd:no-such-program", "does not exist"),
        ("voting --header 'A: b'", "Add --url"),
        ("voting --resume .", "leave out NAME or FILE"),
        ("--resume .", "not a campaign"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        invoke(*shlex.split(line))
    assert os.listdir() == []
