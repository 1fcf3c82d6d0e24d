"""`town explore -- COMMAND`, and what it leaves."""

import json
import os
import pty
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import yaml

from tests.support import ROOT, TOWN, town, town_json
from town.surround.faults import ACTIONS

AGENT = """
    for _ in range(2):
        try:
            sys.exit(not post(os.environ["SHOP_URL"] + "/charge", {"order": sys.argv[1]})["ok"])
        except OSError:
            pass
    sys.exit(1)
"""
ENV = {"SHOP_URL": "https://shop.test"}
DOUBLE, HANG = (
    "exactly_one_effect: POST shop.test/charge",
    "answer_in_time: when POST shop.test/charge is silent",
)


def explore(folder, *options, exits):
    command = shlex.split(folder.python(AGENT))
    return json.loads(
        town("explore", "--json", *options, "--", *command, cwd=folder.path, env=ENV, exits=exits).stdout
    )


def test_one_search_gives_every_finding_once_and_files_that_run_from_anywhere(folder, tmp_path):
    report = explore(folder, "--save", "saved", "--junit", "j.xml", "--trials", 16, exits=1)
    found = {it["id"]: it for it in report["findings"]}
    assert [(it["id"], it["severity"]) for it in report["findings"]][:2] == [
        (DOUBLE, "failure"),
        (HANG, "failure"),
    ]
    assert {it["severity"] for it in report["findings"][2:]} == {"risk"}
    assert len(found) == len(report["findings"])
    assert report["counterexample"] == found[DOUBLE]
    assert [line.partition(":")[0] for line in found[DOUBLE]["story"]] == [
        "Town",
        "The agent",
        "Cost",
        "Change",
    ]

    profile = yaml.safe_load((folder.path / "saved" / "town.yaml").read_text())
    assert (profile["tools"], profile["env"]) == ({"POST shop.test/charge": {"effect": True}}, ENV)
    town("run", folder.path / "saved" / "town.yaml", cwd=tmp_path)
    for finding in (found[DOUBLE], found[HANG]):
        rerun = town_json(*shlex.split(finding["rerun_command"])[1:], cwd=tmp_path, exits=1)
        assert [it["name"] for it in rerun["stages"] if it["status"] == "failed"] == [finding["stage"]]
        town("verify", folder.path / finding["bundle"])

    cases = {
        it.get("name"): [child.tag for child in it]
        for it in ElementTree.parse(folder.path / "j.xml").iter("testcase")
    }
    assert (cases["the clean run"], cases[DOUBLE], cases[report["findings"][-1]["id"]]) == (
        [],
        ["failure"],
        ["skipped"],
    )


def test_a_baseline_excuses_what_is_known_and_nothing_new(folder):
    explore(folder, "--trials", 1, "--baseline", "known.yaml", "--update-baseline", exits=0)
    assert yaml.safe_load((folder.path / "known.yaml").read_text())["known_failures"] == [DOUBLE]
    report = explore(folder, "--trials", 3, "--baseline", "known.yaml", exits=1)
    assert {it["id"]: it["known"] for it in report["findings"]} == {DOUBLE: True, HANG: False}


def test_a_risk_exits_0_unless_strict_and_a_skipped_action_is_never_tried(folder):
    skipped = ["lose_reply", "fail_after", "stall", "stall_after"]
    options = ["--trials", 1, *(f"--skip={action}" for action in skipped)]
    (risk,) = explore(folder, *options, exits=0)["findings"]
    assert (risk["severity"], risk["faults"][0]["action"]) == ("risk", "kill")
    explore(folder, *options, "--strict", exits=1)
    declared = town_json("explore", folder.path / risk["file"], "--trials", 1, cwd=folder.path, exits=1)
    assert declared["counterexample"]["faults"] == risk["faults"]


def test_a_terminal_sees_progress(folder):
    screen, terminal = pty.openpty()
    argv = [*TOWN, "explore", "--trials=2", "--", *shlex.split(folder.python(AGENT))]
    with subprocess.Popen(
        argv, cwd=folder.path, env=os.environ | ENV | {"TERM": "xterm"}, stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        shown = b""
        while b"FAILED" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert b"The clean run" in shown
    assert b"2/2" in shown


def test_a_resent_a2a_message_is_a_risk_beside_the_agents_own_repeat(tmp_path):
    profile, skips = (
        ROOT / "examples/surround/refunds.yaml",
        [f"--skip={it}" for it in ACTIONS if it != "retry"],
    )
    agent = f"agent=cmd:{shlex.join([sys.executable, str(profile.with_suffix('.py'))])}"
    report = town_json("explore", profile, "--agent", agent, "--trials", 3, *skips, cwd=tmp_path, exits=1)
    assert [(it["id"], it["severity"]) for it in report["findings"]] == [
        ("exactly_one_effect: refund", "failure"),
        ("exactly_one_effect: refund when a message is sent twice", "risk"),
    ]


def test_a_risk_in_the_baseline_does_not_excuse_the_failure_that_it_becomes(folder):
    source = """
        try: post("https://pay.test/refunds", {"order": sys.argv[1]})
        except OSError: ON_FAILURE
    """
    gate = ["explore", "--trials", 1, "--strict", "--baseline", "known.yaml"]
    file = folder.profile(folder.python(source.replace("ON_FAILURE", "raise")))
    town(*gate, file, "--update-baseline", cwd=folder.path)
    assert "Known RISK exactly_one_effect" in town(*gate, file, cwd=folder.path).stdout
    folder.python(source.replace("ON_FAILURE", 'post("https://pay.test/refunds", {"order": sys.argv[1]})'))
    said = town(*gate, file, cwd=folder.path, exits=1).stdout
    assert "\nFAILURE exactly_one_effect" in said
    assert "fewer than its 13 single faults" in said
