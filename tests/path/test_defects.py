"""The reference seller passes every profile, and each defect fails its own stage."""

import pytest

from tests.path.support import having, note, seller, walk, write
from town.cli.commands.a2a import DEFECTS

QUOTE_PROFILES = {
    "wrong_total": "a2a-capability-fulfillment@0.3",
    "wrong_item": "a2a-quote-intent@0.2",
    "duplicate_fulfillment": "a2a-capability-fulfillment@0.3",
}
SAYS = {
    "wrong_total": "Expected total_cents to be 3990; saw 4090",
    "wrong_item": 'Expected color to be "blue"; saw "red"',
    "duplicate_fulfillment": 'differs in ["fulfillment_number"]',
    "card_drift": "Resilience risk",
    "wrong_address": "Breaks the spec",
    "false_version": "Breaks the spec. Expected an answer in A2A 0.3",
    "crosstalk": "another request's",
    "no_deduplication": "Resilience risk",
    "stuck_on_disconnect": "a task still working",
    "ignores_cancel": "Breaks the spec",
    "breaks_after_cancel": "JSON-RPC error -32603",
    "dies_on_bad_request": "bad-4-no-message",
}


@pytest.mark.parametrize(
    "profile", ["a2a-capability-fulfillment@0.3", "a2a-quote-intent@0.2", "a2a-resilience"]
)
async def test_the_healthy_seller_passes_every_stage_but_the_pin(tmp_path, own_time, profile):
    async with seller() as url:
        bundle = await walk(tmp_path, url, profile)
    assert bundle.result.verdict == "passed"
    assert having(bundle, "not_tested") == ["descriptor_consistency"]
    assert bundle.run.profile_name == profile


@pytest.mark.parametrize("defect", DEFECTS)
async def test_each_defect_fails_exactly_its_stage(tmp_path, own_time, defect):
    async with seller(defect) as url:
        bundle = await walk(tmp_path, url, QUOTE_PROFILES.get(defect, "a2a-resilience"), strict=True)
    assert having(bundle, "failed") == [DEFECTS[defect]]
    assert SAYS[defect] in note(bundle, DEFECTS[defect])
    assert not having(bundle, "not_enough_evidence")


@pytest.mark.parametrize(("defect", "failed"), [(None, []), ("card_drift", ["descriptor_consistency"])])
async def test_a_pinned_card_must_not_change(tmp_path, own_time, defect, failed):
    async with seller(defect) as url:
        first = await walk(tmp_path, url)
        digest = first.run.config["figures"]["Card digest"]
        pinned = await walk(tmp_path, url, pin_card_digest=digest.upper())
    assert having(pinned, "failed") == failed
    assert bool(list(pinned.intents())) is not bool(failed), "a mismatch stops before any call"


async def test_one_profile_can_judge_the_answer_and_run_checks(tmp_path, own_time):
    profile = write(tmp_path, "request: say $nonce\nexpect: {pattern: $nonce}\nchecks: [request_isolation]\n")
    async with seller("crosstalk") as url:
        bundle = await walk(tmp_path, url, profile)
    assert having(bundle, "passed")[-2:] == ["semantic_result", "duplicate_request"]
    assert having(bundle, "failed") == ["request_isolation"]
