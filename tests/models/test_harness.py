import json

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from actors import open_background
from protocol.operations import Nothing, runs
from tests.models.provider import completion, failure, model_answering
from tests.models.runs import open_run
from town.agents.llm import tools
from town.agents.llm.conversation import Conversation
from town.agents.llm.harness import Briefing, play
from town.agents.llm.mock import mock_participant
from town.agents.models import Assistant, MockModel, ToolCall, ToolResult, User
from town.base.errors import CheckFailed

MOCK = MockModel(mock_participant)


async def seat(run, name, model=MOCK, *faults):
    async with run.connect(name) as client:
        await play(client, run.tickets[name], model, Briefing("The instructions.", faults), print)


async def until(find):
    while not (found := await find()):
        await trio.sleep(0.01)
    return found


async def trade(run, *faults, seller_acks=1):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(seat, run, "seller", MOCK, *faults)
        await seat(run, "buyer", MOCK, *faults)
        while len(await run.notes("seller")) < seller_acks:
            await trio.sleep(0.01)
        await run.admin.call(runs.FINISH, Nothing())
    return await run.notes("buyer"), await run.notes("seller")


def calling(*moves):
    """A provider's script: one tool call an answer."""
    return [completion(None, [(name, arguments)]) for name, arguments in moves]


def results_shown(provider):
    return [
        json.loads(m["content"]) for m in provider.requests[-1]["json"]["messages"] if m["role"] == "tool"
    ]


async def test_the_mock_completes_a_quote(tmp_path):
    async with open_run(tmp_path) as run:
        [bought], [sold] = await trade(run)
        assert await run.events("replay_returned") == []
    assert (bought["correct"], bought["total_cents"], sold["applied"]) == (True, 3990, True)
    assert (sold["context_truncations"], sold["tool_errors"], sold["model"]) == (0, 0, "mock:v1")


async def test_after_a_truncation_both_sides_resend_the_same_message(tmp_path):
    async with open_run(tmp_path) as run:
        [bought], [sold] = await trade(run, "context_truncation")
        assert sorted(event.subject for event in await run.events("replay_returned")) == ["q-1", "r-1"]
    assert (bought["correct"], bought["context_truncations"], sold["context_truncations"]) == (True, 1, 1)


async def test_a_claim_whose_result_was_lost_is_settled_under_its_first_lease(tmp_path):
    async with open_run(tmp_path) as run:
        [bought], [sold] = await trade(run, "tool_error")
        assert [event.detail["attempt"] for event in await run.events("message_claimed")] == [1, 1]
    assert (bought["correct"], bought["tool_errors"], sold["tool_errors"]) == (True, 1, 1)


async def test_the_journal_tells_the_model_of_a_repeat(tmp_path):
    async with open_run(tmp_path, fault="duplicate_delivery") as run:
        _, sold = await trade(run, seller_acks=2)
    assert [(note.get("applied"), note.get("duplicate")) for note in sold] == [(True, None), (None, True)]


async def test_a_wrong_total_is_noted(tmp_path):
    task = {"sku": "widget", "quantity": 2, "unit_price_cents": 1995, "expected_total_cents": 1}
    async with open_run(tmp_path, task=task) as run:
        [bought], _ = await trade(run)
    assert bought["correct"] is False


