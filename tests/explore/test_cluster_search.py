"""A search whose trials run on a real Dask cluster."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.explore.clusters import local_cluster
from tests.support import ROOT, town
from town.base.errors import InputError
from town.explore.share import Origin, play_share
from town.trials import Spec, Trial, build_subject

AGENT = ["--", sys.executable, "support.py", "Refund order $nonce"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask"), env={"ON_A_WORKER": "1"}) as cluster:
        yield cluster


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ROOT / "examples/surround/support.py", tmp_path)
    return tmp_path


def search(folder, *options):
    done = town("explore", "--trials", 8, "--json", *options, *AGENT, cwd=folder, exits=1)
    report = json.loads(done.stdout)
    rows = map(json.loads, Path(folder, report["folder"], "trials.jsonl").read_text().splitlines())
    findings = [(it["id"], it["faults"], it["story"]) for it in report["findings"]]
    return findings, [(row["faults"], row["verdict"]) for row in rows]


def test_a_cluster_finds_what_one_machine_does(cluster, folder):
    findings, rows = search(folder, "--scheduler", cluster.scheduler_address)
    assert findings[0][0] == "exactly_one_effect: POST payments.test/refunds"
    assert (findings, rows) == search(folder)
    with cluster.get_client() as client:
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_an_agent_that_cannot_run_on_a_worker_does_not_pass(cluster, folder):
    agent = folder / "support.py"
    agent.write_text(f"import os; assert not os.getenv('ON_A_WORKER')\n{agent.read_text()}")
    done = town("explore", "--scheduler", cluster.scheduler_address, *AGENT, cwd=folder, exits=2)
    assert "on a Dask worker: the agent does not pass with no faults" in done.stderr


def test_a_worker_with_other_code_is_refused(folder, monkeypatch):
    monkeypatch.chdir(folder)
    spec = Spec("surround", "", overrides=json.dumps({"command": f"{sys.executable} support.py $nonce"}))
    origin = Origin.here(build_subject(spec))
    (folder / "support.py").write_text("print('fixed')")
    with pytest.raises(InputError, match="the agent's code differs"):
        play_share(origin, [Trial(spec)], folder, print)


def test_a_lab_search_says_where_to_go(tmp_path):
    done = town("explore", "voting", "--scheduler", "tcp://cluster.test:8786", cwd=tmp_path, exits=2)
    assert "use town campaign" in done.stderr
