"""Each played model API, as its vendor's own SDKs see it."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.peers import peer_folder
from tests.support import program
from tests.wires.playhouse import GREETING, playhouse

LANGUAGES = pytest.mark.parametrize("language", ["python", "node"])
MODES = pytest.mark.parametrize("mode", ["whole", "streamed"])
APIS = pytest.mark.parametrize("api", ["completions", "responses", "messages", "gemini", "interactions"])

STOPS = {
    "completions": {"greet": "stop", "call": "tool_calls", "ramble": "length"},
    "responses": {"greet": "completed", "call": "completed", "ramble": "incomplete"},
    "messages": {"greet": "end_turn", "call": "tool_use", "ramble": "max_tokens"},
    "gemini": {"greet": "STOP", "call": "STOP", "ramble": "MAX_TOKENS"},
    "interactions": {"greet": "completed", "call": "requires_action", "ramble": "incomplete"},
}
REFUSALS = {
    "invalid": ["BadRequestError", 400],
    "unauthorized": ["AuthenticationError", 401],
    "rate_limit": ["RateLimitError", 429],
    "server": ["InternalServerError", 500],
    "context_overflow": ["BadRequestError", 400],
}
CITIES = [{"city": "Oslo"}, {"city": "Köln"}]


@cache
def run_clients(language):
    here = Path(__file__).parent
    # No key, proxy or address of the developer's reaches the SDKs.
    environment = {"PATH": os.environ["PATH"]}
    if language == "python":
        argv = [peer_folder("model-sdks") / "bin" / "python", here / "clients.py"]
    else:
        argv = [program("node"), here / "clients.cjs"]
        environment["NODE_PATH"] = str(peer_folder("model-sdks-js") / "node_modules")
    with playhouse() as url:
        return subprocess.run([*argv, url], env=environment, capture_output=True, text=True, timeout=150)


def seen_by(language, *case):
    done = run_clients(language)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)[" ".join(case)]
    assert "crash" not in seen, seen["crash"]
    return seen


def heard(text):
    """The prompt as the wire read it, from the answer that describes it."""
    return json.loads(json.loads(text)["heard"])


def check_what_the_model_was_sent(results, structured, mode):
    prompt = heard(results)
    assert (prompt["system"], prompt["stream"], prompt["choice"]) == ("Be brief.", mode == "streamed", "auto")
    assert prompt["tools"]["weather"]["properties"] == {"city": {"type": "string"}}
    assert prompt["turns"][:2] == [["User", "call"], ["Assistant", "Looking.", *CITIES]]
    assert [(kind, "sunny" in text) for kind, text in prompt["turns"][2:]] == [("ToolResult", True)] * 2
    schema = json.loads(structured)["schema"]
    assert (schema["type"], schema["properties"]["heard"]["type"]) == ("object", "string")
    assert prompt["schema"] is None


@LANGUAGES
@MODES
@APIS
def test_an_sdk_reads_text_calls_stops_and_usage(language, api, mode):
    seen = seen_by(language, api, mode)
    assert {case: seen[case][2] for case in STOPS[api]} == STOPS[api]
    texts = [seen[case][0] or "" for case in ("greet", "nothing", "ramble", "call")]
    assert texts == [GREETING, "", "Once upon a", "Looking."]
    assert [(name, json.loads(text)) for name, text in seen["call"][1]] == [("weather", it) for it in CITIES]
    assert 0 < seen["call"][3] < seen["results"][3]
    assert 0 < seen["nothing"][4] < seen["greet"][4]
    check_what_the_model_was_sent(seen["results"][0], seen["structured"], mode)


@LANGUAGES
@MODES
@APIS
def test_a_broken_call_is_broken_in_the_vendors_own_way(language, api, mode):
    _, calls, stop, *_ = seen_by(language, api, mode)["break"]
    if api == "gemini":
        assert (calls, stop) == ([], "MALFORMED_FUNCTION_CALL")
    else:
        assert calls == [["weather", "{}" if api in ("messages", "interactions") else '{"cut": "sho']]


@LANGUAGES
@MODES
@APIS
def test_a_refusal_raises_the_sdks_own_error_with_its_message(language, api, mode):
    seen = seen_by(language, api, mode)
    for why, (name, status) in REFUSALS.items():
        if api == "gemini":
            name = "ApiError" if language == "node" else "ServerError" if status == 500 else "ClientError"
        assert seen[why][:2] == [name, status]
        assert "Not today." in seen[why][2]


@MODES
@APIS
def test_vercels_providers_run_their_tool_loop(api, mode):
    seen = seen_by("node", "vercel", api, mode)
    check_what_the_model_was_sent(seen["results"], seen["structured"], mode)
    # Its Google provider reads only errors with a numeric code, and those of Interactions have a word.
    message = "Too Many Requests" if api == "interactions" else "Not today."
    assert (seen["ramble"], seen["refused"]) == ("length", [429, message])
    assert min(seen["usage"]) > 0


@LANGUAGES
def test_responses_and_conversations_are_remembered(language):
    seen = seen_by(language, "memory")
    greeted, last = [["User", "greet"], ["Assistant", GREETING]], ["User", "describe"]
    assert heard(seen.pop("chained"))["turns"] == [*greeted, last]
    assert heard(seen.pop("continued"))["turns"] == [["User", "before"], *greeted, ["User", "between"], last]
    assert seen == {
        "retrieved": GREETING,
        "inputs": ["user", "assistant", "user"],
        "items": ["user", "user", "assistant", "user", "user", "assistant"],
        "left": 5,
        "metadata": {"topic": "x"},
        "deleted": True,
        "gone": 404,
    }


@LANGUAGES
def test_choices_embeddings_counts_and_lists_of_models(language):
    seen = seen_by(language, "sides")
    assert seen["choices"] == [GREETING] * 4
    from_base64, [fox, whale], from_gemini = seen["vectors"]
    assert (len(fox), fox != whale) == (8, True)
    assert from_base64 == [pytest.approx(fox), pytest.approx(whale)]
    assert from_gemini == [fox, whale]
    assert min(seen["counts"]) > 0
    assert seen["models"] == ["scripted", "m", "scripted", "m", "models/scripted", "models/m"]


def test_azure_and_vertex_are_served_under_their_own_paths():
    assert seen_by("python", "hosts") == [*[GREETING] * 5, 8]
