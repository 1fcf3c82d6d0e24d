import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import jsonschema
import msgspec
import pytest

from protocol.grants import PinnedIdentity, issue_grant
from protocol.signing import Signer
from protocol.transcripts.document import Transcript
from protocol.transcripts.facts import Fact
from tests.daemon.rig import ADMIN, PROFILE, Run, ack_of, order, request
from tests.support import wait_for


def test_join_describes_the_run_and_gives_the_same_session_again(run):
    proof = {"name": "seller", "token": run.tokens["seller"], "ignored": 1}
    status, joined = run.request("POST", "/join", proof)
    assert status == 200
    assert re.fullmatch("ses-[0-9a-f]{32}", joined["session"])
    assert joined["participant_id"] == "seller"
    described = {"task": PROFILE["task"], "roles": PROFILE["roles"], "lease_seconds": 600.0}
    assert joined["run"] == {"run_id": run.run_id, **described}
    assert run.request("POST", "/join", proof)[1] == joined


def test_participants_are_a_bare_sorted_array_that_includes_the_absent(run):
    assert run.join("seller").request("GET", "/participants") == (
        200,
        [
            {"name": "buyer", "role": "buyer", "capabilities": []},
            {"name": "seller", "role": "seller", "capabilities": ["quote.read"]},
        ],
    )


