import json

import pytest

from actors import LinkClosed, open_websocket_link
from tests.daemon.rig import ADMIN, Run, ack_of, order


def ids(claims):
    return [claim["message_id"] for claim in claims]


def test_work_is_pushed_in_order_and_never_past_the_window(run):
    with run.socket("seller") as seller, run.socket("buyer") as buyer:
        assert seller.call("subscribe", consumer="c", window=2)["result"] == {"heartbeat_s": 10.0}
        batch = [{"id": f"s{n}", "op": "send", "args": order(f"q-{n}")} for n in range(5)]
        buyer.connection.send(json.dumps(batch))
        assert [reply["id"] for reply in json.loads(buyer.connection.recv(60))] == [
            call["id"] for call in batch
        ]
        first, second = seller.pushed(2)
        assert ids([first, second]) == ["q-0", "q-1"]
        assert len(run.events("message_claimed")) == 2
        seller.call("ack", **ack_of(second))
        assert ids(seller.pushed()) == ["q-2"]


def test_a_join_and_the_calls_that_need_it_can_share_a_frame(run):
    with run.socket() as buyer:
        join = {"id": "join", "op": "join", "args": {"name": "buyer", "token": run.tokens["buyer"]}}
        buyer.connection.send(json.dumps([join, {"id": "send", "op": "send", "args": order()}]))
        assert buyer.reply_to("send")["result"]["replay"] is False


def test_a_call_that_waits_does_not_hold_up_the_next(run):
    with run.socket("seller") as seller:
        waiting = seller.start("notify", wait=30)
        assert seller.call("claim")["result"] is None
        run.join("buyer").send()
        assert seller.reply_to(waiting)["result"] == {"hint": True}


def test_a_consumer_that_reconnects_gets_its_claims_back_under_the_same_fences(run):
    run.join("buyer").send()
    with run.socket("seller") as seller:
        seller.call("subscribe", consumer="mine")
        held = seller.pushed()
    with run.socket("seller") as other, run.socket("seller") as again:
        other.call("subscribe", consumer="other")
        again.call("subscribe", consumer="mine")
        assert again.pushed() == held
        assert "result" in again.call("ack", **ack_of(held[0]))
        other.call("ping")
        assert not other.unread


def test_a_lapsed_lease_is_pushed_again_with_nobody_asking(daemon):
    run = Run.create(daemon.url, lease_seconds=0.05)
    with run.socket("seller") as seller:
        seller.call("subscribe", consumer="c")
        run.join("buyer").send()
        assert [claim["attempt"] for claim in seller.pushed(2)[:2]] == [1, 2]


def test_work_whose_wakeup_was_dropped_comes_at_the_next_ping(daemon):
    run = Run.create(daemon.url, fault="drop_wakeup")
    run.join("buyer").send()
    with run.socket("seller") as seller:
        seller.call("subscribe", consumer="c")
        seller.call("participants")
        assert not run.events("message_claimed")
        seller.call("ping")
        assert ids(seller.pushed()) == ["q-1"]


def test_a_subscriber_is_told_when_the_run_ends(run):
    with run.socket("seller") as seller:
        subscription = seller.call("subscribe", consumer="c")["id"]
        run.request("POST", "/finish", headers=ADMIN)
        assert seller.reply_to(subscription)["error"]["code"] == "run_finished"


def test_a_client_that_stops_reading_holds_up_nobody(daemon):
    run = Run.create(daemon.url, lease_seconds=600, roles={"seller": "s", "buyer": "b", "stuck": "s"})
    with run.socket("stuck", max_queue=1, compression=None, close_timeout=0) as stuck:
        stuck.call("subscribe", consumer="c", window=1000)
        buyer, seller = run.join("buyer"), run.join("seller")
        for number in range(60):
            assert buyer.send(f"big-{number}", to="stuck", text="x" * 1_000_000)[0] == 202
        buyer.send()
        assert seller.ack(seller.claim())[0] == 200
        intents = run.request("GET", "/intents?after=60", headers=ADMIN)[1]["intents"]
        claims = sum(intent["action"] == "claim" for intent in intents)
        assert claims < 60, "the stuck client's buffers never filled"


async def test_a_refused_handshake_is_a_closed_link(run):
    with pytest.raises(LinkClosed, match="could not connect"):
        async with open_websocket_link(f"{run.url.replace('http', 'ws')}/no-such-route"):
            pass
