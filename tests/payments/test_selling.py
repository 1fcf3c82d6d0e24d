"""The paid route against a facilitator that says what each test needs, with no chain."""

import base64
import http.client
import json
import logging
import select
import time
from contextlib import closing
from unittest.mock import ANY

import jsonschema
import pytest
import trio

from protocol.refusals import Refused
from tests.payments.rig import (
    HASH,
    PATH,
    PAY_TO,
    SECRET,
    SUM,
    Stall,
    agreeable,
    buy,
    buy_until_known,
    decoded,
    encoded,
    error_of,
    lose_request,
    open_front,
    open_shop,
    receipt_of,
    saying,
    unsigned,
)
from tests.tasks.nodes import LOAD, Fetcher, gather, open_node, until, web
from town.coordinator.payments import calls, facts, machine
from town.service.payments import settlement

PAYER = "0x" + "Ab" * 20
SPENT = {"isValid": False, "invalidReason": "invalid_exact_evm_nonce_already_used"}
GET = {"fn_name": "get", "source": LOAD, "args": ["abc"], "timeout_s": 60}


def failed(reason, transaction=""):
    return {"success": False, "errorReason": reason, "transaction": transaction}


@pytest.fixture
def front(monkeypatch):
    monkeypatch.setattr(settlement, "PAUSES_S", (0, 0))
    monkeypatch.setattr(facts, "REST_S", 0.05)
    with open_front(agreeable) as front:
        yield front


async def test_the_route_is_absent_until_there_is_a_wallet():
    async with open_node(runs_tasks=False) as node, web(url := await node.listen()) as client:
        assert (await buy(url, unsigned(PAYER))).status_code == 404
        assert PATH not in (await client.get("/openapi.json")).text + (await client.get("/docs")).text


async def test_the_openapi_document_describes_what_the_route_answers(front):
    async with open_shop(front) as shop, web(shop.url) as client:
        document, page = (await client.get("/openapi.json")).json(), (await client.get("/docs")).text
        answers = [await buy(shop.url, payment) for payment in (unsigned(PAYER), None, "broken")]
    route = document["paths"][PATH]["post"]
    assert (route["security"], route["parameters"][0]["name"]) == ([], "PAYMENT-SIGNATURE")
    assert [it.status_code for it in answers] == [200, 402, 400]
    for answer in answers:
        described = route["responses"][str(answer.status_code)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json(), schema | {"components": document["components"]})
        assert {*described.get("headers", ())} == {it.upper() for it in answer.headers if "payment" in it}
    assert "headers" not in document["paths"]["/v1/tasks/run"]["post"]["responses"]["200"]
    assert f'data-path="{PATH}"' in page
    assert 'name="PAYMENT-SIGNATURE"' not in page


async def test_an_unpaid_call_is_told_the_terms_and_nobody_is_called(front):
    async with open_shop(front, "0.25", public_url="https://town.example/") as shop:
        answer = await buy(shop.url, task=None)
    demand = decoded(answer.headers["Payment-Required"])
    assert (answer.status_code, demand["x402Version"]) == (402, 2)
    assert demand["resource"]["url"] == f"https://town.example{PATH}"
    assert demand["accepts"] == [
        {
            "scheme": "exact",
            "network": "eip155:84532",
            "asset": "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
            "amount": "250000",
            "payTo": PAY_TO,
            "maxTimeoutSeconds": 300,
            "extra": {"name": "USDC", "version": "2", "retrySecret": ANY},
        }
    ]
    assert answer.json()["accepts"] == demand["accepts"]
    assert "$0.25 in USDC on Base Sepolia" in answer.json()["detail"]["reason"]
    assert not front.calls


