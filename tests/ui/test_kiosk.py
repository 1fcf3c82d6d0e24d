"""The kiosk's rules, tried on the launcher with no screen in front of it."""

import asyncio
import json

import pytest

from town.base.errors import InputError
from town.ui import kiosk
from town.ui.actions import PASTED, Action
from town.ui.kiosk import Kiosk
from town.ui.launcher import Launcher, open_launcher

URL = "http://agent.invalid"  # Only ever judged, never called.
of = Action.of

NEEDS_LEAVE = [
    (of("test-agent", "", ("cmd", "./mine")), "command:./mine"),
    (of("run", "quote-clean", ("agent", "seller= CMD: ./mine")), "command:./mine"),
    (of("test-agent", "", ("url", URL)), f"url:{URL}"),
    (of("run", "quote-clean", ("agent", f"seller=a2a:{URL}")), f"URL: {URL}"),
    (of("run", "quote-llm", ("agent", "seller=llm:openai:big")), "model:openai:big"),
    (of("run", "auction", ("layer", "trust=mine.v1")), "layer:trust=mine.v1"),
    (of("import-pr", "7", ("repo", "our/repo")), "repo:our/repo"),
    (of("run", __file__), f"file:{__file__}"),
    (of("run", "auction", ("plugin", __file__)), f"file:{__file__}"),
    (of("onramp", __file__), f"file:{__file__}"),
    (of("test-agent", "", ("profile", __file__)), f"file:{__file__}"),
    (of("test-agent", "", ("path-profile", __file__)), f"file:{__file__}"),
]
NEVER = [
    of("serve"),
    of("run", "--plugin=mine.py"),
    of("run", "auction", ("out", "elsewhere")),
    of("run", "quote-llm", ("model", "openai:big")),
    of("run", "quote-clean", ("agent", "seller=external")),
    of("test-agent", "", ("cmd", "./mine --more")),
    of("test-agent", "", ("url", f"{URL}0")),
    of("verify", "runs/../../other/run-1a"),
    of("import-pr", "7"),
    of("import-pr", f"{URL}/their/repo/pull/7", ("repo", "our/repo")),
    Action("onramp", PASTED, pasted="x" * (kiosk.PASTED_CHARACTERS_MAX + 1)),
]
GENEROUS = Kiosk.allowing(leave for _, leave in NEEDS_LEAVE)


@pytest.mark.parametrize(("action", "leave"), NEEDS_LEAVE, ids=range(len(NEEDS_LEAVE)))
def test_what_reaches_past_town_needs_the_operators_leave(action, leave, tmp_path):
    with pytest.raises(InputError, match="does not let visitors"):
        Kiosk().admit(action, tmp_path)
    assert Kiosk.allowing([leave]).admit(action, tmp_path)


@pytest.mark.parametrize("action", NEVER, ids=range(len(NEVER)))
def test_leave_for_one_thing_is_not_leave_for_another(action, tmp_path):
    with pytest.raises(InputError, match="kiosk"):
        GENEROUS.admit(action, tmp_path)


def test_a_secret_goes_only_to_the_action_that_it_is_for(monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "TOWN_ADMIN_TOKEN", "TOWN_MODEL"):
        monkeypatch.setenv(name, "secret")

    def secrets_of(action):
        return [name for name, value in GENEROUS.admit(action, tmp_path).items() if value == "secret"]

    assert secrets_of(of("run", "quote-llm", ("agent", "buyer=llm"))) == []
    assert secrets_of(of("run", "quote-llm", ("agent", "buyer=llm:openai:big"))) == ["OPENAI_API_KEY"]
    assert secrets_of(of("import-pr", "7", ("repo", "our/repo"))) == ["GITHUB_TOKEN"]


def test_a_visit_is_bounded_uses_no_key_of_the_operators_and_leaves_nothing(monkeypatch, town_home):
    monkeypatch.setattr(kiosk, "ACTIONS_MAX", 1)
    with open_launcher(Kiosk()) as launcher:
        answer = json.loads(asyncio.run(launcher.perform(of("run", "voting", ("layer", "auth=plain.v1")))))
        assert (launcher.folder / answer["bundle"] / "attestation.json").exists()
        with pytest.raises(InputError, match="after 1 actions"):
            asyncio.run(launcher.perform(of("run", "voting")))
    assert not launcher.folder.exists()
    assert list(town_home.iterdir()) == []


def test_an_action_that_overruns_is_stopped(monkeypatch, tmp_path, sleeper):
    monkeypatch.setattr(kiosk, "ACTION_S", 0.05)
    launcher = Launcher(tmp_path, Kiosk.allowing([f"command:{sleeper.command}"]))
    with pytest.raises(InputError, match="stops an action"):
        asyncio.run(launcher.perform(of("test-agent", "", ("cmd", sleeper.command))))


@pytest.mark.parametrize(
    ("text", "message"), [("modle:x", 'mean "model"'), ("url", "exact value"), ("file:nope", "no file")]
)
def test_a_slip_in_the_operators_leave_is_named(text, message):
    with pytest.raises(InputError, match=message):
        Kiosk.allowing([text])
