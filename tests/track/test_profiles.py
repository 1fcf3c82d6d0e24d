"""Sound agents pass every profile, on every wire."""

import pytest

from protocol.canonical import fingerprint
from tests.support import ROOT, program, statuses
from tests.track.rig import FAULT_STAGES, all_passed, plain_agent, play, python
from town.track.loading import find_profile
from town.track.profile import BoundaryFault

EXAMPLES = ROOT / "examples"
each_profile = pytest.mark.parametrize("name", FAULT_STAGES)


def example(file):
    if file.endswith(".mjs"):
        return f"{program('node')} --experimental-websocket {EXAMPLES / file}"
    return python(EXAMPLES / file)


@each_profile
@pytest.mark.parametrize("wire", ["memory", "ws", "http"])
async def test_the_stock_agents_pass(tmp_path, name, wire):
    assert statuses((await play(tmp_path, name, wire=wire)).result.stages) == all_passed(name)


@each_profile
async def test_a_seller_that_knows_only_the_http_contract_passes(tmp_path, name):
    assert statuses((await play(tmp_path, name, seller=plain_agent())).result.stages) == all_passed(name)


@each_profile
async def test_a_buyer_that_knows_only_the_http_contract_passes(tmp_path, name):
    assert statuses((await play(tmp_path, name, buyer=plain_agent())).result.stages) == all_passed(name)


@pytest.mark.parametrize("file", ["seller.py", "http_seller.py", "ws_seller.mjs"])
async def test_each_example_survives_every_fault_at_once(tmp_path, file):
    boundaries = [BoundaryFault("disconnect", "send", 2), BoundaryFault("lose_reply", "ack", 2)]
    faults = ["drop_wakeup", "duplicate_delivery", "lost_ack", *boundaries]
    changes = {"faults": faults, "lease_seconds": 5.0}
    bundle = await play(tmp_path, "quote-crash-restart", seller=example(file), changes=changes)
    assert list(statuses(bundle.result.stages).values()) == ["passed"] * 12 + ["not_tested"]


@pytest.mark.parametrize("participant", ["seller", "buyer"])
@pytest.mark.parametrize("at", ["claim", "send", "ack"])
@pytest.mark.parametrize("action", ["kill", "kill_after", "disconnect", "lose_reply"])
async def test_the_host_survives_a_fault_at_each_boundary(tmp_path, action, at, participant):
    changes = {"faults": [BoundaryFault(action, at, participant=participant)]}
    bundle = await play(tmp_path, "quote-clean", changes=changes)
    assert statuses(bundle.result.stages) == all_passed("quote-clean") | {"faults_survived": "passed"}
    assert [event.subject for event in bundle.events() if event.kind == "fault_injected"] == [participant]


async def test_the_seller_is_really_killed_before_its_request_takes_effect(tmp_path):
    events = list((await play(tmp_path, "quote-crash-restart", seller=plain_agent())).events())
    kinds = [event.kind for event in events if event.kind != "participant_joined"]
    assert kinds[1:10] == [
        *("message_accepted", "message_claimed", "fault_injected", "participant_crashed", "claim_expired"),
        *("stale_fence_rejected", "participant_restarted", "message_claimed", "message_accepted"),
    ]
    assert next(event for event in events if event.kind == "participant_crashed").detail["exit_code"] == -9


async def test_a_seller_that_exits_with_3_is_restarted(tmp_path):
    bundle = await play(tmp_path, "quote-clean", seller=plain_agent("asks-for-restart"))
    assert bundle.result.verdict == "passed"
    assert [
        event.detail["exit_code"] for event in bundle.events() if event.kind == "participant_crashed"
    ] == [3]


@pytest.mark.parametrize("wire", ["memory", "ws", "http"])
async def test_identities_are_verified_and_no_key_is_recorded(tmp_path, town_home, wire):
    bundle = await play(tmp_path, "quote-crash-restart", wire=wire, identity=True)
    assert set(statuses(bundle.result.stages).values()) == {"passed"}
    assert b"session_private" not in b"".join(
        it.read_bytes() for it in bundle.path.rglob("*") if it.is_file()
    )


def test_quote_clean_has_nanda_towns_fingerprint():
    vector = "sha256:87a8ada4df2b3b2dc28fded719700e2db02559d8ed4e1647ffaf221e577eaa39"
    assert fingerprint(find_profile("quote-clean").profile.record()) == vector


async def test_a_seller_that_resumes_its_claim_after_a_disconnect_has_applied_it_once(tmp_path):
    changes = {"faults": [BoundaryFault("disconnect", "send")]}
    bundle = await play(tmp_path, "quote-clean", seller=example("ws_seller.mjs"), changes=changes)
    assert bundle.result.verdict == "passed"


async def test_a_fault_strikes_between_the_items_of_a_batch(tmp_path):
    changes = {"faults": [BoundaryFault("kill", "send", nth=2)]}
    bundle = await play(tmp_path, "quote-clean", seller=plain_agent("batches"), changes=changes)
    seen = [event.kind for event in bundle.events() if event.kind in ("fault_injected", "replay_returned")]
    assert (bundle.result.verdict, seen) == (
        "passed",
        ["fault_injected", "replay_returned", "replay_returned"],
    )
