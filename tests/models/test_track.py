"""Model participants, seated by the Track."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from actors import open_background
from tests.models.provider import KEY, completion, failure, providing
from tests.support import statuses, town_json
from town.agents.connectors import parse_connector
from town.agents.llm.mock import mock_participant
from town.agents.models import Assistant, Chat, ToolCall, ToolResult, User, choose_model
from town.base.errors import InputError
from town.base.serving.hosting import listen, serve_app
from town.evidence.verify import verify
from town.track.briefing import brief
from town.track.casting import cast
from town.track.loading import find_profile
from town.track.plan import Plan
from town.track.runner import run_track

EXAMPLE_SELLER = Path(__file__).parents[2] / "examples" / "http_seller.py"
OWN_TASK = """
name: translate
request: {kind: translate, body: {word: cat}}
response: {kind: translation, fields: {word: gato}}
"""


def plan(profile, wire="memory", **agents):
    connectors = {name: parse_connector(text) for name, text in agents.items()}
    return Plan(find_profile(str(profile)), connectors, wire, timeout_s=150)


def everything_in(bundle):
    return b"".join(path.read_bytes() for path in bundle.path.rglob("*") if path.is_file())


def like_the_mock(request):
    """An endpoint that rebuilds the chat from the wire, so nothing that the wire drops can help it."""
    turns = []
    for message in request["messages"][1:]:
        calls = [(call["id"], call["function"]) for call in message.get("tool_calls", ())]
        if calls:
            turns.append(
                Assistant(calls=[ToolCall(i, f["name"], json.loads(f["arguments"])) for i, f in calls])
            )
        else:
            turns.append(ToolResult("", message["content"]) if turns else User(message["content"]))
    [call] = mock_participant(Chat("", turns)).calls
    return completion(None, [(call.name, json.dumps(call.arguments))])


def test_the_command_runs_the_mock_in_processes(tmp_path):
    result = town_json("run", "quote-llm-truncation", "--timeout", 150, cwd=tmp_path)
    assert statuses(result)["truncation_survived"] == "passed"


@pytest.mark.parametrize(
    ("profile", "agents", "stage"),
    [
        ("quote-llm", {}, "correct"),
        ("quote-llm-tool-error", {}, "tool_error_survived"),
        ("quote-crash-restart", {"seller": "llm"}, "recovered_after_restart"),
        ("quote-drop-wakeup", {"seller": "llm"}, "wakeup_loss_tolerated"),
        ("quote-lost-ack", {"seller": "llm:mock:v1"}, "ack_retry_survived"),
        ("quote-duplicate-delivery", {"buyer": "llm"}, "duplicate_recognized"),
    ],
)
async def test_the_mock_survives_each_fault(tmp_path, profile, agents, stage):
    bundle = await run_track(plan(profile, **agents), tmp_path)
    assert (bundle.result.verdict, statuses(bundle.result.stages)[stage]) == ("passed", "passed")
    assert "notes" not in bundle.run.config


@pytest.mark.parametrize(
    ("profile", "stage"),
    [("quote-llm-truncation", "truncation_survived"), ("quote-llm-tool-error", "tool_error_survived")],
)
async def test_a_fault_that_had_no_harness_to_fire_in_is_inconclusive(tmp_path, profile, stage):
    bundle = await run_track(plan(profile, buyer="scripted", seller="scripted"), tmp_path)
    assert statuses(bundle.result.stages)[stage] == "not_enough_evidence"


async def test_a_seller_does_not_pass_on_the_buyers_count(tmp_path):
    seller = f"cmd:{shlex.join([sys.executable, str(EXAMPLE_SELLER)])}"
    bundle = await run_track(plan("quote-llm-truncation", "http", seller=seller), tmp_path)
    assert statuses(bundle.result.stages)["correct"] == "passed"
    assert statuses(bundle.result.stages)["truncation_survived"] == "not_enough_evidence"


async def test_an_endpoint_is_a_mutable_dependency_whose_key_reaches_no_file(tmp_path, monkeypatch):
    async with providing(like_the_mock) as provider:
        monkeypatch.setenv("TOWN_MODEL", "small")
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        monkeypatch.setenv("TOWN_MODEL_KEY", KEY)
        bundle = await run_track(plan("quote-llm-tool-error", "ws", buyer="scripted"), tmp_path)
    assert (bundle.result.verdict, verify(bundle.path).problems) == ("passed", [])
    assert {request["headers"]["authorization"] for request in provider.requests} == {f"Bearer {KEY}"}
    release = bundle.run.participants[1]["release"]
    assert (release["model"], release["mutable"], release["recorded"]) == ("small", True, False)
    assert list(release["skills"]) == ["town-protocol", "quote.read"]
    assert "mutable dependency" in bundle.run.config["notes"][0]
    assert "--model small" in bundle.run.config["rerun_command"]
    assert KEY.encode() not in everything_in(bundle)


async def test_a_failing_endpoint_passes_nothing_and_a_dummy_key_spoils_nothing(tmp_path, monkeypatch):
    async with providing(failure(404, "no such model")) as provider:
        monkeypatch.setenv("TOWN_MODEL_URL", provider.url)
        monkeypatch.setenv("TOWN_MODEL_KEY", "none")
        bundle = await run_track(plan("quote-clean", buyer="llm:small"), tmp_path)
    assert "passed" not in statuses(bundle.result.stages).values()
    assert bundle.profile["fault"] == "none"
    assert "It said: no such model" in (bundle.path / "state/buyer.log").read_text()


def test_a_task_of_ones_own_needs_a_real_model_which_is_not_told_the_answer(tmp_path):
    (file := tmp_path / "own.yaml").write_text(OWN_TASK)
    with pytest.raises(InputError, match="knows only quotes"):
        cast(plan(file, seller="llm"), "seller")
    choice, profile = choose_model("small", {}), plan(file).found.profile
    told = {name: brief(profile, name, choice)[0].instructions for name in profile.roles}
    assert '{"word": "cat"}' in told["buyer"]
    assert "`translation`" in told["seller"]
    assert "gato" not in told["seller"]


def test_a_bad_a2a_address_is_refused_before_the_run():
    with pytest.raises(InputError, match="not a usable URL"):
        cast(plan("quote-clean", seller="a2a:ftp://127.0.0.1"), "seller")


async def test_the_a2a_bridge_gets_the_headers_and_no_file_does(tmp_path, monkeypatch):
    shown = []

    async def echoing(scope, receive, send):
        if is_request := scope["type"] == "http":
            shown.append(dict(scope["headers"]).get(b"x-key"))
        await (PlainTextResponse(KEY, 401) if is_request else Starlette())(scope, receive, send)

    monkeypatch.setenv("TOWN_A2A_HEADERS", f"X-Key: {KEY}")
    listener = listen("127.0.0.1", 0)
    seating = plan("quote-clean", "ws", seller=f"a2a:{listener.url}?token=a-long-url-secret")
    async with open_background() as nursery:
        await nursery.start(serve_app, echoing, listener)
        bundle = await run_track(seating, tmp_path)
    assert set(shown) == {KEY.encode()}
    assert {value for _, value in cast(seating, "seller").secrets} == {KEY, "a-long-url-secret"}
    assert KEY.encode() not in everything_in(bundle)