async def test_a_client_whose_body_comes_after_the_demand_can_go_on_to_pay(front):
    def ask_and_pay(address):
        body = json.dumps(SUM).encode()
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("POST", PATH, headers={"Content-Length": str(len(body))})
            select.select([connection.sock], [], [], 60)
            connection.send(body)
            (demand := connection.getresponse()).read()
            connection.request("POST", PATH, body, {"Payment-Signature": encoded(unsigned(PAYER))})
            return demand.status, connection.getresponse().status

    async with open_shop(front) as shop:
        assert await trio.to_thread.run_sync(ask_and_pay, shop.url.removeprefix("http://")) == (402, 200)


async def test_bad_input_is_refused_before_the_facilitator_hears_of_it(front):
    good = unsigned(PAYER)
    malformed = [
        "not base64!",
        "A" * 12_004,
        base64.b64encode(b"\xff\xfe").decode(),
        base64.b64encode(b'{"a":' + b"[" * 8000).decode(),
        encoded([]),
        encoded(good)[:-8],
        good | {"x402Version": 1},
        good | {"accepted": good["accepted"] | {"extra": {"retrySecret": ""}}},
        good | {"payload": {"signature": "0x5e5e", "permit2Authorization": {}}},
        good | {"payload": good["payload"] | {"signature": "5e5e5e"}},
        unsigned(PAYER + "\n"),
        unsigned("0x1234"),
        *(unsigned(PAYER, value=value) for value in (10000, "-1", "1e4", "9" * 5000, "\u0661")),
        unsigned(PAYER, nonce="0x01"),
    ]
    unfit = {
        "unsupported_scheme": good | {"accepted": good["accepted"] | {"scheme": "upto"}},
        "invalid_network": good | {"accepted": good["accepted"] | {"network": "eip155:1"}},
        "requirements": good | {"accepted": good["accepted"] | {"asset": PAY_TO}},
        "recipient_mismatch": unsigned(PAYER, to=PAYER),
        "value_mismatch": unsigned(PAYER, value="9999"),
        "valid_before": unsigned(PAYER, validBefore=str(int(time.time()) + 30)),
    }
    async with open_shop(front) as shop, web(shop.url) as client:
        for payment in malformed:
            answer = await buy(shop.url, payment)
            assert (answer.status_code, error_of(answer)) == (400, "bad_payment"), payment
            assert "5e5e" not in answer.text
        for reason, payment in unfit.items():
            answer = await buy(shop.url, payment)
            assert answer.status_code == 402
            assert decoded(answer.headers["Payment-Required"])["error"].endswith(reason)
        old = await client.post(PATH, json=SUM, headers={"X-Payment": encoded(good)})
        assert (old.status_code, "version 1" in old.text) == (400, True)
        assert (await buy(shop.url, good, {"args": []})).status_code == 422
        assert (await buy(shop.url, good, SUM | {"source": "#" * (1 << 20)})).status_code == 413
        assert (front.calls, shop.runs) == ({}, [])
        assert not [scope for scope in await shop.services.scopes.store.heads() if "payer" in scope]
        assert (await buy(shop.url, good)).status_code == 200
        assert [scope for scope in await shop.services.scopes.store.heads() if "payer" in scope]


async def test_the_facilitator_sees_only_our_terms_and_nothing_keeps_the_signature(front, town_home, caplog):
    payment = unsigned(PAYER)
    payment["accepted"] |= {"amount": "1", "payTo": PAYER}
    payment["payload"]["permit2Authorization"] = {"from": PAY_TO}
    with caplog.at_level(logging.INFO):
        async with open_shop(front) as shop:
            assert (await buy(shop.url, payment)).status_code == 200
    for body in front.bodies:
        assert body["paymentPayload"]["accepted"] == body["paymentRequirements"]
        assert (body["paymentRequirements"]["amount"], body["paymentRequirements"]["payTo"]) == (
            "10000",
            PAY_TO,
        )
        assert body["paymentPayload"]["payload"].keys() == {"signature", "authorization"}
    kept = repr([vars(it) for it in caplog.records]).encode()
    assert HASH.encode() in kept
    kept += b"".join(path.read_bytes() for path in town_home.glob("town.db*"))
    assert b"5e5e5e5e" not in kept
    assert SECRET.encode() not in kept + repr(front.bodies).encode()


