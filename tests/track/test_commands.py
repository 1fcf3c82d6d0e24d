"""`town run` and `town test-agent`, as a user types them."""

import os
import shlex
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import ROOT, TOWN, is_running, statuses, town, town_json, wait_for
from tests.track.rig import all_passed, plain_agent, python
from town.track.loading import Found, find_profile
from town.track.plan import Plan

REFUND = (ROOT / "examples" / "refund.yaml").read_text()


def test_the_default_run_gives_a_table_a_bundle_and_a_rerun_that_works(tmp_path):
    lines = town("run", "--junit", "out/junit.xml", cwd=tmp_path).stdout.splitlines()
    assert lines[-1] == "PASSED: 8 of 8 stages passed (1 not tested)"
    facts = dict(line.split(": ", 1) for line in lines if line.startswith(("Bundle", "Rerun")))
    assert "VERIFIED" in town("verify", facts["Bundle"], cwd=tmp_path).stdout
    assert len(list(ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase"))) == 9
    again = town_json(*shlex.split(facts["Rerun"])[1:], cwd=tmp_path)
    assert statuses(again) == all_passed("quote-crash-restart")


def test_a_failing_agents_output_is_shown_and_no_secret_or_command_is_recorded(tmp_path):
    command, admin = (
        plain_agent("3999", "prints-secrets", "--key=hunter2"),
        {"TOWN_ADMIN_TOKEN": "operators-secret"},
    )
    done = town("test-agent", "--role", "Seller", "--cmd", command, cwd=tmp_path, env=admin, exits=1)
    assert done.stdout.splitlines()[-1] == "FAILED: 5 of 6 stages passed (1 not tested)"
    assert r"| token [redacted] admin None \x1b[2J" in done.stderr
    (bundle,) = (tmp_path / "runs").iterdir()
    assert (bundle / "state").stat().st_mode & 0o077 == 0
    assert b"hunter2" not in b"".join(it.read_bytes() for it in bundle.rglob("*") if it.is_file())


def test_an_agent_started_by_hand_loses_a_lease_and_its_restart_is_not_tested(tmp_path):
    argv = [*TOWN, "test-agent", "--role", "seller", "--wait", "--profile", "quote-crash-restart"]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as waiting:
        exports = "".join(waiting.stdout.readline() for _ in range(7))
        with subprocess.Popen(
            ["sh", "-c", f"{exports}exec {plain_agent()}"], stderr=subprocess.DEVNULL
        ) as agent:
            report = waiting.stdout.read()
            agent.kill()
    assert waiting.returncode == 0
    assert "Not tested" in next(
        line for line in report.splitlines() if line.startswith("recovered_after_restart")
    )
    assert report.endswith("PASSED: 7 of 7 stages passed (2 not tested)\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda it: it.name)
def test_an_interrupted_run_leaves_no_process_and_no_bundle(tmp_path, stop):
    stubborn = "sh -c 'trap \"\" TERM; sleep 600 & echo $$ $! > pids.new; mv pids.new pids; wait'"
    argv = [*TOWN, "run", "--agent", f"seller=cmd:{stubborn}"]
    options = {"cwd": tmp_path, "preexec_fn": lambda: signal.signal(stop, signal.SIG_DFL)}
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, **options) as running:
        wait_for((tmp_path / "pids").exists)
        children = subprocess.run(
            ["pgrep", "-P", str(running.pid)], capture_output=True, text=True
        ).stdout.split()
        running.send_signal(stop)
        assert (running.stderr.read().strip(), running.wait(30)) == ("town: interrupted.", 130)
    pids = {*children, *(tmp_path / "pids").read_text().split()}
    assert len(pids) == 3
    wait_for(lambda: not any(map(is_running, pids)), timeout_s=5)
    assert os.listdir(tmp_path / "runs") == []


def test_a_short_timeout_ends_in_a_verdict_that_says_so(tmp_path):
    sleeper = python("-c", "import time; time.sleep(600)")
    result = town_json("test-agent", "--cmd", sleeper, "--timeout", 0.5, cwd=tmp_path, exits=1)
    assert result["verdict"] == "incomplete"
    assert any("The run's 0.5 s ran out" in stage["note"] for stage in result["stages"])


def test_a_body_too_large_for_an_environment_variable_reaches_the_stock_agents(tmp_path):
    (tmp_path / "large.yaml").write_text(
        "name: large\n"
        f"request: {{kind: count, body: {{text: {'x' * 200_000}}}}}\n"
        "response: {kind: counted, fields: {letters: 200000}, example: {letters: 200000}}\n"
    )
    assert town_json("run", "large.yaml", cwd=tmp_path)["verdict"] == "passed"


def test_a_profile_for_another_task_runs_however_it_was_saved(tmp_path):
    (tmp_path / "mine.YML").write_bytes(b"\xef\xbb\xbf\r\n" + REFUND.replace("\n", "\r\n").encode())
    result = town_json("run", "mine.YML", "--wire", "memory", cwd=tmp_path)
    assert statuses(result)["faults_survived"] == result["verdict"] == "passed"
    assert (
        town_json("run", f"{result['bundle']}/profile.json", "--wire", "memory", cwd=tmp_path)["verdict"]
        == "passed"
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("faults:", "fauls:", 'line 14: fauls: unknown key "fauls". Did you mean "faults"?'),
        ("- duplicate_delivery", "- duplicate", 'Did you mean "duplicate_delivery"?'),
        (
            "at: send",
            "at: send, participant: biling",
            'line 16: faults[1].participant: unknown participant "biling"',
        ),
        ("billing: seller", "../billing: seller", "a name is up to 64 letters"),
        ("billing: seller", "billing: buyer", "one with the role seller"),
        ("  example:", "  #", "the stock seller cannot do this task"),
    ],
    ids=["key", "fault", "participant", "name", "roles", "no-example"],
)
def test_a_bad_profile_gets_its_line_and_its_fix(tmp_path, old, new, words):
    (tmp_path / "bad.yaml").write_text(REFUND.replace(old, new))
    assert words in town("run", "bad.yaml", cwd=tmp_path, exits=2).stderr
    assert os.listdir(tmp_path) == ["bad.yaml"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("run quote-claen", 'Did you mean "quote-clean"?'),
        ("run missing.yaml", "missing.yaml: cannot be read"),
        ("run --agent seler=scripted", 'Did you mean "seller"?'),
        ("run --agent 'seller=python a.py'", "needs the prefix cmd:"),
        ("run --layer auth=plain.v1", "--layer is for a Lab scenario"),
        ("run --timeout 0", "not a positive number"),
        ("test-agent --cmd no-such-program", '"no-such-program" does not exist'),
        ("test-agent --cmd 'python \"a'", "cannot be split"),
        ("test-agent --role seller", "one of --cmd COMMAND, --wait or --url URL"),
        ("test-agent --wait --url http://127.0.0.1:1", "Use one"),
    ],
)
def test_bad_usage_gets_one_message(tmp_path, typed, words):
    assert words in town(*shlex.split(typed), cwd=tmp_path, exits=2).stderr
    assert os.listdir(tmp_path) == []


def test_a_listed_profile_can_be_printed_to_start_from():
    assert "quote-lost-ack" in [row["name"] for row in town_json("profiles")]
    assert "fault: lost_ack" in town("profiles", "quote-lost-ack").stdout


def test_the_generated_schemas_are_current(tmp_path):
    town("schemas", "--out", tmp_path)
    generated, kept = (
        {it.name: it.read_text() for it in folder.iterdir()} for folder in (tmp_path, ROOT / "spec/schemas")
    )
    assert generated == kept, "run: make schemas"


def test_a_rerun_names_a_profile_in_a_folder_as_it_was_typed():
    found = Found(find_profile("quote-clean").profile, Path("checks/mine.yaml"))
    assert Plan(found).rerun()["rerun_command"] == "town run checks/mine.yaml"
