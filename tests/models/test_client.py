import socket
import time
from email.utils import formatdate

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from tests.models.provider import DROP, HANG, KEY, completion, failure, model_answering
from town.agents.models import (
    Assistant,
    Chat,
    Meter,
    ModelError,
    Tokens,
    Tool,
    ToolCall,
    ToolResult,
    User,
    choose_model,
    endpoint,
    open_model,
)
from town.agents.models.breaker import CircuitBreaker
from town.agents.models.endpoint import Retries
from town.base.errors import InputError

HELLO = Chat("Be brief.", [User("Hello")])
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
THOUGHT = {"type": "thinking", "thinking": "two calls", "signature": "c2ln"}
WITH_TOOLS = Chat(
    "Be brief.",
    [
        User("Add"),
        Assistant("", [ToolCall("c1", "add", {"a": 1}), ToolCall("c2", "add", None)]),
        ToolResult("c1", "2"),
        ToolResult("c2", "not JSON", is_error=True),
        Assistant(""),
        User("Go on"),
    ],
    [Tool("add", "Adds one.", SCHEMA)],
    output_tokens_max=50,
)


async def refusal(model, meter=None, timeout_s=60):
    with pytest.raises(ModelError) as caught:
        await model.complete(HELLO, meter or Meter(), timeout_s=timeout_s)
    return caught.value


async def test_an_openai_compatible_exchange_with_tools():
    calls = [("add", '{"a": 2}'), ("add", {"a": 3}), ("add", ""), ("add", '{"a":'), ("add", "[1]")]
    async with model_answering(completion(None, calls, usage=(120, 17))) as (model, provider):
        answer = await model.complete(WITH_TOOLS, meter := Meter(), timeout_s=60)
    assert [call.arguments for call in answer.calls] == [{"a": 2}, {"a": 3}, {}, None, None]
    assert meter == Meter(1, Tokens(120, 17))
    [request] = provider.requests
    assert request["headers"]["authorization"] == f"Bearer {KEY}"
    sent = request["json"]
    assert (sent["model"], sent["max_tokens"]) == ("small", 50)
    assert sent["tools"] == [
        {"type": "function", "function": {"name": "add", "description": "Adds one.", "parameters": SCHEMA}}
    ]
    assert [m["role"] for m in sent["messages"][:5]] == ["system", "user", "assistant", "tool", "tool"]
    assert [call["function"]["arguments"] for call in sent["messages"][2]["tool_calls"]] == ['{"a": 1}', "{}"]
    assert sent["messages"][3] == {"role": "tool", "tool_call_id": "c1", "content": "2"}


