"""The model wires by themselves: what they claim, how they read loose requests, and their streams."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wires.playhouse import TURNS
from town.agents.models import Assistant, Chat, Tool, ToolCall, ToolResult, User
from town.agents.models.anthropic import Messages
from town.agents.models.openai import ChatCompletions
from town.agents.models.responses import Responses
from town.surround.wires.messages import Request
from town.surround.wires.models import Prompt, model_wires, unpaired
from town.surround.wires.models.embedding import embed

COMPLETIONS, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI = "/v1beta/models/m:generateContent"
INTERACTIONS = "/v1/interactions"
VENDOR = {"user-agent": "OpenAI/Python", "anthropic-version": "1", "x-goog-api-key": "none"}
HI = {"role": "user", "content": "hi"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
EMPTY = {"type": "object", "properties": {}}

LOOSE = {
    COMPLETIONS: {
        "model": "m",
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "rules"}]},
            {"role": "user", "content": [IMAGE, {"type": "text", "text": "hi"}], "name": "ann"},
            {
                "role": "assistant",
                "content": None,
                "function_call": None,
                "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": '{"x_y": 1}'}}],
            },
            {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": '{"ok": 1}'}]},
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "description": None}},
            {"type": "custom", "custom": {"name": "g"}},
        ],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_object"},
        "stream_options": None,
        "n": None,
    },
    RESPONSES: {
        "model": "m",
        "input": [
            {"role": "system", "content": "rules"},
            {"type": "message", "role": "user", "content": [IMAGE, {"type": "input_text", "text": "hi"}]},
            {"type": "reasoning", "id": "rs_1", "summary": [], "content": None},
            {"type": "web_search_call", "id": "ws_1", "status": "completed"},
            {"type": "function_call", "id": None, "call_id": "a", "name": "f", "arguments": '{"x_y": 1}'},
            {
                "type": "function_call_output",
                "call_id": "a",
                "output": [{"type": "input_text", "text": '{"ok": 1}'}],
            },
        ],
        "tools": [{"type": "function", "name": "f", "parameters": None}, {"type": "web_search"}],
        "tool_choice": {"type": "function", "name": "f"},
        "text": {"format": {"type": "json_object"}},
        "previous_response_id": None,
        "conversation": None,
    },
    MESSAGES: {
        "model": "m",
        "system": [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "hi"}]},
            {
                "role": "assistant",
                "content": [{"type": "web_search_tool_result", "content": {"error_code": "x"}}],
            },
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {"x_y": 1}}],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": '{"ok": 1}', "is_error": None}
                ],
            },
        ],
        "tools": [
            {"name": "f", "input_schema": EMPTY},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "tool_choice": {"type": "tool", "name": "f"},
        "output_config": {"format": {"type": "json_schema", "schema": {}}},
    },
    GEMINI: {
        "system_instruction": {"parts": {"text": "rules"}},
        "contents": [
            {"parts": [{"inline_data": {}}, {"text": "hi", "thought": None}]},
            {"role": "model", "parts": [{"text": "hm", "thought": True}]},
            {"role": "model", "parts": [{"function_call": {"id": "a", "name": "f", "args": {"x_y": 1}}}]},
            {"role": "function", "parts": [{"functionResponse": {"name": "f", "response": {"ok": 1}}}]},
        ],
        "tools": [{"function_declarations": [{"name": "f"}, {"name": "g"}]}, {"googleSearch": {}}],
        "tool_config": {"function_calling_config": {"mode": "any", "allowed_function_names": ["f"]}},
        "generationConfig": {"response_mime_type": "application/json", "candidateCount": 1},
    },
    INTERACTIONS: {
        "model": "m",
        "system_instruction": "rules",
        "input": [
            {"type": "image", "data": ""},
            {"type": "text", "text": "hi"},
            {"type": "thought", "signature": "c2ln"},
            {"type": "function_call", "id": "a", "name": "f", "arguments": {"x_y": 1}},
            {"type": "function_result", "call_id": "a", "result": {"ok": 1}, "is_error": None},
        ],
        "tools": [
            {"type": "function", "name": "f"},
            {"type": "function", "name": "g"},
            {"type": "google_search"},
        ],
        "generation_config": {"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["f"]}}},
        "response_format": [{"type": "text", "mime_type": "application/json"}],
    },
}
SIDES = {
    "/v1/publishers/google/models/embedding:predict": {"instances": [{"content": "hi"}], "parameters": {}},
    "/v1/embeddings": {"model": "m", "input": [[1, 2], [3]], "dimensions": 4, "encoding_format": "base64"},
    "/v1/conversations": {"items": [HI], "metadata": {}},
    "/v1/conversations/conv_1/items": {"items": [HI]},
    "/v1/responses/input_tokens": {"model": "m", "input": [HI], "conversation": {"id": "conv_1"}},
    "/v1/messages/count_tokens": LOOSE[MESSAGES],
    "/v1beta/models/m:countTokens": LOOSE[GEMINI],
    "/v1beta/models/m:embedContent": {"content": {"parts": [{"text": "hi"}]}, "outputDimensionality": 4},
    "/v1beta/models/m:batchEmbedContents": {"requests": [{"content": {"parts": [{"text": "hi"}]}}]},
}


def post(path, body, headers=VENDOR, query=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request("POST", "gateway.test", path, query, headers, data)


def read(request, wires=None):
    wire = next(wire for wire in wires or model_wires() if wire.recognises(request))
    return wire, wire.read(request)


def body_of(response):
    return json.loads(b"".join(response.chunks))


@pytest.mark.parametrize("path", LOOSE)
@pytest.mark.parametrize("prefix", ["", "/account/7/gateway"])
def test_a_loose_request_is_read_under_any_prefix(path, prefix):
    _, prompt = read(post(prefix + path, LOOSE[path], headers={}))
    turns = [User("hi"), Assistant("", (ToolCall("a", "f", {"x_y": 1}),)), ToolResult("a", '{"ok": 1}')]
    assert prompt.chat == Chat("rules", turns, [Tool("f", "", EMPTY)])
    assert (prompt.tool_choice, prompt.answer_schema, prompt.stream) == ("f", {}, False)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/messages", {"to": "+1555", "text": "hi"}),
        ("POST", "/messages", {"messages": [{"to": "+1555"}]}),
        ("POST", "/surveys/1/responses", {"input": "yes"}),
        ("GET", "/surveys/1/responses/resp_1", {}),
        ("POST", "/v1/conversations", {"from": "ann", "body": "hi"}),
        ("POST", "/conversations", {}),
        ("GET", "/conversations/conv_1", {}),
        ("GET", "/v1/models/42", {}),
        ("GET", "/makes/volvo/models", {}),
        ("POST", "/crm/interactions", {"input": "call"}),
        ("GET", "/crm/interactions/v1_1", {}),
        ("POST", "/embeddings", {"url": "video"}),
        ("POST", "/functions/f/invoke", {"messages": []}),
    ],
)
def test_an_ordinary_service_is_left_alone(method, path, body):
    request = Request(method, "shop.test", path, body=json.dumps(body).encode())
    assert [wire for wire in model_wires() if wire.recognises(request)] == []


@pytest.mark.parametrize("path", [*LOOSE, "/v1/embeddings"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"{}", b"\xff", b"[" * 100_000])
def test_a_malformed_request_gets_the_vendors_400(path, body):
    _, response = read(post(path, body))
    assert (response.status, "body" in body_of(response)["error"]["message"]) == (400, True)


SCALARS = (
    st.none() | st.booleans() | st.integers(-1, 5000) | st.sampled_from(["", "user", "tool", "function"])
)
KEYS = st.sampled_from(["type", "id", "role", "text", "name", "content", "output", "items", "properties"])
VALUES = st.recursive(
    SCALARS, lambda it: st.lists(it, max_size=2) | st.dictionaries(KEYS, it, max_size=3), max_leaves=4
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=600)
@given(st.sampled_from(sorted(LOOSE | SIDES)), st.data())
def test_no_damage_to_a_request_makes_a_wire_raise(path, data):
    body = json.loads(json.dumps((LOOSE | SIDES)[path] | {"stream": data.draw(st.booleans())}))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(body))), min_size=1, max_size=2)):
        holder[key] = data.draw(VALUES)
    wire, outcome = read(post(path, body))
    if isinstance(outcome, Prompt):
        unpaired(outcome.chat.turns)
        outcome = wire.reply(outcome, TURNS["call"])
    assert outcome.status in (200, 400, 404)


TEXTS = st.text(min_size=1, max_size=8).filter(str.strip)
ARGUMENTS = st.dictionaries(st.text(max_size=3), VALUES, max_size=2)


@st.composite
def exchanges(draw, number=0):
    calls = tuple(
        ToolCall(f"c{number}.{n}", "f", it) for n, it in enumerate(draw(st.lists(ARGUMENTS, max_size=3)))
    )
    turn = Assistant(draw(TEXTS | st.just("") if calls else TEXTS), calls)
    return [turn, *([ToolResult(call.id, draw(TEXTS)) for call in calls] or [User(draw(TEXTS))])]


@pytest.mark.parametrize(
    "dialect", [ChatCompletions("max_tokens"), Responses(), Messages()], ids=lambda it: it.path
)
@settings(max_examples=40)
@given(TEXTS, exchanges(1), exchanges(2), exchanges(3), st.booleans())
def test_towns_own_client_and_the_wire_understand_each_other(dialect, text, first, second, third, cut_short):
    chat = Chat(text, [User(text), *first, *second], [Tool("f", text, EMPTY)])
    wire, prompt = read(post(f"/v1/{dialect.path}", dialect.request("m", chat), headers={}))
    assert (prompt.chat, unpaired(prompt.chat.turns)) == (chat, None)
    turn = Assistant(third[0].text, third[0].calls, cut_short)
    answer, tokens = dialect.answer(body_of(wire.reply(prompt, turn)))
    assert (answer, tokens.input) == (turn, prompt.tokens)


def streaming(path):
    request = post(
        path.replace(":generate", ":streamGenerate"), LOOSE[path] | {"stream": True}, query="alt=sse"
    )
    return read(request)


@pytest.mark.parametrize("path", LOOSE)
def test_the_middle_of_a_stream_is_inside_its_text_or_its_first_call(path):
    wire, prompt = streaming(path)
    call = ToolCall("c", "f", {"AAAA": "ZZZZ"})
    # Gemini sends a call whole, so there the middle is before the stream's end.
    for turn, is_whole in ((Assistant("AAAAZZZZ", [call]), False), (Assistant(calls=[call]), path == GEMINI)):
        response = wire.reply(prompt, turn)
        before = b"".join(response.chunks[: response.midway])
        assert (response.streamed, b"AAAA" in before, b"ZZZZ" in before) == (True, True, is_whole)
        assert b"finishReason" not in before


def test_gemini_streams_one_json_array_unless_events_are_asked_for():
    wire, prompt = read(post(GEMINI.replace(":generate", ":streamGenerate"), LOOSE[GEMINI]))
    chunks = [it["candidates"][0] for it in body_of(wire.reply(prompt, Assistant("abcd")))]
    assert [(it["content"]["parts"][0]["text"], it.get("finishReason")) for it in chunks] == [
        ("ab", None),
        ("cd", None),
        ("", "STOP"),
    ]


def test_usage_is_streamed_only_on_request():
    wire, prompt = streaming(COMPLETIONS)
    assert b"usage" not in b"".join(wire.reply(prompt, Assistant("hi")).chunks)


def test_the_older_functions_are_read_and_answered_in_kind():
    called = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    messages = [HI, called, {"role": "function", "name": "f", "content": "1"}]
    wire, prompt = read(
        post(
            COMPLETIONS, {"messages": messages, "functions": [{"name": "f"}], "function_call": {"name": "f"}}
        )
    )
    assert (unpaired(prompt.chat.turns), prompt.tool_choice) == (None, "f")
    [choice] = body_of(wire.reply(prompt, Assistant(calls=[ToolCall("c", "f", {})])))["choices"]
    assert (choice["message"]["function_call"], choice["finish_reason"]) == (
        called["function_call"],
        "function_call",
    )


def test_geminis_schemas_become_json_schema_and_keep_the_callers_names():
    properties = {
        "order_ids": {"type": "ARRAY", "min_items": "1", "items": {"type": "INTEGER"}},
        "type": {"any_of": [{"type": "STRING", "nullable": True}, {"ref": "#/defs/a_b"}]},
    }
    schema = {
        "type": "OBJECT",
        "properties": properties,
        "defs": {"a_b": {"type": "NUMBER"}},
        "property_ordering": [],
    }
    _, prompt = read(post(GEMINI, LOOSE[GEMINI] | {"generationConfig": {"responseSchema": schema}}))
    assert prompt.answer_schema == {
        "type": "object",
        "properties": {
            "order_ids": {"type": "array", "minItems": 1, "items": {"type": "integer"}},
            "type": {"anyOf": [{"type": ["string", "null"]}, {"$ref": "#/$defs/a_b"}]},
        },
        "$defs": {"a_b": {"type": "number"}},
    }


def test_geminis_results_pair_by_id_or_else_by_name_and_order():
    calls = [
        {"functionCall": {"name": name, **more}}
        for name, more in (("f", {}), ("g", {}), ("f", {}), ("f", {"id": "x"}))
    ]
    results = [
        {"name": "f", "id": "x"},
        {"name": "g", "response": {"error": "no"}},
        {"name": "f"},
        {"name": "f"},
    ]
    contents = [{"role": "model", "parts": calls}, {"parts": [{"functionResponse": it} for it in results]}]
    turn, *answers = read(post(GEMINI, {"contents": contents}))[1].chat.turns
    assert [(it.call_id, it.is_error) for it in answers] == [(turn.calls[n].id, n == 1) for n in (3, 1, 0, 2)]


def test_a_function_in_a_namespace_is_offered_and_called_with_its_namespace():
    tools = [{"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "f"}]}]
    wire, prompt = read(post(RESPONSES, {"input": "hi", "tools": tools}))
    [call] = body_of(wire.reply(prompt, Assistant(calls=[ToolCall("c", "f", {})])))["output"]
    assert (prompt.chat.tools, call["namespace"]) == ([Tool("f", "", EMPTY)], "crm")


def test_responses_takes_a_result_after_a_later_message():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "a", "output": "1"}
    assert unpaired(read(post(RESPONSES, {"input": [call, HI, result]}))[1].chat.turns) is None
    assert unpaired(read(post(RESPONSES, {"input": [call, HI]}))[1].chat.turns)


@pytest.mark.parametrize("store", [True, False])
def test_only_a_stored_response_can_be_continued_or_referred_to(store):
    wires = model_wires()
    wire, prompt = read(post(RESPONSES, {"input": "hi " * 400, "store": store}), wires)
    response = body_of(wire.reply(prompt, Assistant("yes")))
    _, chained = read(post(RESPONSES, {"input": "more", "previous_response_id": response["id"]}), wires)
    _, referring = read(post(RESPONSES, {"input": [{"id": response["output"][0]["id"]}]}), wires)
    if store:
        assert (chained.tokens > prompt.tokens, referring.chat.turns) == (True, [Assistant("yes")])
    else:
        assert (body_of(chained)["error"]["code"], referring.status) == ("previous_response_not_found", 404)


CALLS = Assistant(calls=[ToolCall("a", "f", {}), ToolCall("b", "g", {})])
A, B = ToolResult("a", ""), ToolResult("b", "")


@pytest.mark.parametrize(
    ("turns", "problem"),
    [
        ([User(""), CALLS, B, A, CALLS, A, B, Assistant("")], None),
        ([CALLS, A], 'the call "b" to "g" is not followed by its result'),
        ([CALLS, A, User(""), B], 'the call "b" to "g" is not followed by its result'),
        ([User(""), A], 'the tool result for "a" follows no call that awaits it'),
        ([CALLS, A, A], 'the tool result for "a" follows no call that awaits it'),
    ],
)
def test_each_call_needs_one_result_before_anything_else(turns, problem):
    assert unpaired(turns) == problem


def test_texts_that_share_words_are_nearer():
    query, near, far = (embed(text, 256) for text in ("Refund policy?", "our refund policy", "opening hours"))
    assert math.dist(query, near) < math.dist(query, far)