async def test_a_payment_is_bound_to_its_task_however_either_is_spelled(front):
    payment = unsigned(PAYER, nonce="0x" + "cd" * 32)
    respelled = unsigned(PAYER.lower(), nonce="0x" + "CD" * 32, validBefore="")
    respelled["payload"]["authorization"]["validBefore"] = payment["payload"]["authorization"]["validBefore"]
    forged = payment | {"payload": payment["payload"] | {"signature": "0x00"}}
    async with open_shop(front) as shop:
        first = await buy(shop.url, payment)
    async with open_shop(front, "0.50") as dearer:
        again = await buy(dearer.url, respelled, dict(reversed(SUM.items())))
        assert (again.json(), receipt_of(again)) == (first.json(), receipt_of(first))
        for other in (await buy(dearer.url, payment, SUM | {"args": [1, 1]}), await buy(dearer.url, forged)):
            assert (other.status_code, error_of(other)) == (409, "payment_reused")
    assert (dearer.runs, front.calls.total()) == ([], 2)


async def test_each_wallet_has_agents_of_its_own(front):
    teach, recall = {"fn_name": "answer", "kind": "constant"}, {"fn_name": "answer"}
    async with open_shop(front) as shop:
        assert (await buy(shop.url, unsigned(PAYER), teach)).json()["llm_calls"] == 1
        assert (await buy(shop.url, unsigned(PAYER.lower()), recall)).json()["llm_calls"] == 0
        assert error_of(await buy(shop.url, unsigned(PAY_TO), recall)) == "task_failed"


async def test_a_failed_task_runs_once_and_a_postponed_one_keeps_its_payment(front):
    broken, postponed = unsigned(PAYER), unsigned(PAYER)
    async with open_shop(front) as shop:
        answers = await gather(buy(shop.url, broken, SUM | {"args": [1, "a"]}) for _ in range(4))
        assert ({(it.status_code, it.text) for it in answers}, len(shop.runs)) == (
            {(422, answers[0].text)},
            1,
        )
        shop.services.inspector.traffic.draining = True
        assert error_of(await buy(shop.url, postponed)) == "unavailable"
        assert front.calls["settle", PAYER] == 0
        shop.services.inspector.traffic.draining = False
        assert (await buy(shop.url, postponed)).json()["value"] == 5


async def test_a_facilitator_that_cannot_verify_brings_no_demand_and_no_run(front):
    faults = [None, (500, SPENT), (302, {}), (400, "secret"), {"isValid": "yes"}, {"isValid": False}]
    front.plans["verify", PAYER] = [*map(saying, faults), saying((400, SPENT))]
    async with open_shop(front) as shop:
        for _ in faults:
            answer = await buy(shop.url, unsigned(PAYER))
            assert (answer.status_code, error_of(answer)) == (502, "facilitator_failed")
            assert "secret" not in answer.text
        assert (await buy(shop.url, unsigned(PAYER))).status_code == 402
    assert shop.runs == []


async def test_a_copy_that_is_verified_after_its_twin_settled_gets_the_result(front):
    payment, slow = unsigned(PAYER), Stall(then=saying(SPENT))
    front.plans["verify", PAYER] = [slow]

    async def overtake():
        await until(slow.reached.is_set)
        try:
            return await buy(shop.url, payment)
        finally:
            slow.go.set()

    async with open_shop(front) as shop:
        answers = await gather([buy(shop.url, payment), overtake()])
    assert [it.status_code for it in answers] == [200, 200]