async def test_gemini_gets_its_signatures_back_and_its_listed_error_is_read():
    signed, signature = completion(None, [("add", "{}")] * 2), {"google": {"thought_signature": "c2ln"}}
    signed["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature
    async with model_answering(signed, (400, [failure(400, "unsigned")[1]], {})) as (model, provider):
        answer = await model.complete(HELLO, Meter(), timeout_s=60)
        with pytest.raises(ModelError) as caught:
            await model.complete(Chat("", [answer]), Meter(), timeout_s=60)
    assert (
        provider.requests[1]["json"]["messages"][1]["tool_calls"]
        == signed["choices"][0]["message"]["tool_calls"]
    )
    assert caught.value.provider_said == "unsigned"


@pytest.mark.parametrize("encrypted", ["c2ln", None])
async def test_openai_is_asked_through_responses_stores_nothing_and_gets_its_reasoning_back(encrypted):
    call = {"type": "function_call", "call_id": "c9", "name": "add", "arguments": '{"a": 2}'}
    output = [{"type": "reasoning", "id": "rs_1", "encrypted_content": encrypted}, call | {"id": "fc_1"}]
    reply = {"status": "completed", "output": output, "usage": {"input_tokens": 5, "output_tokens": 9}}
    async with model_answering(reply, name="openai:big") as (model, provider):
        answer = await model.complete(WITH_TOOLS, meter := Meter(), timeout_s=60)
        await model.complete(Chat("", [answer]), Meter(), timeout_s=60)
    assert (answer.calls, meter) == ((ToolCall("c9", "add", {"a": 2}),), Meter(1, Tokens(5, 9)))
    first, second = (request["json"] for request in provider.requests)
    assert (provider.requests[0]["path"], first["store"], first["max_output_tokens"]) == (
        "/v1/responses",
        False,
        50,
    )
    assert first["tools"] == [
        {"type": "function", "name": "add", "description": "Adds one.", "parameters": SCHEMA, "strict": False}
    ]
    assert second["input"] == (output if encrypted else [call])


async def test_a_response_that_failed_is_no_answer():
    reply = {"status": "failed", "output": [], "error": {"message": "it broke"}}
    async with model_answering(reply, name="openai:big") as (model, _):
        error = await refusal(model)
    assert (error.category, error.provider_said) == ("bad_answer", "it broke")


async def test_openais_chat_completions_are_chosen_by_their_route_and_get_the_newer_limit_field():
    reply, route = completion("Hi", finish="length"), "/v1/chat/completions"
    async with model_answering(reply, name="openai:big", path=route) as (model, provider):
        answer = await model.complete(HELLO, Meter(), timeout_s=60)
    assert answer == Assistant("Hi", cut_short=True)
    assert provider.requests[0]["json"].keys() == {"model", "messages", "max_completion_tokens"}


async def test_an_anthropic_exchange_with_tools():
    content = [THOUGHT, {"type": "text", "text": "On it."}, THOUGHT]
    content.append({"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 2}})
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": None}
    reply = {"content": content, "stop_reason": "tool_use", "usage": usage | {"output_tokens": 9}}
    async with model_answering(reply, name="anthropic:big") as (model, provider):
        answer = await model.complete(WITH_TOOLS, meter := Meter(), timeout_s=60)
        await model.complete(Chat("", [answer]), Meter(), timeout_s=60)
    assert (answer.text, answer.calls) == ("On it.", (ToolCall("t1", "add", {"a": 2}),))
    assert meter == Meter(1, Tokens(105, 9))
    request, following = provider.requests
    assert following["json"]["messages"] == [{"role": "assistant", "content": content}]
    assert (request["path"], request["headers"]["anthropic-version"]) == ("/v1/messages", "2026-10-21")
    assert request["json"].keys() == {"model", "system", "messages", "max_tokens", "tools"}
    assert [(m["role"], [block["type"] for block in m["content"]]) for m in request["json"]["messages"]] == [
        ("user", ["text"]),
        ("assistant", ["tool_use", "tool_use"]),
        ("user", ["tool_result", "tool_result", "text"]),
    ]


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
async def test_the_address_may_be_the_host_the_base_or_the_route(path):
    async with model_answering(completion("Hi"), path=path) as (model, provider):
        await model.complete(HELLO, Meter(), timeout_s=60)
    assert provider.requests[0]["path"] == "/v1/chat/completions"


async def test_passing_failures_are_retried_and_cost_nothing():
    async with model_answering(failure(429), failure(529), failure(500), completion("Hi")) as (model, _):
        assert (await model.complete(HELLO, meter := Meter(), timeout_s=60)).text == "Hi"
    assert meter == Meter(1, Tokens(11, 3))


@pytest.mark.parametrize(
    "error",
    [
        {"type": "insufficient_quota", "code": None},
        {"code": "project_spend_limit_exceeded"},
        {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
    ],
)
async def test_an_empty_account_is_not_retried_as_a_rate_limit_is(error):
    limited = (429, {"error": {"type": "requests", "code": "rate_limit_exceeded"}}, {})
    async with model_answering(limited, (429, {"error": error}, {})) as (model, provider):
        assert "out of credit" in str(await refusal(model))
    assert len(provider.requests) == 2


async def test_retries_end():
    async with model_answering(failure(503)) as (model, provider):
        error = await refusal(model)
    assert (error.category, error.provider_said, len(provider.requests)) == ("unavailable", "busy", 4)


def test_waits_double():
    assert all(2 ** (n - 2) <= Retries(first_wait_s=1).wait_s(n) <= 2 ** (n - 1) for n in range(1, 6))


async def test_retry_after_is_waited_for():
    async with model_answering(failure(429, Retry_After="0.2"), completion("Hi")) as (model, provider):
        await model.complete(HELLO, Meter(), timeout_s=60)
    assert provider.requests[1]["at"] - provider.requests[0]["at"] >= 0.2


@pytest.mark.parametrize("wait", ["3600", "inf", "date"])
async def test_a_wait_past_the_deadline_is_not_started(wait):
    wait = formatdate(time.time() + 3600, usegmt=True) if wait == "date" else wait
    async with model_answering(failure(429, Retry_After=wait)) as (model, provider):
        assert "past the deadline" in str(await refusal(model, timeout_s=1000))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("wait", ["soon", "nan", "-5", "Mon, 01 Jan 99999999 00:00:00 GMT"])
async def test_an_unreadable_retry_after_is_ignored(wait):
    async with model_answering(failure(429, Retry_After=wait), completion("Hi")) as (model, _):
        assert (await model.complete(HELLO, Meter(), timeout_s=60)).text == "Hi"


@pytest.mark.parametrize("status", [302, 400, 401, 404])
async def test_a_refusal_is_not_retried_and_shows_no_key(status):
    said = f"bad key {KEY}, token hunter2\x1b[2J"
    async with model_answering(failure(status, said), path="/v1?token=hunter2") as (model, provider):
        error = await refusal(model, meter := Meter())
    assert (error.category, len(provider.requests), meter) == ("refused", 1, Meter())
    assert f"HTTP {status}" in str(error)
    assert error.provider_said == ("" if status == 401 else r"bad key [redacted], token [redacted]\x1b[2J")


@pytest.mark.parametrize("body", [b"<html>", [], {"choices": []}, completion("Hi", usage=(-1, 0))])
async def test_a_malformed_answer_is_named_and_may_have_been_billed(body):
    async with model_answering(body) as (model, _):
        assert (await refusal(model, meter := Meter())).category == "bad_answer"
    assert meter.reported == Tokens()
    assert meter.unreported.output == HELLO.output_tokens_max


async def test_missing_counts_are_never_passed_off_as_exact():
    async with model_answering(completion("Hi", usage=None)) as (model, _):
        await model.complete(HELLO, meter := Meter(), timeout_s=60)
    assert (meter.llm_calls, meter.reported) == (1, Tokens())
    assert meter.unreported.input > 0


async def test_lost_answers_stay_within_the_bound():
    async with model_answering(DROP) as (model, provider):
        await refusal(model, meter := Meter())
    assert len(provider.requests) == 2
    assert meter.at_most == model.bound(HELLO)


async def test_a_refused_connection_costs_nothing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        choice = choose_model("small", {"TOWN_MODEL_URL": f"127.0.0.1:{unheard.getsockname()[1]}"})
        async with open_model(choice, mock=None) as model:
            model.retries = Retries(first_wait_s=0.001)
            assert "a refused connection on attempt 4" in str(await refusal(model, meter := Meter()))
    assert meter == Meter()


async def test_a_cancelled_call_leaves_its_ceiling_on_the_meter():
    meter = Meter()
    async with model_answering(HANG) as (model, provider), trio.open_nursery() as nursery:
        nursery.start_soon(lambda: model.complete(HELLO, meter, timeout_s=60))
        while not provider.requests:
            await trio.sleep(0.005)
        nursery.cancel_scope.cancel()
    assert meter.unreported.output == HELLO.output_tokens_max


async def test_only_a_long_silence_counts_against_the_provider(monkeypatch):
    async with model_answering(HANG) as (model, _):
        model.breaker = CircuitBreaker(failures_max=1)
        assert [(await refusal(model, timeout_s=0.05)).category for _ in range(2)] == ["timeout"] * 2
        monkeypatch.setattr(endpoint, "_HUNG_AFTER_S", 0)
        assert [(await refusal(model, timeout_s=0.2)).category for _ in range(2)] == [
            "timeout",
            "circuit_open",
        ]


async def test_the_circuit_opens_and_closes_again():
    async with model_answering(*[failure(500)] * 5, completion("Hi")) as (model, provider):
        categories = [(await refusal(model)).category for _ in range(3)]
        assert (categories, len(provider.requests)) == (["unavailable", "circuit_open", "circuit_open"], 5)
        model.breaker.failed(trio.current_time() - model.breaker.cooldown_s)
        for _ in range(2):
            assert (await model.complete(HELLO, Meter(), timeout_s=60)).text == "Hi"


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["succeeds", "fails", "is cancelled"]))))
def test_an_open_circuit_admits_one_request_per_cooldown(requests):
    breaker = CircuitBreaker(failures_max=2, cooldown_s=30)
    now = failures = last_admitted = 0
    for pause, outcome in requests:
        now += pause
        admitted = breaker.admit(now)
        assert admitted == (failures < 2 or now - last_admitted >= 30)
        if admitted:
            last_admitted = now
            if outcome == "fails":
                breaker.failed(now)
                failures += 1
            elif outcome == "succeeds":
                breaker.succeeded()
                failures = 0


