import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import statuses
from town.lab import load, simulate
from town.lab.layers import STOCK_LAYERS


def run_generated_tests(*tests):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_template_passes_its_own_test(cli):
    kinds = [(kind, f"my-{kind}") for kind in ("agent", "profile", "scenario", "role", "skill")]
    kinds += [("plugin", layer, f"my{layer}.v1") for layer in STOCK_LAYERS]
    tests = [cli("new", *kind, "--out", "my folder", "--json").json()["test"] for kind in kinds]
    done = run_generated_tests(*(shlex.split(test)[1] for test in tests))
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "kind", [("scenario", "True"), ("role", "client"), ("skill", "null"), ("plugin", "Trust", "reputation")]
)
def test_the_suggested_command_runs_even_with_an_awkward_name(cli, kind):
    suggested = cli("new", *kind, "--out=-a b", "--json").json()["next"]
    cli(*shlex.split(suggested)[1:])


def test_the_role_s_invariant_catches_a_role_that_forgets(cli):
    cli("new", "role", "desk")
    role = Path("desk.py")
    role.write_text(role.read_text().replace("if ticket is None:", "if True:"))
    assert statuses(simulate(load("desk.yaml")).stages)["one_ticket_each"] == "failed"


@pytest.mark.parametrize("layer", STOCK_LAYERS)
def test_a_plugin_s_scenario_really_calls_its_layer(cli, layer):
    suggested = shlex.split(cli("new", "plugin", layer, "mine.v1", "--json").json()["next"])
    plugin = Path("mine_v1.py")
    plugin.write_text(plugin.read_text().replace("super().", "(1 / 0)."))
    assert "ZeroDivisionError" in cli(*suggested[1:], exits=1).text


def test_nothing_is_overwritten_and_nothing_is_half_written(cli):
    Path("test_desk_role.py").write_text("mine")
    assert "never overwritten" in cli("new", "role", "desk", exits=2).text
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"test_desk_role.py": "mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("agent", "../up"), "cannot name the agent"),
        (("scenario", 'a"\nb'), "cannot name the scenario"),
        (("agent", "json"), "taken by Python or Town"),
        (("role", "seller"), "taken by Python or Town"),
        (("plugin", "payments", "ledger.v1"), "taken by Python or Town"),
        (("plugin", "payment", "mine.v1"), 'Did you mean "payments"'),
    ],
)
def test_a_name_that_would_not_work_is_refused(cli, arguments, message):
    assert message in cli("new", *arguments, exits=2).text
    assert list(Path().iterdir()) == []
