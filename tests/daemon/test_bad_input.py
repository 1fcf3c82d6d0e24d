import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.daemon.rig import ADMIN, PROFILE, Run, order, request

BAD_VALUES = {
    "nan": ("NaN", "non_finite_number"),
    "infinity": ("-Infinity", "non_finite_number"),
    "overflow": ("1e999", "non_finite_number"),
    "surrogate": ('"\\ud800"', "unpaired_surrogate"),
    "surrogate-key": ('{"\\udc00": 1}', "unpaired_surrogate"),
    "deep": ("[" * 63 + "]" * 63, "too_deep"),
}
bad_values = pytest.mark.parametrize(("value", "problem"), BAD_VALUES.values(), ids=BAD_VALUES)


def order_holding(value):
    return json.dumps(order(value="HERE")).replace('"HERE"', value)


@bad_values
def test_a_bad_value_is_refused_by_name_and_recorded(run, value, problem):
    buyer = run.join("buyer")
    status, refusal = buyer.request("POST", "/messages", order_holding(value).encode())
    assert (status, refusal["detail"]["error"], refusal["detail"]["problem"]) == (
        422,
        "invalid_json_value",
        problem,
    )
    assert run.events()[-1]["detail"]["problem"] == problem
    assert buyer.send()[1]["replay"] is False


@bad_values
def test_a_bad_value_in_a_frame_spoils_only_its_own_call(run, value, problem):
    with run.socket("buyer") as buyer:
        good = json.dumps({"id": "good", "op": "send", "args": order("q-2")})
        buyer.connection.send(f'[{{"id": "bad", "op": "send", "args": {order_holding(value)}}}, {good}]')
        assert buyer.reply_to("bad")["error"]["problem"] == problem
        assert buyer.reply_to("good")["result"]["message_id"] == "q-2"


def test_values_at_the_limits_come_through_unchanged(run):
    body = {"deep": json.loads("[" * 62 + "]" * 62), "big": 10**30, "text": "\u2028\x00😀" + "x" * 1_000_000}
    assert run.join("buyer").send(**body)[0] == 202
    assert run.join("seller").claim()["body"] == run.events("message_accepted")[0]["detail"]["body"] == body


def test_a_long_overflowing_literal_is_cut(run):
    detail = run.join("buyer").request("POST", "/messages", order_holding("9" * 400 + ".0").encode())[1][
        "detail"
    ]
    assert (detail["literal"], detail["literal_length"]) == ("9" * 32, 402)


@pytest.mark.parametrize(
    ("body", "place"),
    [
        (b"", ["body"]),
        (b"{", ["body"]),
        (b"[]", ["body"]),
        (b'{"message_id": "\xff", "to": "seller", "kind": "k", "body": {}}', ["body"]),
        (order_holding("9" * 5000).encode(), ["body"]),
        ({"message_id": "a", "to": "seller", "kind": "k"}, ["body", "body"]),
        (order() | {"to": 7}, ["body", "to"]),
        (order() | {"body": []}, ["body", "body"]),
    ],
    ids=["empty", "broken", "array", "not-utf-8", "huge-integer", "missing", "mistyped", "body-not-object"],
)
def test_a_malformed_request_gets_the_list_form(run, body, place):
    status, refusal = run.join("buyer").request("POST", "/messages", body)
    assert (status, refusal["detail"][0]["loc"][: len(place)]) == (422, place)


def test_nesting_past_the_parsers_own_limit_is_refused_too(run):
    value = "[" * 200_000 + "]" * 200_000
    assert run.join("buyer").request("POST", "/messages", order_holding(value).encode())[0] == 422
    with run.socket("buyer") as buyer:
        buyer.connection.send(f'{{"id": 1, "op": "send", "args": {order_holding(value)}}}')
        assert buyer.reply_to(None)["error"]["code"] == "bad_frame"


