"""The stages that a screen is given while a run goes on."""

import asyncio
import json

import yaml

from tests.support import TOWN, serving
from tests.surround.corpus import PROFILE, connector
from town.ui.actions import Action
from town.ui.launcher import Launcher, Watcher


def passes(action, folder):
    """The names of the passed stages: at each report, and at the end."""
    reports = []
    answer = json.loads(asyncio.run(Launcher(folder).perform(action, Watcher(reports.append))))
    return (
        [[stage.name for stage in stages if stage.status == "passed"] for stages in reports],
        [stage["name"] for stage in answer["stages"] if stage["status"] == "passed"],
    )


def test_a_path_run_reports_after_each_step_and_each_check(tmp_path):
    (tmp_path / "task.yaml").write_text(
        "request: item $nonce\nexpect: {pattern: $nonce}\nchecks: [card_address, card_stability]"
    )
    with serving(*TOWN, "a2a", "serve", "--port", 0) as seller:
        action = Action.of("test-agent", "", ("url", seller.url), ("path-profile", "task.yaml"))
        reports, final = passes(action, tmp_path)
    assert reports == [final[:count] for count in (1, 2, 4, 5, 6, 7)]


def test_a_surround_run_reports_its_start_and_its_first_request(tmp_path):
    patient = yaml.safe_load(PROFILE.read_text()) | {"limits": {"answer_seconds": 60}}
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(patient))
    action = Action.of("run", "shop.yaml", ("agent", f"agent={connector('Shop')}"))
    (started, answered, *_), _ = passes(action, tmp_path)
    assert started[0] == "agent_alive"
    assert "fulfilment" not in started
    assert "fulfilment" in answered
    assert "recovery" not in answered
