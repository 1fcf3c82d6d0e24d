import json

import pytest
from click.testing import CliRunner

from tests.support import ROOT, town, town_json
from town.base.errors import InputError
from town.cli.commands.atl import command

VALUE = "fn main(uri, times=1):\n  X f = load(uri)\n  D f.revenue * times\n"


@pytest.fixture
def atl(tmp_path, monkeypatch):
    """Runs `town atl` in this process, in a folder with the given files."""
    monkeypatch.chdir(tmp_path)

    def invoke(*args, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(command, args, catch_exceptions=False)

    return invoke


def test_published_cases_pass_through_a_worker():
    assert town("atl", "test", ROOT / "spec/atl/cases.json").stdout.endswith(" passed, 0 failed\n")


def test_run_is_killed_at_its_timeout(tmp_path):
    (tmp_path / "spin.atl").write_text("fn main():\n  D sum(range(10 ** 15))")
    error = town_json("atl", "run", "spin.atl", "--timeout", 0.1, cwd=tmp_path, exits=1)["error"]
    assert (error["class"], error["line"]) == ("limit", None)


def test_run_prints_the_value_and_conf(atl):
    facts = '\ufeff{"a": {"revenue": 4, "conf": 3}}'
    done = atl("run", "p", "--args", '["a", 2]', "--facts", "f", "--json", p=VALUE, f=facts)
    assert (done.exit_code, json.loads(done.stdout)) == (0, {"value": 8, "conf": 3, "reused": []})
    assert atl("run", "p", "--args", '["Acme Corp"]').stdout == "1080 (conf 8)\n"
    assert atl("run", "p", p="fn main():\n  S k = 1\n  S k = 2\n  D k").stdout == "1 (conf x; reused k)\n"


def test_unknown_uri_is_an_error_with_its_line(atl):
    done = atl("run", "p", "--args", '["Globex"]', p=VALUE)
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith("p: runtime error on line 2: cannot load 'Globex'")


def test_check_lists_functions_and_faults(atl):
    done = atl("check", "p", p="fn main(n):\n  S k = 2\n  D 1 / 0")
    assert (done.exit_code, done.stdout) == (0, "p is valid. It defines main(n).\n")
    done = atl("check", "p", p="fn main(n):\n  S k = n\n  D k")
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith("p: syntax error on line 2: S k depends on 'n'")
    done = atl("check", "p", "--json", p="fn main():\n\tD 1")
    assert (done.exit_code, json.loads(done.stdout)["error"]["line"]) == (1, 2)


def test_case_that_differs_fails_the_command(atl):
    cases = [
        {"name": str(n), "source": "fn main():\n  A0 n = 1\n  D n", "value": n, "conf": 0} for n in (1, 2)
    ]
    done = atl("test", "c", c=json.dumps(cases))
    assert (done.exit_code, done.stdout) == (1, "FAIL 2: expected 2, got 1\n1 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("args", "content", "message"),
    [
        (["run", "f"], VALUE.encode("utf-16"), "not UTF-8"),
        (["run", "f", "--args", "Acme"], "", "--args: the JSON cannot be parsed"),
        (["run", "f", "--facts", "f"], "[]", "must be an object"),
        (["run", "f", "--fetch-folder", "f"], "", "not a folder"),
        (["test", "f"], "[]", "no cases"),
        (["test", "f"], '[{"name": "n", "source": ""}]', "either a `value` or an `error`"),
        (["test", "f"], '[{"name": "n", "source": "", "valeu": 1}]', 'Did you mean "value"'),
    ],
)
def test_bad_input_names_its_cause(atl, args, content, message):
    with pytest.raises(InputError, match=message):
        atl(*args, f=content)