def test_a_message_is_sent_claimed_and_acknowledged_on_the_record(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    assert seller.request("POST", "/inbox/claim") == (204, None)
    status, accepted = buyer.send(sku="widget", quantity=2, unit_price_cents=1995)
    assert (status, accepted["replay"]) == (202, False)
    claim = seller.claim()
    assert re.fullmatch("fence-[0-9a-f]{32}", claim["fence"])
    assert (claim["from"], claim["attempt"], claim["duplicate"]) == ("buyer", 1, False)
    assert seller.ack(claim) == (200, {"recorded": True})
    *_, sent, claimed, acked = run.events()
    vector = "sha256:df5674b3f743e6740901dcffc3755f137b3828a35cf1dc54ae3a5bc69c49cd87"
    assert sent["detail"]["content_fingerprint"] == vector
    assert (claimed["kind"], acked["kind"], acked["observer"]) == (
        "message_claimed",
        "ack_recorded",
        "seller",
    )
    intents = run.request("GET", "/intents", headers=ADMIN)[1]["intents"]
    assert [intent["action"] for intent in intents] == ["claim", "send", "claim", "ack"]


def test_the_same_id_is_a_replay_with_the_same_content_and_refused_with_other(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    first = buyer.send(a=1, b=2)[1]
    assert seller.hinted()
    assert buyer.send(b=2, a=1) == (202, first | {"replay": True})
    assert not seller.hinted()
    reuse = (409, {"detail": {"error": "identity_reuse", "message_id": "q-1"}})
    assert buyer.send(a=1, b=2.0) == seller.send(a=1, b=2) == reuse


def test_an_unknown_recipient_is_refused_with_the_nearest_name(run):
    status, refusal = run.join("buyer").send(to="seler")
    assert (status, refusal["detail"]["error"]) == (422, "unknown_recipient")
    assert '"seller"' in refusal["detail"]["reason"]


def test_received_keeps_the_lease_and_a_successful_ack_can_be_repeated(run):
    run.join("buyer").send()
    seller = run.join("seller")
    claim = seller.claim()
    assert [seller.ack(claim, status)[0] for status in ("received", "processed", "processed")] == [200] * 3
    assert len(run.events("ack_recorded")) == 2
    stale = (409, {"detail": {"error": "stale_fence", "message_id": "q-1"}})
    assert seller.ack(claim, "failed") == run.join("buyer").ack(claim) == stale
    assert seller.ack(claim, "done")[0] == 422


def test_a_lease_lapses_with_nobody_asking_and_its_fence_stays_dead(daemon):
    run = Run.create(daemon.url, lease_seconds=0.05, attempts_max=2)
    run.join("buyer").send()
    seller = run.join("seller")
    first = seller.claim()
    wait_for(lambda: run.events("claim_expired"))
    assert seller.claim()["attempt"] == 2
    assert seller.ack(first)[0] == seller.request("POST", "/inbox/renew", ack_of(first))[0] == 409
    wait_for(lambda: run.events("message_parked"))
    parked = {"message_id": "q-1", "to": "seller", "kind": "quote_request", "attempts": 2}
    assert run.request("GET", "/parked", headers=ADMIN)[1] == {"parked": [parked]}
    assert seller.claim() is None
    assert run.request("POST", "/parked/requeue", {"message_id": "q-1"}, ADMIN)[0] == 200
    assert seller.claim()["attempt"] == 3


def test_notify_blocks_until_work_comes_or_the_wait_ends(run):
    seller, started = run.join("seller"), time.monotonic()
    assert not seller.hinted(0.2)
    assert time.monotonic() - started >= 0.2
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(seller.hinted, 1000)
        run.join("buyer").send()
        assert waiting.result(20)


def test_a_dropped_wakeup_leaves_the_message_claimable(daemon):
    run = Run.create(daemon.url, fault="drop_wakeup")
    buyer, seller = run.join("buyer"), run.join("seller")
    buyer.send()
    assert not seller.hinted()
    assert seller.claim()["message_id"] == "q-1"
    buyer.send("q-2")
    assert seller.hinted()


def test_a_lost_ack_is_a_503_after_which_the_fence_still_works(daemon):
    run = Run.create(daemon.url, fault="lost_ack", lease_seconds=600)
    run.join("buyer").send()
    seller = run.join("seller")
    claim = seller.claim()
    assert seller.ack(claim) == (503, {"detail": {"error": "ack_lost"}})
    assert not run.events("ack_recorded")
    assert seller.ack(claim)[0] == 200


def test_a_duplicate_comes_once_under_a_new_fence(daemon):
    run = Run.create(daemon.url, fault="duplicate_delivery", lease_seconds=600)
    run.join("buyer").send()
    seller = run.join("seller")
    seller.ack(first := seller.claim())
    seller.ack(second := seller.claim())
    assert (second["duplicate"], second["attempt"], seller.claim()) == (True, 2, None)
    assert first["fence"] != second["fence"] == run.events("duplicate_offered")[0]["detail"]["fence"]


def test_a_finished_run_refuses_work_wakes_its_waiters_and_keeps_its_record(run):
    seller = run.join("seller")
    over = (409, {"detail": {"error": "run_finished", "run_id": run.run_id}})
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(seller.request, "GET", "/inbox/notify?wait=30")
        for _ in range(2):
            assert run.request("POST", "/finish", headers=ADMIN) == (200, {"finished": True})
        assert waiting.result(20) == over
    assert seller.send() == seller.request("POST", "/inbox/claim") == over
    assert run.request("POST", "/join", {"name": "buyer", "token": run.tokens["buyer"]}) == over
    assert [event["kind"] for event in run.events()] == ["run_created", "participant_joined", "run_finished"]


def test_an_added_event_gets_the_id_that_it_is_read_under(daemon):
    run = Run.create(
        daemon.url, fault="duplicate_delivery", faults=["lost_ack", "drop_wakeup"], lease_seconds=600
    )
    run.join("buyer").send()
    seller = run.join("seller")
    for status in ("retryable", "processed", "processed"):
        claim = seller.claim()
        seller.request("POST", "/inbox/renew", ack_of(claim))
        assert 200 in (seller.ack(claim, status)[0], seller.ack(claim, status)[0])
    assert seller.hinted()
    event = {"observer": "runner", "kind": "seen", "subject": "x", "detail": {"n": 1}}
    event_id = run.request("POST", "/events", event, ADMIN)[1]["event_id"]
    events = run.events()
    assert event | {"event_id": event_id} == {key: events[-1][key] for key in (*event, "event_id")}
    assert run.request("GET", "/events?after=2&limit=3", headers=ADMIN)[1]["events"] == events[2:5]
    for after in (*range(len(events) + 2), len(events), 3, 0):
        page = run.request("GET", f"/events?after={after}&limit=2", headers=ADMIN)[1]
        assert page["events"] == events[after : after + 2]


@pytest.mark.parametrize("records", ["events", "intents"])
def test_a_long_history_pages_alike_in_any_order(run, records):
    with run.socket("buyer") as buyer:
        for batch in range(8):
            buyer.call("send_many", items=[order(f"q-{batch}-{number}") for number in range(200)])
    whole = run.request("GET", f"/{records}", headers=ADMIN)[1][records]
    assert len(whole) >= 1600
    for after in (1590, 1200, 801, 799, 400, 0, 1000):
        page = run.request("GET", f"/{records}?after={after}&limit=250", headers=ADMIN)[1]
        assert page[records] == whole[after : after + 250]


@pytest.fixture
def controller():
    return Signer.generate()


@pytest.fixture
def pinned_run(daemon, controller):
    pinned = PinnedIdentity.of(controller)
    return Run.create(
        daemon.url, {"seller": {"agent_id": pinned.agent_id, "controller_public": pinned.controller_public}}
    )


def test_a_pinned_role_cannot_use_its_bare_token(pinned_run):
    status, refusal = pinned_run.request(
        "POST", "/join", {"name": "seller", "token": pinned_run.tokens["seller"]}
    )
    assert (status, refusal["detail"]["error"]) == (403, "grant_required")
    assert pinned_run.events("grant_required")


def test_a_grant_allows_only_what_it_names_on_both_wires(pinned_run, controller):
    run = pinned_run
    proof = issue_grant(controller, run.run_id, now=time.time(), permissions=["join", "ack"]).join_body(
        run.run_id, "seller"
    )
    denied = {"error": "grant_permission_denied", "permission": "send"}
    assert run.join(**proof).send(to="buyer") == (403, {"detail": denied})
    with run.socket() as socket:
        socket.call("join", **proof)
        assert socket.call("subscribe", consumer="c")["error"]["permission"] == "claim"
    assert [event["detail"]["permission"] for event in run.events("grant_permission_denied")] == [
        "send",
        "claim",
    ]
    intents = run.request("GET", "/intents", headers=ADMIN)[1]["intents"]
    assert [intent["action"] for intent in intents] == ["send", "claim"]


def test_a_grant_that_expires_stops_its_session(pinned_run, controller):
    run = pinned_run
    proof = issue_grant(controller, run.run_id, now=time.time(), lifetime_s=2).join_body(run.run_id, "seller")
    seller = run.join(**proof)
    assert wait_for(lambda: seller.request("POST", "/inbox/claim")[1])["detail"]["expired"] is True
    assert "expired" in run.request("POST", "/join", proof)[1]["detail"]


def test_a_grant_for_another_run_is_refused_by_name(pinned_run, controller):
    proof = issue_grant(controller, "run-000000000000", now=time.time()).join_body(
        pinned_run.run_id, "seller"
    )
    status, refusal = pinned_run.request("POST", "/join", proof)
    assert (status, refusal["detail"].partition(":")[0]) == (403, "other_run")
    assert pinned_run.events("grant_rejected")


def test_the_openapi_document_describes_what_is_really_answered(run):
    document = request(run.url, "GET", "/openapi.json")[1]
    run.join("buyer").send()
    answers = document["paths"]["/runs/{run_id}/inbox/claim"]["post"]["responses"]
    schema = answers["200"]["content"]["application/json"]["schema"] | {"components": document["components"]}
    jsonschema.validate(run.join("seller").claim(), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, schema)
    assert {"204", "401", "409"} <= answers.keys()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/runs", {"profile": {}}),
        ("/runs", {"profile": {"name": "n", "roles": {}}}),
        ("/runs/{run_id}/join", {"name": "buyer"}),
        ("/runs/{run_id}/inbox/ack", {"message_id": "m", "fence": "f", "status": "done"}),
        ("/v1/savings", {"transcript": {}}),
        ("/v1/savings", {"transcript": {"exhibits": {}, "stipulations": {"s": {}}, "lines": []}}),
    ],
)
def test_the_openapi_document_allows_no_body_whose_form_is_refused(daemon, path, body):
    document = request(daemon.url, "GET", "/openapi.json")[1]
    schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(body, schema | {"components": document["components"]})


