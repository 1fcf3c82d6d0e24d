"""Each flaw shows at its own stage, with what to change."""

import pytest

from tests.support import statuses
from tests.track.rig import first_break, plain_agent, play, python
from town.track import ending
from town.track.profile import BoundaryFault

FLAWS = [
    ("3999", "quote-clean", "correct", "Expected total_cents to be 3990; saw 3999 (event ev-"),
    ("twice", "quote-clean", "response", "saw 2 for 1 request"),
    ("wrong-id", "quote-clean", "response", 'request_id to be "q-1"; saw "q-7"'),
    ("rejects", "quote-clean", "processed", 'rejected, with the reason "out of stock"'),
    ("gives-up", "quote-clean", "processed", "parked after 5 attempts"),
    ("forgets", "quote-duplicate-delivery", "processed", "2 acks that say it was applied"),
]


@pytest.mark.parametrize(("flaw", "name", "stage", "words"), FLAWS, ids=[row[0] for row in FLAWS])
async def test_a_flawed_seller_fails_at_the_right_stage(tmp_path, monkeypatch, flaw, name, stage, words):
    monkeypatch.setattr(ending, "_AFTERTHOUGHT_S", 2.0 if flaw == "twice" else 0.0)
    bundle = await play(tmp_path, name, seller=plain_agent(flaw), changes={"lease_seconds": 2.0})
    broke = first_break(bundle)
    assert (bundle.result.verdict, broke.name, broke.status) == ("failed", stage, "failed")
    assert words in broke.note


async def test_a_buyers_word_does_not_make_a_wrong_total_right(tmp_path):
    bundle = await play(tmp_path, "quote-clean", seller=plain_agent("3999"), buyer=plain_agent())
    assert any(event.detail.get("note") == {"correct": True} for event in bundle.events())
    assert statuses(bundle.result.stages)["correct"] == "failed"


@pytest.mark.parametrize(
    ("flaw", "name", "changes", "stage"),
    [
        ("no-retry", "quote-lost-ack", {}, "ack_retry_survived"),
        ("dies-on-restart", "quote-crash-restart", {}, "recovered_after_restart"),
        ("forgets", "quote-duplicate-delivery", {}, "duplicate_recognized"),
        ("none", "quote-clean", {"faults": [BoundaryFault("disconnect", "send")]}, "faults_survived"),
    ],
)
async def test_a_seller_that_cannot_take_the_fault_fails_its_stage(tmp_path, flaw, name, changes, stage):
    bundle = await play(tmp_path, name, seller=plain_agent(flaw), changes=changes)
    assert statuses(bundle.result.stages)[stage] == "failed"


async def test_a_fence_that_lapsed_before_the_kill_is_presented_too(tmp_path):
    bundle = await play(tmp_path, "quote-crash-restart", seller=plain_agent("stalls"))
    first_loss = next(event for event in bundle.events() if event.kind == "claim_expired")
    assert (bundle.result.verdict, first_loss.detail["revoked"]) == ("passed", False)


@pytest.mark.parametrize(("flaw", "status"), [("none", "passed"), ("new-ids", "failed")])
async def test_a_restarted_buyer_must_not_order_twice(tmp_path, flaw, status):
    faults = [BoundaryFault("kill_after", "send", participant="buyer")]
    bundle = await play(tmp_path, "quote-clean", buyer=plain_agent(flaw), changes={"faults": faults})
    assert statuses(bundle.result.stages)["faults_survived"] == bundle.result.verdict == status


@pytest.fixture
def short_patience(monkeypatch):
    """Runs end a moment after the seller has joined, however long it takes to start."""

    def patience_s(_plan, history):
        return 0.5 if history.of("participant_joined", "seller") else 60

    monkeypatch.setattr(ending, "_patience_s", patience_s)


async def test_a_seller_that_trusts_hints_misses_work_whose_wakeup_was_dropped(tmp_path, short_patience):
    bundle = await play(tmp_path, "quote-drop-wakeup", seller=plain_agent("trusts-hints"))
    assert statuses(bundle.result.stages)["wakeup_loss_tolerated"] == "failed"


async def test_a_seller_that_hangs_is_given_up_on(tmp_path, short_patience):
    bundle = await play(tmp_path, "quote-clean", seller=plain_agent("hangs"))
    assert (bundle.result.verdict, first_break(bundle).name) == ("incomplete", "claimed")
    assert "joined and was still running. Nothing happened for 0.5 s" in first_break(bundle).note


async def test_a_seller_that_does_nothing_passes_nothing_of_its_own(tmp_path):
    bundle = await play(tmp_path, "quote-crash-restart", seller=python("-c", "pass"))
    assert [stage.name for stage in bundle.result.stages if stage.status == "passed"] == ["accepted"]
    assert bundle.result.verdict == "incomplete"
    assert "seller exited with code 0 before it joined" in first_break(bundle).note


async def test_a_buyer_that_does_nothing_passes_nothing(tmp_path):
    bundle = await play(tmp_path, "quote-clean", buyer=python("-c", "exit(7)"))
    assert "passed" not in statuses(bundle.result.stages).values()
    assert "buyer exited with code 7" in first_break(bundle).note


async def test_a_fault_that_never_fired_is_inconclusive(tmp_path):
    bundle = await play(tmp_path, "quote-clean", changes={"faults": [BoundaryFault("kill", "send", nth=9)]})
    assert (bundle.result.verdict, first_break(bundle).name) == ("incomplete", "faults_survived")


@pytest.mark.parametrize("fault", ["crash_after_claim", BoundaryFault("kill", "send")])
async def test_a_sound_seller_is_not_failed_when_kills_use_up_the_attempts(tmp_path, fault):
    bundle = await play(tmp_path, "quote-clean", changes={"faults": [fault], "attempts_max": 1})
    assert bundle.result.verdict == "incomplete"
    assert any("Raise the profile's attempts_max" in stage.note for stage in bundle.result.stages)


async def test_a_bare_token_for_a_pinned_role_ends_the_run(tmp_path):
    bundle = await play(tmp_path, "quote-clean", seller=plain_agent(), identity=True)
    assert statuses(bundle.result.stages)["portable_identity"] == "failed"
    assert "harness_refused_grant" in [event.kind for event in bundle.events()]


async def test_a_flood_of_output_is_capped(tmp_path):
    flood = python("-c", "import sys; [sys.stdout.write('x' * 10**6) for _ in range(100)]; print('the end')")
    kept = ((await play(tmp_path, "quote-clean", seller=flood)).path / "state" / "seller.log").read_bytes()
    assert len(kept) < 1.01 * 2**20
    assert kept.endswith(b"the end\n")
