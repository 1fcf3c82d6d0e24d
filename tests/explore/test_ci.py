import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT
from town.evidence.verify import verify

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
SUITE = """
import pytest

def test_passes(town):
    run = town.run("voting", seed=3, layer={"auth": "plain.v1"})
    run.assert_passed()
    assert run.stages["privacy"] == "not_tested"
    with pytest.raises(pytest.fail.Exception, match="privacy .not_tested"):
        run.assert_passed("privacy")
    with pytest.raises(pytest.fail.Exception, match='Did you mean "tally"'):
        run.assert_passed("taly")

def test_fails(town):
    town.run("capability_spoofing_weak_auth").assert_passed()

def test_finds(town):
    town.explore("voting", layer={"auth": "plain.v1"}, jobs=1, trials=100).assert_passed()

def test_is_mistyped(town):
    town.run("votng")
"""


def test_the_plugin_keeps_the_evidence_of_failed_tests_only(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "town.pytest_plugin", "--town-out", "kept"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "3 failed, 1 passed" in done.stdout, done.stdout + done.stderr
    for said in ("The run came out failed.", "is changed on its way", 'Did you mean "voting"'):
        assert said in done.stdout
    assert sorted(path.name.split("-")[0] for path in (tmp_path / "kept").iterdir()) == [
        "test_fails",
        "test_finds",
    ]
    (bundle,) = tmp_path.glob("kept/test_fails-*/sim-*")
    assert str(bundle) in done.stdout
    verify(bundle).require()


OWN_SUITE = """
import sys

AGENT = {"command": [sys.executable, "support.py", "Refund order $nonce"], "trials": 12}

def test_broken(town):
    town.explore(**AGENT).assert_passed()

def test_known(town):
    search = town.explore(**AGENT, baseline="known.yaml")
    assert search.findings[0]["known"]
    search.assert_passed()

def test_one_run(town):
    town.run(command=AGENT["command"], env={"FIXED": 1}).assert_passed()
"""


def test_the_plugin_alone_gates_an_agent_with_the_town_on_the_path(tmp_path):
    shutil.copy(ROOT / "sdk/pytest/pytest_town.py", tmp_path)
    shutil.copy(ROOT / "examples/surround/support.py", tmp_path)
    (tmp_path / "known.yaml").write_text("known_failures: [exactly_one_effect]")
    (tmp_path / "test_suite.py").write_text(OWN_SUITE)

    def run_with(path):
        argv = [sys.executable, "-m", "pytest", "-p", "pytest_town"]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": str(path)}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    assert "There is no town command on PATH" in run_with(tmp_path)
    printed = run_with(PATH)
    for said in ("1 failed, 2 passed", "::test_broken", "Send the same Idempotency-Key", "index.html"):
        assert said in printed, printed


def test_the_plugin_imports_nothing_of_town():
    check = "import sys, pytest_town; assert not {'town', 'trio', 'msgspec', 'click'} & set(sys.modules)"
    subprocess.run([sys.executable, "-Bc", check], cwd=ROOT / "sdk/pytest", check=True)


@pytest.mark.parametrize(("fixed", "code"), [("", 1), ("1", 0)])
def test_the_gate_of_the_workflow_stops_only_a_broken_agent(fixed, code, tmp_path):
    workflow = yaml.safe_load((ROOT / "examples/github-actions.yml").read_text())
    shutil.copy(ROOT / "examples/surround/support.py", tmp_path / "main.py")
    (gate,) = (
        it["run"] for it in workflow["jobs"]["faults"]["steps"] if it.get("run", "").startswith("town")
    )
    env = os.environ | {"PATH": PATH, "FIXED": fixed}
    done = subprocess.run(["bash", "-ec", gate.replace(" -- ", " --trials 12 -- ")], cwd=tmp_path, env=env)
    assert done.returncode == code
    assert ("<failure" in (tmp_path / "runs/town.xml").read_text()) == bool(code)
