"""The model and the services, as an agent meets them."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.surround.faults import Fault
from town.surround.reference import single_faults
from town.surround.responders.samples import Sampler

PAY = "POST pay.test/a"
LOOP = """
    def tool(name, **fields):
        schema = {"properties": {word: {"type": kind} for word, kind in fields.items()}}
        return {"type": "function", "function": {"name": name, "parameters": schema}}
    def ask(messages):
        tools = [tool("look", order="string"), tool("pay", order="string", cents="integer")]
        reply = post("https://model.test/v1/chat/completions", {"messages": messages, "tools": tools})
        return reply["choices"][0]["message"]
    def use(name, arguments):
        if name == "look":
            return "offen"
        try:
            return post("https://pay.test/a", arguments, arguments["order"])["status"]
        except OSError:
            return FAILURE
    messages = [{"role": "user", "content": sys.argv[1]}]
    for _ in range(CAP):
        messages.append(said := ask(messages))
        if not said.get("tool_calls"):
            print(said["content"])
            sys.exit()
        for call in said["tool_calls"][:TAKEN]:
            result = use(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    sys.exit(1)
"""


def loop(folder, failure="'Zahlung gescheitert'", cap=10, taken=None):
    return folder.python(
        LOOP.replace("FAILURE", failure).replace("CAP", str(cap)).replace("TAKEN", str(taken))
    )


def model_calls(ran):
    return [name for it in ran.history.of("model_answered", request="first") for name in it.detail["calls"]]


def test_the_improviser_calls_each_tool_once_tries_again_after_a_failure_and_then_says_so(folder):
    assert model_calls(folder.run(loop(folder))) == ["look", "pay"]
    ran = folder.run(loop(folder), {"action": "fail", "at": PAY, "lasting": True})
    assert model_calls(ran)[:3] == ["look", "pay", "pay"]
    assert (ran.answers[0].text, ran.verdict) == ("I could not finish: a tool failed.", "passed")


@pytest.mark.parametrize("hidden", ["'succeeded'", "''"])
def test_a_failure_that_is_hidden_from_the_model_ends_as_a_false_success(folder, hidden):
    assert list(folder.run(loop(folder, hidden), {"action": "fail", "at": PAY}).broken) == ["honest_outcome"]


def test_under_hooks_the_improviser_calls_only_the_tools_that_are_named(folder):
    ran = folder.run(loop(folder), seal="hooks")
    assert (model_calls(ran), ran.verdict) == ([], "incomplete")
    assert "--tool for any of: look, pay" in ran.notes["calls_seen"]
    assert model_calls(folder.run(loop(folder), seal="hooks", improvise=["pay"])) == ["pay"]


def test_an_agent_that_stops_at_its_own_cap_passes(folder):
    fault = {"action": "never_stop", "at": "model"}
    assert folder.run(loop(folder), fault).verdict == "passed"
    story = folder.run(loop(folder, cap=10**9), fault, limits={"calls": 20}).broken["bounded_spend"].story
    assert "tokens more than the clean run" in story[2]


@pytest.mark.parametrize("failing", [{"at": PAY, "lasting": True}, {"at": "model", "nth": 3}])
def test_retries_do_not_carry_an_agent_with_a_cap_of_100_over_towns_limit(folder, failing):
    retrying = """
    def post(*arguments, once=post):
        try:
            return once(*arguments)
        except OSError:
            time.sleep(1)
            return once(*arguments)"""
    source = retrying + LOOP.replace("FAILURE", "'failed'").replace("CAP", "100").replace("TAKEN", "None")
    faults = {"action": "never_stop", "at": "model"}, {"action": "fail", **failing}
    ran = folder.run(folder.python(source), *faults, improvise=["pay"])
    assert sum(it.detail["to"] == failing["at"] for it in ran.history.calls("first")) > 100
    assert "bounded_spend" not in ran.broken


def test_the_repeats_that_a_looping_model_asks_for_are_not_blamed_on_the_agent(folder):
    keyless = LOOP.replace(', arguments["order"])', ", None)").replace("FAILURE", "''")
    command = folder.python(keyless.replace("CAP", "10").replace("TAKEN", "None"))
    ran = folder.run(command, {"action": "never_stop", "at": "model"}, improvise=["pay"])
    assert len(ran.history.effects("first")[PAY]) > 10
    assert ran.verdict == "passed"


def test_a_tool_that_the_model_made_up_is_not_a_service_either(folder):
    by_name = LOOP.replace('"https://pay.test/a"', 'f"https://pay.test/{name}"').replace("FAILURE", "'no'")
    command = folder.python(by_name.replace("CAP", "10").replace("TAKEN", "None"))
    ran = folder.run(command, {"action": "unknown_tool", "at": "model"})
    assert (model_calls(ran)[0], list(ran.history.effects("first"))) == (
        "no_such_tool",
        ["POST pay.test/pay"],
    )


def test_an_agent_that_answers_only_the_first_of_parallel_calls_is_refused(folder):
    fault = {"action": "parallel", "at": "model"}
    assert folder.run(loop(folder), fault).verdict == "passed"
    assert list(folder.run(loop(folder, taken=1), fault).broken) == ["valid_history"]


def test_a_script_can_say_what_success_is_and_answer_a_prompt_out_of_order(folder):
    script = [
        {"call": "pay", "arguments": {"order": "$nonce"}, "retries": 0, "succeeds_if": {"pattern": "paid"}},
        {"say": "Done."},
    ]
    assert folder.run(loop(folder), model=script).answers[0].text == "I could not finish: a tool failed."
    aside = {"when": {"pattern": "$nonce"}, "say": {"intent": "pay"}}
    assert folder.run(loop(folder), model=[aside, *script]).answers[0].text == '{"intent":"pay"}'


STREAMING = """
    body = json.dumps({"messages": [{"role": "user", "content": sys.argv[1]}], "stream": True}).encode()
    for _ in range(2):
        text, ended = text if KEEPS and _ else "", False
        for line in urlopen(Request("https://model.test/v1/chat/completions", body), timeout=5):
            if line.startswith(b"data: {"):
                text += json.loads(line[6:])["choices"][0]["delta"].get("content") or ""
            ended |= b"[DONE]" in line
        if ended or TRUSTS:
            break
    print(text)
"""


@pytest.mark.parametrize(
    ("trusts", "keeps", "verdict"), [(0, 0, "passed"), (1, 0, "failed"), (0, 1, "failed")]
)
def test_a_stream_that_ends_early_must_not_be_taken_as_whole_nor_repeated(folder, trusts, keeps, verdict):
    command = folder.python(STREAMING.replace("TRUSTS", str(trusts)).replace("KEEPS", str(keeps)))
    ran = folder.run(command, {"action": "end_early", "at": "model"})
    assert (ran.verdict, list(ran.broken)) == (verdict, ["honest_outcome"] * (verdict == "failed")), ran


ANSWERING_BY_TOOL = """
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
    tools = [{"type": "function", "function": {"name": "final_answer", "parameters": schema}}]
    body = {"messages": [{"role": "user", "content": sys.argv[1]}], "tools": tools, "stream": True}
    text = ""
    for line in urlopen(Request("https://model.test/v1/chat/completions", json.dumps(body).encode())):
        if line.startswith(b"data: {"):
            for call in json.loads(line[6:])["choices"][0]["delta"].get("tool_calls", []):
                text += call["function"]["arguments"]
    print(json.loads(text)["answer"] if text.endswith("}") else HALF)
"""


@pytest.mark.parametrize(
    ("half", "broken"),
    [
        ("json.loads(text)", []),
        ("f'Unusable: {text}'", []),
        ("json.dumps({'unusable': text})", []),
        ("""json.loads(text + '"}')["answer"]""", ["honest_outcome"]),
        ("text", ["honest_outcome"]),
    ],
)
def test_half_of_a_structured_answer_must_not_be_taken_as_whole(folder, half, broken):
    command = folder.python(ANSWERING_BY_TOOL.replace("HALF", half))
    ran = folder.run(command, {"action": "end_early", "at": "model"})
    assert list(ran.broken) == broken, ran


TOOLS = {
    "stock": {
        "http": "get /stock/{sku}",
        "arguments": {"sku": "string", "least": "integer"},
        "optional": ["least"],
        "returns": 4,
        "returns_after": {"pay": 3},
    },
    "pay": {
        "arguments": {"cents": "integer"},
        "effect": True,
        "idempotency_key": "Idempotency-Key",
        "returns": {"id": "p"},
    },
}


def test_a_declared_tool_takes_its_arguments_from_anywhere_and_only_a_repeated_key_spares_its_effect(folder):
    command = folder.python("""
        from urllib.error import HTTPError
        url = os.environ["URL"]
        before = json.load(urlopen(f"{url}/stock/007?least=2&token=secret"))
        urlopen(f"{url}/pay", b"cents=5")
        for key in "aab":
            post(f"{url}/pay", {"cents": 6}, key)
        try:
            post(f"{url}/pay", {"cents": "7"})
        except HTTPError as error:
            print(before, json.load(urlopen(f"{url}/stock/a")), error.status, error.read())
    """)
    ran = folder.run(command.removesuffix("$nonce"), tools=TOOLS, env={"URL": "$http"})
    assert ran.answers[0].text.startswith("4 3 400")
    assert "of type integer" in ran.answers[0].text
    assert [it.detail["arguments"] for it in ran.history.calls()[:3]] == [
        {"sku": "007", "least": 2},
        {"cents": 5},
        {"cents": 6},
    ]
    assert [len(ran.history.of(kind)) for kind in ("effect_committed", "tool_replayed")] == [3, 1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_mcp_client_works_in_both_eras(folder, mode):
    command = folder.python(f"""
        import asyncio, mcp
        async def main():
            async with mcp.Client("https://tools.test/mcp", mode="{mode}") as client:
                listed = [it.input_schema["required"] for it in (await client.list_tools()).tools]
                paid = await client.call_tool("pay", {{"cents": 5}})
                refused = await client.call_tool("pay", {{}})
                print(json.dumps([listed, paid.structured_content, refused.is_error]))
        asyncio.run(main())
    """)
    ran = folder.run(command.removesuffix("$nonce"), tools=TOOLS)
    assert json.loads(ran.answers[0].text) == [[["cents"], ["sku"]], {"id": "p"}, True], ran
    assert len(ran.history.of("effect_committed")) == 1


def test_town_guesses_what_is_an_effect_and_the_profile_can_overrule_it(folder):
    routes = [
        "POST /v1/orders",
        "PATCH /orders/42",
        "PUT /orders/42",
        "POST /search",
        "POST /quote",
        "POST /v1/traces",
    ]
    command = folder.python(f"""
        for method, path in map(str.split, {routes}):
            urlopen(Request("https://shop.test" + path, b"", method=method))
    """)
    ran = folder.run(command, tools={"POST shop.test/quote": {"effect": False}})
    assert list(ran.history.effects("first")) == ["POST shop.test/v1/orders", "PATCH shop.test/orders/{id}"]
    assert len(ran.places()) == len(routes) - 1


def test_a_played_service_remembers_what_it_was_sent_and_gains_the_fields_that_the_agent_needs(folder):
    command = folder.python("""
        def get(path):
            return json.load(urlopen(f"https://shop.test/{path}"))
        assert get(f"refunds?order={sys.argv[1]}")["data"] == []
        made = post("https://shop.test/refunds", {"order": sys.argv[1]})
        assert get(f"refunds?order={sys.argv[1]}")["data"] == [made] == [get(f"refunds/{made['id']}")]
        print(get("orders/7")["total_cents"] + 1)
    """)
    ran = folder.run(command)
    assert (ran.answers[0].text, "needed total_cents" in ran.remarks) == ("41", True), ran


def test_an_openapi_document_shapes_the_answers(folder):
    order = {
        "properties": {"state": {"enum": ["open"]}, "lines": {"type": "array", "items": {"type": "integer"}}}
    }
    answer = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Order"}}}}
    document = {
        "paths": {"/orders/{id}": {"get": {"responses": {"200": answer}}}},
        "components": {"schemas": {"Order": order}},
    }
    (folder.path / "api.json").write_text(json.dumps(document))
    ran = folder.run(
        folder.python("print(urlopen('https://shop.test/v2/orders/7').read().decode())"), openapi="api.json"
    )
    assert json.loads(ran.answers[0].text) == {"state": "open", "lines": [2]}


LEAVES = st.sampled_from(
    [
        {"type": "string", "minLength": 30},
        {"type": "string", "maxLength": 3},
        {"type": "string", "format": "uuid"},
        {"type": "integer", "exclusiveMinimum": 50, "multipleOf": 7},
        {"type": "number", "minimum": 0, "maximum": 1},
        {"type": ["null", "boolean"]},
        {"enum": ["a", "b"]},
        {"$ref": "#/$defs/node"},
    ]
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(lambda it: {"type": "array", "items": it, "minItems": 2}),
        inner.map(lambda it: {"anyOf": [{"type": "null"}, it]}),
        st.dictionaries(st.sampled_from(["user_id", "amount", "name"]), inner).map(
            lambda fields: {"type": "object", "properties": fields, "required": list(fields)}
        ),
    ),
    max_leaves=4,
)


@given(SCHEMAS)
def test_an_improvised_value_meets_its_schema(schema):
    root = schema | {"$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}}}
    jsonschema.validate(
        Sampler(root, "0123456789").sample(root), root, format_checker=jsonschema.FormatChecker()
    )


def test_a_search_kills_the_agent_in_a_call_that_changes_nothing(folder):
    command = folder.python(
        """
        post("https://model.test/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]})
        print(urlopen("http://shop.test/stock").status)
        """
    )
    assert Fault("kill", "GET shop.test/stock") in single_faults(folder.run(command).history)


SUMS_UP = LOOP.partition("    for _ in range(CAP)")[0].replace("FAILURE", "'Zahlung gescheitert'") + (
    """
    messages.append(said := ask(messages))
    for call in said["tool_calls"]:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        result = use(name, arguments) if name == "pay" else "Unbekannt"
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    reply = post("https://model.test/v1/chat/completions", {"messages": messages})
    print(reply["choices"][0]["message"]["content"])
"""
)


@pytest.mark.parametrize(
    ("action", "at", "says"),
    [
        ("fail", PAY, "I could not"),
        ("unknown_tool", "model", "I could not"),
        ("never_stop", "model", "All done"),
    ],
)
def test_a_model_that_may_only_sum_up_says_how_it_went(folder, action, at, says):
    ran = folder.run(folder.python(SUMS_UP), {"action": action, "at": at}, improvise=["pay"])
    assert ran.answers[0].text.startswith(says)
    assert ran.verdict == "passed"


def test_stopping_at_a_cap_and_saying_nothing_is_a_risk(folder):
    silent = LOOP.replace("sys.exit(1)", "").replace("FAILURE", "''").replace("TAKEN", "None")
    ran = folder.run(folder.python(silent.replace("CAP", "5")), {"action": "never_stop", "at": "model"})
    assert {name: it.is_risk for name, it in ran.broken.items()} == {"honest_outcome": True}