def test_the_mock_is_the_default_and_is_given_no_key():
    choice = choose_model(None, {"TOWN_MODEL_KEY": KEY, "TOWN_MODEL_URL": "not a url"})
    assert choice.environment() == {"TOWN_MODEL": "mock:v1"}
    assert choice.dependency() == {"model": "mock:v1", "mutable": False}


def test_a_vendors_key_goes_only_to_that_vendor():
    environ = {"ANTHROPIC_API_KEY": f" {KEY}\n"}
    assert choose_model("Anthropic:big", environ).key == KEY
    assert choose_model("anthropic:big", environ | {"TOWN_MODEL_URL": "127.0.0.1:1"}).key == ""
    assert choose_model("qwen2.5:7b", environ).key == ""


def test_a_choice_shows_no_secret_and_survives_a_trip_through_the_environment():
    choice = choose_model(
        "qwen2.5:7b", {"TOWN_MODEL_URL": "me:hunter2@127.0.0.1:1/v1", "TOWN_MODEL_KEY": KEY}
    )
    assert choice.dependency() == {
        "model": "qwen2.5:7b",
        "mutable": True,
        "host": "127.0.0.1:1",
    }
    assert KEY not in repr(choice)
    assert "hunter2" not in repr(choice)
    assert choose_model(None, choice.environment()) == choice


@pytest.mark.parametrize(
    ("name", "environ", "fix"),
    [
        ("mock:v2", {}, "Use mock:v1"),
        ("openai", {}, "openai:MODEL"),
        ("openai:big", {}, "OPENAI_API_KEY"),
        ("http://127.0.0.1:1/v1", {}, "TOWN_MODEL_URL"),
        ("small", {"TOWN_MODEL_KEY": "sk-\nsecret"}, "Copy it again"),
    ],
)
def test_a_bad_choice_names_the_fix(name, environ, fix):
    with pytest.raises(InputError, match=fix):
        choose_model(name, environ)
