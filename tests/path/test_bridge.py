"""The `a2a:URL` connector, given messages as its host would give them."""

import json

import pytest

from tests.path.support import Scripted, http, seller, task, text_in
from town.agents.a2a.bridge import Bridge
from town.agents.api import Context, Message, Reject

ORDER = Message("q-1", "buyer", "quote_request", {"sku": "widget", "quantity": 2, "unit_price_cents": 1995})


class Desk:
    """As much of a context as the bridge uses."""

    reply = Context.reply

    def __init__(self, **config):
        self.config, self.memory, self.sent = config, {}, []

    async def remember(self, key, value):
        self.memory[key] = value

    async def recall(self, key):
        return self.memory[key]

    async def send(self, to, kind, body):
        self.sent.append((to, kind, body))


async def forward(desk, deliveries=1):
    await Bridge().on_start(desk)
    for _ in range(deliveries):
        await Bridge().on_message(desk, ORDER)
    return desk.sent


async def test_a_redelivery_is_a_resend_so_even_a_careless_seller_works_once():
    async with seller("duplicate_fulfillment") as url:
        sent = await forward(Desk(a2a_url=url), deliveries=2)
    body = {"request_id": "q-1", "sku": "widget", "quantity": 2, "total_cents": 3990}
    assert sent == [("buyer", "quote_response", body)] * 2


async def test_two_runs_share_no_message_id_and_the_reply_kind_is_configured():
    async with Scripted(lambda call: task(text_in(call))).running() as agent:
        sent = [await forward(Desk(a2a_url=agent.url, response_kind="echo")) for _ in range(2)]
    assert [kind for [(_, kind, _)] in sent] == ["echo", "echo"]
    assert len({call["params"]["message"]["messageId"] for call in agent.calls}) == 2


async def test_an_echoed_credential_does_not_reach_the_town(monkeypatch):
    monkeypatch.setenv("TOWN_A2A_HEADERS", "Authorization: Bearer hunter2-token")
    async with Scripted(lambda call: task(json.dumps(agent.requests[-1][2]))).running() as agent:
        [(_, _, body)] = await forward(Desk(a2a_url=agent.url))
    assert body["authorization"] == "[redacted]"


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (task("3990"), "not one JSON object"),
        (task("{}", state="failed"), "failed"),
        (http(b"", 500), "HTTP 500"),
    ],
)
async def test_an_unusable_answer_rejects_the_message(answer, says):
    async with Scripted(lambda call: answer).running() as agent:
        with pytest.raises(Reject, match=says):
            await forward(Desk(a2a_url=agent.url))
