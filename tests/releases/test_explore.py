"""`town explore` is told how to call the subject, and nothing of its tools, its model or the bug.

To save time, each search skips the other kinds of fault. A whole search tries these faults too.
"""

import json
import subprocess
from os import environ

import pytest

from tests.releases import on_release
from tests.releases.bugs import BUGS
from tests.support import TOWN
from town.surround.faults import ACTIONS

SINGLE_FAULTS_MAX = 10


def shows(bug, release, folder):
    argv, variables = on_release(release, bug.subject)
    command = [word for it in bug.command for word in (argv if it == "{subject}" else [it])]
    skips = [f"--skip={action}" for action in ACTIONS if action != bug.action]
    words = [*TOWN, "explore", "--json", "--jobs=1", f"--trials={SINGLE_FAULTS_MAX}", *skips, *command]
    done = subprocess.run(
        words, cwd=folder, env=environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode in (0, 1), done.stderr
    (folder / "search.json").write_text(done.stdout)
    search = json.loads(done.stdout)
    if not bug.action:
        return search["clean_run"]["stages"][bug.stage] == "failed"
    assert search["clean_run"]["verdict"] == "passed", search["clean_run"]
    assert search["single_faults"] <= search["trials"]
    assert search["searched"]["fired"][bug.action]
    return any(
        (it["stage"], it["severity"], len(it["faults"])) == (bug.stage, bug.severity, 1) and it["reproduced"]
        for it in search["findings"]
    )


@pytest.mark.corpus
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("bug", "release"),
    [
        pytest.param(bug, release, id=f"{bug.report.partition('/')[2]} on {release}")
        for bug in BUGS.values()
        for release in (*bug.affected, *bug.fixed)
    ],
)
def test_a_reported_bug_is_found_on_just_the_releases_that_have_it(bug, release, tmp_path):
    assert shows(bug, release, tmp_path) == (release in bug.affected)


@pytest.mark.parametrize(("release", "hangs"), [("mcp-1.20", True), ("pydantic-ai", False)])
def test_one_pair_that_is_quick_enough_for_every_run(release, hangs, tmp_path):
    """The environment of Pydantic AI's tests has a fixed mcp."""
    assert (
        shows(BUGS["the MCP client waits for ever when the server dies in a call"], release, tmp_path)
        == hangs
    )
