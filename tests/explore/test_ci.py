import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import ROOT
from town.evidence.verify import verify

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
    town.explore("voting", layer={"auth": "plain.v1"}, jobs=1).assert_passed()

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


def test_loading_the_plugin_imports_nothing_heavy():
    check = "import sys, town.pytest_plugin; assert not {'trio', 'msgspec', 'click'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_commands_of_the_workflow_work(tmp_path):
    workflow = yaml.safe_load((ROOT / "examples/github-actions.yml").read_text())
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = os.environ | workflow["env"] | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run, search = (
        it["run"] for it in workflow["jobs"]["faults"]["steps"] if it.get("run", "").startswith("town")
    )
    subprocess.run(["bash", "-ec", f"{run}\n{search} --trials 2"], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "runs/town.xml").exists()
