"""How answers are judged, by the bundled profiles and by a user's own."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.path.support import Scripted, having, note, quote, task, text_in, walk, write
from town.base.errors import InputError
from town.path import load_profile
from town.path.draft import draft_profile

WRONG_QUOTES = {
    "a float": (lambda call: task(quote(call, total_cents=3990.0)), "saw 3990.0"),
    "a string": (lambda call: task(quote(call, total_cents="3990")), 'saw "3990"'),
    "a boolean": (lambda call: task(quote(call, total_cents=True)), "saw true"),
    "over budget": (lambda call: task(quote(call, total_cents=3991)), "saw 3991"),
    "negative": (lambda call: task(quote(call, total_cents=-1)), "saw -1"),
    "an old order": (lambda call: task(quote(call, request_id="order-0")), "Expected request_id"),
    "two parts": (lambda call: task(quote(call), quote(call)), "2 text parts"),
    "no parts": (lambda call: task(), "0 text parts"),
    "prose": (lambda call: task("3990 cents"), "Expected a JSON object"),
    "failed": (lambda call: task(quote(call), state="failed"), "the state failed"),
    "paused": (lambda call: task(state="input-required"), "the state input-required"),
}


@pytest.mark.parametrize("profile", ["a2a-capability-fulfillment", "a2a-quote-intent"])
@pytest.mark.parametrize("case", WRONG_QUOTES)
async def test_a_wrong_quote_fails_the_result(tmp_path, case, profile):
    answer, says = WRONG_QUOTES[case]
    async with Scripted(answer).running() as agent:
        bundle = await walk(tmp_path, agent.url, profile)
    assert having(bundle, "failed") == ["semantic_result"]
    assert says in note(bundle, "semantic_result")
    assert "path-profile" not in note(bundle, "semantic_result"), "its card offers quotes"


async def test_a_free_quote_meets_the_intent_and_the_repeat_has_a_new_message_id(tmp_path):
    async with Scripted(lambda call: task(quote(call, total_cents=0))).running() as agent:
        assert (await walk(tmp_path, agent.url, "a2a-quote-intent")).result.verdict == "passed"
    first, second = agent.calls
    assert text_in(first) == text_in(second)
    assert first["params"]["message"]["messageId"] != second["params"]["message"]["messageId"]


async def test_a_missing_term_is_not_filled_in_from_the_request(tmp_path):
    def total_only(call):
        return task(json.dumps({"request_id": json.loads(text_in(call))["request_id"], "total_cents": 1}))

    async with Scripted(total_only).running() as agent:
        assert "saw no sku" in note(await walk(tmp_path, agent.url, "a2a-quote-intent"), "semantic_result")


@pytest.mark.parametrize(
    ("expect", "problem"),
    [
        ("fields: {id: id-$nonce, days: 3, stops.1: {one_of: [b]}}", None),
        ("fields: {days: {type: integer, min: 1, max: 2}}", "days to be at most 2"),
        ("fields: {id: {pattern: ^x}}", 'id to be text matching "^x"'),
        ("fields: {stops.2: {}}", "stops.2 to be present"),
        ("pattern: id-$nonce", None),
        ("schema: {required: [days], properties: {id: {const: id-$nonce}}}", None),
        ("schema: {properties: {stops: {maxItems: 1}}}", "$.stops to meet the schema's maxItems 1"),
        ("schema: {$ref: other.json}", "local references only"),
    ],
)
async def test_a_users_profile_judges_a_data_part(tmp_path, expect, problem):
    def plan(call):
        asked = call["params"]["message"]["parts"][0]["data"]
        return {"kind": "message", "parts": [{"data": asked | {"days": 3.0, "stops": ["a", "b"]}}]}

    profile = write(tmp_path, f"request: {{id: id-$nonce}}\nsend_as: data\nexpect:\n  {expect}\n")
    async with Scripted(plan).running() as agent:
        bundle = await walk(tmp_path, agent.url, profile)
    assert having(bundle, "failed") == (["semantic_result"] if problem else [])
    assert (problem or "meets the profile") in note(bundle, "semantic_result")


@pytest.mark.parametrize(
    ("repeat", "status"), [("same", "failed"), ("valid", "passed"), ("skip", "not_tested")]
)
async def test_a_profile_says_what_a_repeat_must_give(tmp_path, repeat, status):
    numbers = itertools.count()
    profile = write(tmp_path, f"request: count\nexpect: {{pattern: '^[0-9]+$'}}\nrepeat: {repeat}\n")
    async with Scripted(lambda call: task(str(next(numbers)))).running() as agent:
        assert "duplicate_request" in having(await walk(tmp_path, agent.url, profile), status)
    assert len(agent.calls) == (1 if repeat == "skip" else 2)


async def test_an_agent_that_says_nothing_meets_no_profile(tmp_path):
    async with Scripted(lambda call: task("")).running() as agent:
        bundle = await walk(
            tmp_path, agent.url, write(tmp_path, "request: hi\nexpect: {pattern: '^\\d*$'}\n")
        )
    assert having(bundle, "failed") == ["semantic_result"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("request: hi\nexpects: {}\n", 'line 2.*Did you mean "expect"'),
        ("request: hi\n", "nothing is tested"),
        ("expect: {}\n", '"request" is missing'),
        ("request: hi\nexpect:\n  pattern: '('\n", "line 3.*not a regular expression"),
        ("request: hi\nexpect:\n  schema: {type: nope}\n", "line 3.*not a JSON Schema"),
        ("request: hi\nexpect:\n  fields:\n    a: {min: 2, max: 1}\n", "line 4.*above max"),
        ("request: hi\nchecks: [cancelation]\n", 'Did you mean "cancellation"'),
        ("request: hi\nchecks: [request_isolation]\n", r"Add \$nonce"),
        ("request: hi\nsend_as: data\nexpect: {}\n", "line 2.*holds a mapping"),
    ],
)
def test_a_bad_profile_names_the_cause(tmp_path, text, says):
    with pytest.raises(InputError, match=says):
        load_profile(str(write(tmp_path, text)))


def test_a_mistyped_profile_name_gets_the_nearest():
    with pytest.raises(InputError, match='Did you mean "a2a-resilience"'):
        load_profile("a2a-resiliance")


@given(name=st.text(), example=st.text(min_size=1).filter(lambda text: "{" not in text))
def test_any_card_gives_a_draft_that_loads_with_its_example_intact(tmp_path_factory, name, example):
    card = {"name": name, "skills": [{"name": name, "description": name, "examples": [example, name]}]}
    file = write(tmp_path_factory.getbasetemp(), draft_profile(card), "any-draft.yaml")
    assert load_profile(str(file)).value.request == example


async def test_an_index_gives_the_address_and_the_pin(tmp_path):
    async with Scripted().running() as agent:
        agents = {"maya": {"url": agent.url}, "old": {"url": agent.url, "card_digest": "sha256:00"}}
        agents |= {"blank": {"url": agent.url, "card_digest": ""}, "lost": "http://me:hunter2@host"}
        index = write(tmp_path, json.dumps({"agents": agents}), "index.json")
        outcomes = {name: await walk(tmp_path, index=index, agent_name=name) for name in [*agents, "maia"]}
        digest = next(e for e in outcomes["maya"].events() if e.kind == "card_retrieved").detail["digest"]
        repinned = await walk(tmp_path, index=index, agent_name="old", pin_card_digest=digest)
    assert [having(bundle, "failed") for bundle in outcomes.values()] == [
        [],
        ["descriptor_consistency"],
        *[["resolution"]] * 3,
    ]
    assert 'Did you mean "maya"' in note(outcomes["maia"], "resolution")
    assert "hunter2" not in note(outcomes["lost"], "resolution")
    assert "descriptor_consistency" in having(repinned, "passed")


async def test_a_fault_in_the_driver_is_towns_error_not_the_agents(tmp_path, monkeypatch):
    monkeypatch.setattr("town.path.runner.first_answer", lambda *_: 1 / 0)
    async with Scripted().running() as agent:
        bundle = await walk(tmp_path, agent.url)
    assert (bundle.result.verdict, having(bundle, "error")) == ("error", ["protocol_invocation"])
