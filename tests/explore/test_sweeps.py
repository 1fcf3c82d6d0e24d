import csv
import math
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.explore.protocols import FOLDER
from tests.explore.searching import echo_town, rows_of
from tests.support import town, town_json
from town import lab
from town.explore.distributions import distribution_of

RAFT = FOLDER / "raft.yaml"


def table_of(summary, folder):
    with (folder / summary["table"]).open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_leaves_one_table_that_agrees_with_python_and_with_its_summary(tmp_path):
    words = [
        "--set",
        "node.count=3,5",
        "--faults",
        "{action: drop_rate, rate: 0}",
        "--set",
        "faults.0.rate=0.1,0.3",
    ]
    summary = town_json("campaign", RAFT, *words, "--trials", 3, "--jobs", 1, cwd=tmp_path)
    lossy = lab.load(RAFT).but(faults=[{"action": "drop_rate", "rate": 0}])
    expected = lab.sweep(lossy, {"node.count": [3, 5], "faults.0.rate": [0.1, 0.3]}, seeds=3)
    table = table_of(summary, tmp_path)
    assert [{key: row[key] for key in expected[0]} for row in table] == [
        {key: str(value) for key, value in row.items()} for row in expected
    ]
    assert sorted({row["cell"] for row in rows_of(tmp_path / summary["folder"])}) == [0, 1, 2, 3]
    assert {row["faults"] for row in table} == {"drop_rate"}
    first = summary["cells"][0]
    assert first["label"] == "raft, drop_rate, node.count=3, faults.0.rate=0.1"
    times = [row["time_to_elect"] for row in expected[:3]]
    assert first["measures"]["time_to_elect"]["mean"] == pytest.approx(sum(times) / 3)
    assert "time_to_elect (s)" in ElementTree.parse(tmp_path / summary["measures_plot"]).getroot().itertext()


def test_files_with_one_name_get_their_own_labels(tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        echo_town(tmp_path / folder)
    summary = town_json(
        "campaign", "old/echo.yaml", "new/echo.yaml", "--trials", 1, "--jobs", 1, cwd=tmp_path
    )
    assert [row["label"] for row in table_of(summary, tmp_path)] == ["old/echo.yaml", "new/echo.yaml"]


def test_compare_gives_the_change_in_a_measure_seed_by_seed(tmp_path):
    compared = town_json("compare", RAFT, "--swap", "timeout=2", "--trials", 6, cwd=tmp_path)
    assert compared["swaps"] == {"timeout": ["1.0", "2"]}
    before, after = (lab.sweep(lab.load(RAFT).but({"timeout": it}), seeds=6) for it in (1, 2))
    changes = [b["time_to_elect"] - a["time_to_elect"] for a, b in zip(before, after, strict=True)]
    change = compared["trials"]["changes"]["time_to_elect"]
    assert change["mean"] == pytest.approx(sum(changes) / 6)
    assert change["interval"][0] < change["mean"] < change["interval"][1]


@pytest.mark.parametrize(
    ("setting", "said"),
    [("timeout=1,soon", "expected a number"), ("timout=1,2", 'mean "timeout"'), ("seed=1,2", "--seed")],
)
def test_a_bad_sweep_is_refused_with_nothing_written(setting, said, tmp_path):
    assert said in town("campaign", RAFT, "--set", setting, cwd=tmp_path, exits=2).stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (5, 2.776), (6, 2.571), (11, 2.228), (101, 1.984)])
def test_the_interval_is_students(count, t):
    taken = distribution_of(range(count), "")
    error = math.sqrt((count + 1) / 12)
    assert taken.interval[1] - taken.mean == pytest.approx(t * error, rel=5e-4)
    assert (taken.min, taken.p50, taken.max) == (0, (count - 1) // 2, count - 1)


def test_a_role_with_no_config_takes_only_the_settings_that_its_source_names(tmp_path):
    file = echo_town(tmp_path, "await ctx.note(volume=ctx.config.get('volume'))").target
    town("campaign", file, "--set", "server.volume=1,2", "--trials", 1, cwd=tmp_path)
    refusal = town("campaign", file, "--set", "server.cuont=1,2", cwd=tmp_path, exits=2).stderr
    assert 'mean "server.count"' in refusal
    (script := tmp_path / "study.py").write_text(
        "from town.lab import load, sweep\nsweep(load('echo.yaml'), {'server.volmue': [1]})"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert 'InputError: unknown setting "server.volmue"' in done.stderr


def test_a_measure_that_raises_says_why(tmp_path):
    top = "from town.lab import measure\n@measure('share')\ndef share(trace): return 1 / 0"
    file = echo_town(tmp_path, top=top).target
    why = "The measure share failed: ZeroDivisionError"
    assert f"Note: {why}" in town("campaign", file, "--trials", 2, cwd=tmp_path).stdout
    with pytest.warns(UserWarning, match=why):
        assert lab.sweep(lab.load(file), seeds=1)[0]["share"] is None