def test_the_openapi_document_allows_a_real_transcript(daemon):
    document = request(daemon.url, "GET", "/openapi.json")[1]
    facts = {"s": Fact.of("stipulation", "s", {"data": 1, "conf": "x"}, ())}
    transcript = msgspec.to_builtins(Transcript.of({}, facts, []))
    jsonschema.validate(transcript, document | {"$ref": "#/components/schemas/Transcript"})


@pytest.mark.parametrize(("path", "allowed"), [("/runs", "POST"), ("/health", "GET"), ("/mcp", "POST")])
def test_a_wrong_method_is_told_the_right_one(daemon, path, allowed):
    answer = httpx2.patch(daemon.url + path, trust_env=False, timeout=60)
    assert (answer.status_code, allowed in answer.headers["Allow"]) == (405, True)


@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1\r\nConnection: close"], ids=["1.0", "close"])
def test_a_client_that_reads_to_the_end_of_the_connection_gets_there(run, version):
    for _ in range(20):
        with socket.create_connection(("127.0.0.1", int(run.url.rpartition(":")[2])), 20) as connection:
            connection.sendall(f"GET /health {version}\r\nHost: localhost\r\n\r\n".encode())
            assert b'"ok"' in connection.makefile("rb").read()


def test_each_item_of_a_batch_succeeds_or_is_refused_alone(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    items = [order("a"), order("a", n=1), order("b", to="nobody"), order("a"), order("c")]
    status, answer = buyer.request("POST", "/messages/many", {"items": items})
    codes = {position: error["code"] for position, error in answer["refused"].items()}
    assert (status, codes) == (200, {"1": "identity_reuse", "2": "unknown_recipient"})
    first, second = ack_of(seller.claim()), ack_of(seller.claim())
    items = [first | {"fence": second["fence"]}, first, second]
    assert list(seller.request("POST", "/inbox/ack/many", {"items": items})[1]["refused"]) == ["0"]
    assert [event["subject"] for event in run.events("ack_recorded")] == ["a", "c"]
