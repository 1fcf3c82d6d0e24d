"""Claiming and acknowledging by the batch, over HTTP."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from protocol import mailbox as m
from protocol.operations import runs
from tests.daemon.rig import ack_of, order
from town.agents.clients import Keys, connect
from town.coordinator.runs.evidence import Evidence
from town.track.daemon import open_run_daemon
from town.track.gate import DaemonPlan
from town.track.loading import find_profile
from town.track.profile import BoundaryFault


def claim_many(seat, **request):
    status, answer = seat.request("POST", "/inbox/claim/many", request)
    assert status == 200, answer
    return answer


def test_acks_ride_on_the_next_claim_and_each_is_its_own_event(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    buyer.request("POST", "/messages/many", {"items": [order(f"m-{n}", n=n) for n in range(5)]})
    first = claim_many(seller, limit=3)["claims"]
    acks = [ack_of(first[0]), ack_of(first[1] | {"fence": first[2]["fence"]}), ack_of(first[2], "retryable")]
    second = claim_many(seller, limit=10, acks=acks)
    assert {place: error["code"] for place, error in second["refused"].items()} == {"1": "stale_fence"}
    assert [(claim["body"]["n"], claim["attempt"]) for claim in second["claims"]] == [(2, 2), (3, 1), (4, 1)]
    assert [event["subject"] for event in run.events("ack_recorded")] == ["m-0", "m-2"]
    fences = [event["detail"]["fence"] for event in run.events("message_claimed")]
    assert fences == [claim["fence"] for claim in first + second["claims"]]
    assert len(set(fences)) == 6


def test_a_claim_waits_for_work_and_still_reports_its_acks(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    assert claim_many(seller, wait=0.05) == {"claims": [], "refused": {}}
    stale = {"message_id": "x", "fence": "y", "status": "processed"}
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(claim_many, seller, wait=30, acks=[stale])
        while not run.events("stale_fence_rejected"):
            time.sleep(0.01)
        buyer.send()
        answer = waiting.result()
    assert ([claim["message_id"] for claim in answer["claims"]], list(answer["refused"])) == (["q-1"], ["0"])
    assert len(run.events("stale_fence_rejected")) == 1


def test_a_waiting_claim_whose_client_has_gone_takes_nothing(run):
    buyer, seller = run.join("buyer"), run.join("seller")
    body = json.dumps({"wait": 30})
    with socket.create_connection(("127.0.0.1", int(run.url.rpartition(":")[2]))) as leaver:
        leaver.sendall(
            f"POST /runs/{run.run_id}/inbox/claim/many HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Length: {len(body)}\r\n"
            f"X-Town-Session: {seller.headers['X-Town-Session']}\r\n\r\n{body}".encode()
        )
        leaver.shutdown(socket.SHUT_WR)
        leaver.settimeout(20)
        assert leaver.recv(100) == b""
    buyer.send()
    assert seller.claim()["attempt"] == 1


async def test_the_http_client_takes_a_window_at_once(run):
    run.join("buyer").request("POST", "/messages/many", {"items": [order(f"m-{n}") for n in range(5)]})
    async with connect(run.url, Keys(run.run_id), "http") as client:
        await client.join(m.Join("seller", run.tokens["seller"]))
        assert [len(await client.receive(3)) for _ in range(2)] == [3, 2]


async def test_on_the_track_each_ack_and_claim_of_a_batch_is_a_boundary(tmp_path):
    faults = [BoundaryFault("lose_reply", at, nth=2, participant="seller") for at in ("ack", "claim")]
    profile, run_id = replace(find_profile("quote-clean").profile, faults=faults), "run-0123456789ab"
    async with open_run_daemon(DaemonPlan(run_id, profile, tmp_path / "town.db", {}, True)) as daemon:
        created = await daemon.create_run(m.CreateRun({"name": "p", "roles": {"seller": "seller"}}))
        await daemon.serve_http()
        async with connect(daemon.url, Keys(run_id), "http") as seller:
            await seller.join(m.Join("seller", created.join_tokens["seller"]))
            await seller.call(runs.SEND_MANY, m.SendMany([m.Send(key, "seller", "k", {}) for key in "abcd"]))
            acks = [m.Ack(claim.message_id, claim.fence, "processed") for claim in await seller.receive(2)]
            answer = await seller.call(runs.CLAIM_MANY, m.ClaimMany(1, acks=acks))
        events = [event async for events, _ in Evidence(daemon.scopes.store, run_id) for event in events]
    assert (answer.refused, [claim.message_id for claim in answer.claims]) == ({}, ["d"])
    assert [event.detail["at"] for event in events if event.kind == "fault_injected"] == ["ack", "claim"]
    assert [event.subject for event in events if event.kind == "ack_recorded"] == ["a", "b"]