async def test_a_model_hears_of_its_mistakes_and_cannot_forge_the_harness_counts(tmp_path):
    script = calling(
        ("claim", "{}"),
        ("send_message", '{"to": '),
        ("send_message", {"message_id": "r-1", "to": "byer", "kind": "k", "body": {}}),
        ("ack_message", {"status": "processed"}),
        ("claim_message", ""),
        ("ack_message", {"status": "procesed"}),
        ("finish", {}),
        ("ack_message", {"status": "processed", "note": {"tool_errors": 9}}),
        ("finish", {}),
    )
    async with open_run(tmp_path) as run, model_answering(*script) as (model, provider):
        await run.send_request()
        await seat(run, "seller", model)
        [note], [claimed] = await run.notes("seller"), await run.events("message_claimed")
    assert [result.get("error") for result in results_shown(provider)] == [
        *("unknown_tool", "invalid_request", "unknown_recipient", "no_claim"),
        *(None, "invalid_request", "work_waiting", None),
    ]
    assert (note["tool_errors"], note["llm_calls"], note["input_tokens"]) == (0, 8, 88)
    sent = json.dumps(provider.requests)
    assert "The instructions." in sent
    assert run.tickets["seller"].token not in sent
    assert claimed.detail["fence"] not in sent


async def test_the_lease_is_renewed_while_the_model_thinks(tmp_path, mock_clock):
    class Slow(MockModel):
        async def complete(self, chat, meter, *, timeout_s):
            while len(chat.turns) == 3 and not await run.events("lease_renewed"):
                mock_clock.jump(0.5)
            return await super().complete(chat, meter, timeout_s=timeout_s)

    mock_clock.rate = 1
    async with open_run(tmp_path, lease_seconds=15) as run, open_background() as nursery:
        await run.send_request()
        nursery.start_soon(seat, run, "seller", Slow(mock_participant))
        [note] = await until(lambda: run.notes("seller"))
    assert note["applied"]


@pytest.mark.parametrize(
    ("answer", "calls", "told"),
    [
        (completion("I would be glad to help!"), 3, "called no tool"),
        (completion("", finish="length"), 3, "ran out of tokens: it spent 25,600"),
        (*calling(("find_peers", {"capability": "x"})), 20, "settled no message in 20 calls"),
        (*calling(("claim_message", {})), 20, "settled no message in 20 calls"),
        (failure(404, "model not found"), 1, "HTTP 404.* It said: model not found"),
    ],
)
async def test_a_model_that_gets_nowhere_is_stopped(tmp_path, monkeypatch, answer, calls, told):
    monkeypatch.setattr(tools, "_FIRST_WAIT_S", 0)
    async with open_run(tmp_path) as run, model_answering(answer) as (model, provider):
        with pytest.raises(CheckFailed, match=told):
            await seat(run, "buyer", model)
    assert len(provider.requests) == calls


def test_truncation_drops_signed_reasoning_which_takes_none_of_the_budget():
    calls, conversation = [ToolCall("c", "tool", {}, {"signature": "s" * 5000})], Conversation(User(""), 1000)
    thinking = Assistant(calls=calls, verbatim=[{"signature": "s" * 5000}])
    for _ in range(2):
        conversation.add([thinking, ToolResult("c", "x" * 300)])
    assert (conversation.turns[1::2], conversation.truncations) == ([thinking] * 2, 0)
    conversation.add([thinking, ToolResult("c", "x" * 300)])
    assert (conversation.turns[1::2], conversation.truncations) == ([Assistant(calls=calls)] * 2, 1)


@given(st.lists(st.lists(st.integers(0, 300), min_size=1, max_size=3)), st.integers(0, 1500))
def test_truncation_keeps_the_opening_the_newest_exchange_and_every_result_with_its_call(sizes, budget):
    conversation, whole = Conversation(User("opening"), budget), []
    for number, lengths in enumerate(sizes):
        results = [ToolResult(f"{number}.{index}", "x" * length) for index, length in enumerate(lengths)]
        exchange = [Assistant(calls=[ToolCall(result.call_id, "tool", {}) for result in results]), *results]
        conversation.add(exchange)
        whole += exchange
        opening, *kept = conversation.turns
        assert (opening, kept[-len(exchange) :], kept) == (User("opening"), exchange, whole[-len(kept) :])
        assert isinstance(kept[0], Assistant)
        assert (conversation.truncations > 0) == (kept != whole)
        assert kept == exchange or sum(len(turn.text) for turn in kept) <= budget