def test_an_oversized_body_is_refused_before_it_is_sent(run):
    head = (
        f"POST /runs/{run.run_id}/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2 << 20}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", int(run.url.rpartition(":")[2])), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_oversized_call_is_refused_and_an_oversized_frame_closes_the_socket(run):
    with run.socket("buyer", compression=None) as buyer:
        assert buyer.call("send", **order(text="x" * (1 << 20)))["error"]["limit_bytes"] == 1 << 20
        with pytest.raises(ConnectionClosed):
            buyer.call("send", **order(text="x" * (16 << 20)))
    assert not run.events("message_accepted")


@pytest.mark.parametrize(
    "frame", ["", b"", "{", "7", '{"op": "ping"}', '[{"id": 1.5, "op": "ping"}]', b"\xff"]
)
def test_a_frame_that_is_no_envelope_is_refused_and_the_socket_stays_open(run, frame):
    with run.socket() as client:
        client.connection.send(frame)
        assert client.reply_to(None)["error"]["code"] == "bad_frame"
        assert "result" in client.call("ping")


@pytest.mark.parametrize("op", ["create_run", "finish", "events", "pull", "revoke", "open", "sned"])
def test_a_socket_offers_only_the_operations_that_opted_in(run, op):
    with run.socket("seller", additional_headers=ADMIN) as seller:
        assert seller.call(op)["error"]["code"] == "unknown_operation"


def test_wrong_credentials_are_refused(daemon, run):
    other = Run.create(daemon.url)
    for name, token in [
        ("seller", "wrong"),
        ("seller", run.tokens["buyer"]),
        ("nobody", "x"),
        ("seller", None),
    ]:
        assert run.request("POST", "/join", {"name": name, "token": token})[0] == 403
    for headers in ({}, {"X-Town-Session": "ses-0"}, other.join("seller").headers, ADMIN):
        for method, path in [
            ("POST", "/inbox/claim"),
            ("GET", "/participants"),
            ("GET", "/inbox/notify?wait=1e-9"),
        ]:
            status, refusal = run.request(method, path, headers=headers)
            assert (status, type(refusal["detail"])) == (401, str)
    for headers in ({}, {"X-Town-Admin": "é"}, run.join("seller").headers):
        assert run.request("GET", "/events", headers=headers)[0] == 401
        assert request(daemon.url, "POST", "/runs", {"profile": PROFILE}, headers)[0] == 401
    with run.socket() as stranger:
        assert stranger.call("claim")["error"]["code"] == "unauthorized"


@pytest.mark.parametrize("run_id", ["run-000000000000", "%00'x"])
def test_an_unknown_run(run, run_id):
    unknown = Run(run.url, run_id, {})
    assert unknown.request("POST", "/join", {"name": "seller", "token": "t"})[0] == 404
    assert unknown.request("POST", "/finish", headers=ADMIN)[0] == 404
    assert unknown.request("GET", "/events", headers=ADMIN)[0] == 404
    assert unknown.request("POST", "/inbox/claim", headers=run.join("seller").headers)[0] == 401


@pytest.mark.parametrize("change", [{"roles": {}}, {"lease_seconds": 0}, {"name": 3}], ids=str)
def test_a_bad_profile_names_its_field(daemon, change):
    status, refusal = request(daemon.url, "POST", "/runs", {"profile": PROFILE | change}, ADMIN)
    assert (status, refusal["detail"][0]["loc"]) == (422, ["body", "profile", *change])


@pytest.mark.parametrize(("wait", "status"), [("-1", 200), ("nan", 422), ("inf", 422), ("soon", 422)])
def test_a_wait_is_clamped_if_it_is_a_number(run, wait, status):
    assert run.join("seller").request("GET", f"/inbox/notify?wait={wait}")[0] == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "page.example"},
    ],
    ids=str,
)
def test_a_page_on_another_origin_is_refused_even_with_credentials(daemon, headers):
    assert request(daemon.url, "POST", "/runs", {"profile": PROFILE}, ADMIN | headers)[0] == 403


def test_only_the_daemons_own_pages_can_open_a_socket(run):
    with pytest.raises(InvalidStatus, match="403"), run.socket(origin="https://page.example"):
        pass
    with run.socket("seller", origin=run.url) as seller:
        assert "result" in seller.call("participants")
