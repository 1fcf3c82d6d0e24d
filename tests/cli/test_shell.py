"""The command as shells, pipes and terminals meet it."""

import json
import os
import pty
import subprocess
from contextlib import suppress

from tests.support import TOWN, statuses, town, town_json
from town.version import __version__


def test_version():
    assert __version__ in town("--version").stdout


def test_a_closed_pipe_ends_quietly_and_loses_no_file(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for words in (["--help"], ["run", "voting", "--junit", "stages.xml"]):
        done = subprocess.run([*TOWN, *words], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (141, b"")
    os.close(writer)
    assert "testsuite" in (tmp_path / "stages.xml").read_text()


def test_what_a_plugin_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "from town.lab import invariant\nprint('noise')\ncalm = invariant('calm')(lambda trace: None)\n"
    )
    done = town("--json", "run", "voting", "--plugin", "noisy.py", cwd=tmp_path, exits=1)
    assert (statuses(json.loads(done.stdout))["calm"], done.stderr) == ("not_enough_evidence", "noise\n")


def test_no_color_is_honoured_on_a_terminal(tmp_path):
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
        with subprocess.Popen([*TOWN, "run", "voting"], cwd=tmp_path, stdout=theirs, env=env | variables):
            os.close(theirs)
            shown = b""
            with suppress(OSError), open(ours, "rb", buffering=0) as screen:
                while chunk := screen.read(4096):
                    shown += chunk
        assert b"PASSED" in shown
        return shown

    assert b"32m" in on_terminal()
    assert b"32m" not in on_terminal(NO_COLOR="1")


def test_doctor_names_what_is_wrong_and_still_tries_the_rest(town_home):
    town_home.chmod(0o777)
    found = town_json("doctor", env={"TOWN_MODEL": "mock:v9"}, exits=1)
    failed = {check["name"]: check["note"] for check in found["checks"] if check["status"] == "failed"}
    assert list(failed) == ["home", "model"]
    assert "chmod 700" in failed["home"]
    assert not found["ok"]


def test_in_a_pipe_notes_stay_whole_and_the_rule_stays_short():
    _, rule, *rows = town("scenarios").stdout.splitlines()
    assert rule == "─" * 80
    assert max(map(len, rows)) > 80


def test_a_comparison_shows_the_part_of_an_event_that_differs(tmp_path):
    (tmp_path / "keen.py").write_text(
        "from town.lab import register\n"
        "from town.lab.layers.records import Reputation\n"
        "@register('trust', 'keen.v1')\n"
        "class Keen(Reputation):\n"
        "    def next_score(self, score, outcome): return score + 7\n"
    )
    shown = town("compare", "marketplace", "--plugin", "keen.py", "--swap", "trust=keen.v1", cwd=tmp_path)
    stock, keen = shown.stdout.partition("differs:\n")[2].splitlines()[:2]
    assert stock.endswith(' {"score": 1}')
    assert keen.endswith(' {"score": 7}')
