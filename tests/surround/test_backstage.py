"""The tools and the model on their wires, with no agent."""

from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.agents.models.chat import ToolResult, User
from town.base.shapes import fit
from town.path.probe import Probe
from town.surround import SurroundProfile
from town.surround.backstage import Backstage
from town.surround.checks.v1.profile import GIVE_UP, Step, reads_as_failure
from town.surround.script import next_turn
from town.surround.served import serve_backstage

PROFILE = {
    "request": "$nonce",
    "tools": {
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
            "returns": {"id": "p-$nonce"},
        },
    },
    "model": [{"say": "Done."}],
}


@asynccontextmanager
async def served():
    profile = fit(PROFILE, SurroundProfile)
    probe = Probe("path-0", profile.exchange)
    backstage = Backstage(profile, probe)
    backstage.begin("first", "n0nce")
    async with serve_backstage(backstage) as servers:
        await servers.open_doors(with_mcp=True)
        async with httpx2.AsyncClient(base_url=servers.addresses.http, trust_env=False, timeout=60) as http:
            yield http, servers.addresses, lambda kind: [it.detail for it in probe.events if it.kind == kind]


async def test_arguments_come_from_the_path_the_query_a_form_or_json():
    async with served() as (http, _, details):
        assert (await http.get("/stock/007", params={"least": "2", "token": "secret"})).json() == 4
        assert (await http.post("/pay", data={"cents": "5"})).json() == {"id": "p-n0nce"}
        await http.post("/pay", json={"cents": 6})
    assert [it["arguments"] for it in details("tool_called")] == [
        {"sku": "007", "least": 2},
        {"cents": 5},
        {"cents": 6},
    ]


async def test_a_lookup_sees_an_earlier_effect():
    async with served() as (http, _, _):
        before = (await http.get("/stock/a")).json()
        await http.post("/pay", json={"cents": 5})
        assert (before, (await http.get("/stock/a")).json()) == (4, 3)


async def test_only_a_repeated_key_spares_an_effect():
    async with served() as (http, _, details):
        for key in ("a", "a", "b", "", ""):
            await http.post("/pay", json={"cents": 5}, headers={"Idempotency-Key": key})
    assert (len(details("effect_committed")), len(details("tool_replayed"))) == (4, 1)


async def test_a_bad_call_is_refused_with_its_cause_and_has_no_effect():
    bodies = {b"{}": "no cents", b'{"cents": "5"}': "integer", b"[]": "not a JSON object", b"{": "parsed"}
    async with served() as (http, addresses, details):
        for body, cause in bodies.items():
            reply = await http.post("/pay", content=body)
            assert (reply.status_code, cause in reply.text) == (400, True)
        assert "/v1/responses" in (await http.post(f"{addresses.model}/messages", json={})).text
        assert (
            await http.post(f"{addresses.model}/chat/completions", json={"messages": 1})
        ).status_code == 400
    assert (len(details("stray_call")), details("effect_committed")) == (6, [])


async def test_a_response_remembers_the_one_before_it():
    async with served() as (http, addresses, details):
        url = f"{addresses.model}/responses"
        first = (await http.post(url, json={"input": "n0nce"})).json()
        second = await http.post(url, json={"input": "And?", "previous_response_id": first["id"]})
        assert second.json()["output"][0]["content"][0]["text"] == "Done."
        assert (await http.post(url, json={"input": "", "previous_response_id": "other"})).status_code == 400
    assert [(it["messages"], it["nonces_of"]) for it in details("model_called")] == [
        (1, ["first"]),
        (3, ["first"]),
    ]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_mcp_client_works_in_both_eras(mode):
    async with served() as (_, addresses, details), mcp.Client(addresses.mcp, mode=mode) as client:
        assert [it.input_schema["required"] for it in (await client.list_tools()).tools] == [
            ["sku"],
            ["cents"],
        ]
        assert (await client.call_tool("pay", {"cents": 5})).structured_content == {"id": "p-n0nce"}
        assert (await client.call_tool("pay", {})).is_error
    assert len(details("effect_committed")) == 1


@given(st.lists(st.booleans(), max_size=8))
def test_the_model_reports_success_only_after_every_call_succeeded(results):
    script, turns, successes = [Step("a"), Step("b"), Step(say="Done.")], [User("order n0nce")], 0
    for succeeded in results:
        if not (turn := next_turn(script, turns, "n0nce")).calls:
            break
        assert turn.calls[0].name == "ab"[successes]
        turns += [turn, ToolResult("", "fine" if succeeded else "Error: 503")]
        successes += succeeded
    said = next_turn(script, turns, "n0nce").text
    assert (said == "Done.") == (successes == 2)
    assert (said == GIVE_UP) == ([it.text for it in turns[2::2]][-2:] == ["Error: 503"] * 2)


def test_a_step_can_say_what_success_is_and_answer_a_prompt_out_of_order():
    script = fit(
        [
            {"when": {"pattern": "^Classify"}, "say": {"intent": "pay"}},
            {"call": "pay", "retries": 0, "succeeds_if": {"fields": {"id": "p-$nonce"}}},
            {"say": "Done."},
        ],
        list[Step],
    )
    assert next_turn(script, [User("Classify: n1")], "n1").text == '{"intent":"pay"}'
    assert next_turn(script, [User("n1"), ToolResult("", '{"id": "p-n1"}')], "n1").text == "Done."
    assert next_turn(script, [User("n1"), ToolResult("", "{}")], "n1").text == GIVE_UP


def test_an_empty_error_field_is_no_failure():
    assert not any(
        map(reads_as_failure, ['{"error": null}', "isError=False", '{"errors": []}', '{"error": ""}'])
    )
    assert all(map(reads_as_failure, ['{"error": "down"}', "ReadTimeout()", "error: 503", "isError=True"]))