async def test_an_unknown_settlement_is_never_answered_with_a_demand(front):
    unclear = [
        None,
        (500, failed("invalid_payload")),
        {"success": "maybe"},
        failed("settlement_pending", HASH),
        failed("transaction_failed"),
        failed("invalid_exact_evm_transaction_failed"),
        failed("unexpected_settle_error"),
    ]

    async def suffer(number, fault):
        payment = unsigned(payer := f"0x{number:040}")
        # Refusals that would be final, had the first try not been unclear.
        broke = {"isValid": False, "invalidReason": "insufficient_funds"}
        front.plans["settle", payer] = [saying(fault), saying(failed("insufficient_funds"))]
        front.plans["verify", payer] = [*[lambda real: real()] * 2, *map(saying, [broke, None, SPENT])]
        answer = await buy(shop.url, payment)
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2"), fault
        assert "Payment-Required" not in answer.headers
        assert "value" not in answer.json()
        answer = await buy_until_known(shop.url, payment)
        assert (answer.json()["value"], receipt_of(answer)["success"]) == (5, True)
        assert front.calls["settle", payer] == 2
        return receipt_of(answer)["transaction"]

    async with open_shop(front) as shop:
        transactions = await gather(suffer(*case) for case in enumerate(unclear))
    assert (transactions, len(shop.runs)) == (["", "", "", HASH, "", "", ""], len(unclear))


async def test_a_settlement_that_can_no_longer_be_known_gives_the_result_and_says_so(front, monkeypatch):
    payment = unsigned(PAYER)
    front.plans["settle", PAYER] = [lose_request] * 99
    async with open_shop(front) as shop:
        assert error_of(await buy(shop.url, payment)) == "settlement_pending"
        monkeypatch.setattr(shop.services.scopes.store, "now", lambda: time.time() + 30 * 86400)
        answer = await buy(shop.url, payment)
    receipt = receipt_of(answer)
    assert (answer.json()["value"], receipt["success"], receipt["errorReason"]) == (
        5,
        False,
        "settlement_unconfirmed",
    )


@pytest.mark.parametrize("write", [calls.KEEP_RESULT, calls.END], ids=lambda it: it.name)
async def test_a_store_that_fails_around_the_settlement_costs_one_charge(front, monkeypatch, write):
    async def fail_once(machine_type, name, operation, *rest):
        if operation is write and not failures:
            failures.append(operation)
            raise Refused("unavailable")
        return await call(machine_type, name, operation, *rest)

    payment, failures = unsigned(PAYER), []
    async with open_shop(front) as shop:
        scopes = shop.services.scopes
        call, scopes.call = scopes.call, fail_once
        first = await buy(shop.url, payment)
        assert (first.status_code, front.calls["settle", PAYER]) == (
            (200, 1) if write is calls.END else (503, 0)
        )
        front.plans["verify", PAYER] = [saying(SPENT)] if write is calls.END else []
        monkeypatch.setattr(scopes.store, "now", lambda: time.time() + calls.LEASE_S)
        assert (await buy(shop.url, payment)).json()["value"] == 5
    assert front.calls["settle", PAYER] == 1


async def test_a_buyer_who_hangs_up_is_charged_once_and_can_collect(front):
    payment, fetch = unsigned(PAYER), Fetcher()
    fetch.gate = trio.Event()
    async with open_shop(front, fetch=fetch) as shop:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(buy, shop.url, payment, GET)
            await until(lambda: fetch.calls)
            nursery.cancel_scope.cancel()
        await buy(shop.url)
        fetch.gate.set()
        assert (await buy(shop.url, payment, GET)).json()["value"] == 3
    assert (len(shop.runs), front.calls["settle", PAYER]) == (1, 1)


async def test_a_wallet_can_start_only_so_many_tasks_on_one_balance(front, monkeypatch):
    monkeypatch.setattr(machine, "SERVED_AT_ONCE_MAX", 1)
    second, fetch = unsigned(PAYER), Fetcher()
    fetch.gate = trio.Event()
    async with open_shop(front, fetch=fetch) as shop:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(buy, shop.url, unsigned(PAYER), GET)
            await until(lambda: fetch.calls)
            refused, other = await buy(shop.url, second), await buy(shop.url, unsigned(PAY_TO))
            fetch.gate.set()
        assert (refused.status_code, other.status_code) == (429, 200)
        assert (await buy(shop.url, second)).status_code == 200
