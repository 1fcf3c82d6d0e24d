"""The evaluator's finer rules, on histories that no stock agent makes."""

import sys

import pytest

from protocol.records import Event
from tests.support import statuses
from town.track.checks import evaluate
from town.track.loading import find_profile

INCONCLUSIVE = "not_enough_evidence"


def sent(message_id, kind, sender, to, **body):
    named = {"request_id": body["request_id"]} if "request_id" in body else {}
    return "message_accepted", message_id, {"sender": sender, "to": to, "kind": kind, "body": body, **named}


def request(message_id="q-1", to="seller", sender="buyer", **changes):
    order = {"sku": "widget", "quantity": 2, "unit_price_cents": 1995}
    return sent(message_id, "quote_request", sender, to, **order | changes)


def response(message_id="r-1", to="buyer", total_cents=3990, **named):
    return sent(message_id, "quote_response", "seller", to, total_cents=total_cents, **named)


def handled(message_id, status="processed", attempt=1, **note):
    lease = {"fence": f"{message_id}/{attempt}", "attempt": attempt}
    return [
        ("message_claimed", message_id, lease),
        ("ack_recorded", message_id, lease | {"status": status, "note": note}),
    ]


def lapsed(message_id):
    lease = {"fence": f"{message_id}/1", "attempt": 1}
    return [("message_claimed", message_id, lease), ("claim_expired", message_id, lease | {"revoked": False})]


def judged(*happenings, profile="quote-clean"):
    events = [Event(f"ev-{n}", "run-0", 0.0, "town", *it) for n, it in enumerate(happenings, 1)]
    return statuses(evaluate(find_profile(profile).profile.record(), events))


ASKED = [request(), *handled("q-1", applied=True)]
ANSWERED = [response(request_id="q-1"), *handled("r-1")]


def test_the_plain_exchange_passes():
    assert set(judged(*ASKED, *ANSWERED).values()) == {"passed", "not_tested"}


@pytest.mark.parametrize("applied", ["true", 1, [True], None, False])
def test_only_the_boolean_true_says_applied(applied):
    assert judged(request(), *handled("q-1", applied=applied))["processed"] == INCONCLUSIVE


def test_an_unreadable_claim_beside_a_true_one_does_not_show_exactly_once():
    assert judged(*ASKED, *handled("q-1", attempt=2, applied="yes"))["processed"] == INCONCLUSIVE


def test_duplicate_stands_for_applied_only_after_a_lost_attempt():
    assert judged(request(), *handled("q-1", duplicate=True))["processed"] == INCONCLUSIVE
    assert (
        judged(request(), *lapsed("q-1"), *handled("q-1", attempt=2, duplicate=True))["processed"] == "passed"
    )


@pytest.mark.parametrize("named", [None, 1, ["q-1"], "Q-1"])
def test_a_response_that_names_no_request_fails(named):
    assert judged(*ASKED, response(request_id=named), *handled("r-1"))["response"] == "failed"


def test_a_response_with_no_request_id_is_not_enough_evidence_and_two_are_too_many():
    assert judged(*ASKED, response(), *handled("r-1"))["response"] == INCONCLUSIVE
    assert judged(*ASKED, *ANSWERED, response("r-2"))["response"] == "failed"


def test_a_response_to_the_wrong_participant_fails():
    assert judged(*ASKED, response(to="seller", request_id="q-1"))["response"] == "failed"


@pytest.mark.parametrize("total", [3990.0, "3990", None])
def test_the_total_must_match_in_type_too(total):
    assert (
        judged(*ASKED, response(request_id="q-1", total_cents=total), *handled("r-1"))["correct"] == "failed"
    )


def test_a_buyer_that_only_asks_for_a_retry_has_not_taken_the_response():
    assert judged(*ASKED, ANSWERED[0], *handled("r-1", "retryable", correct=True))["correct"] == INCONCLUSIVE


@pytest.mark.parametrize("status", ["rejected", "failed"])
def test_a_buyer_that_turns_down_a_right_response_has_not_taken_it(status):
    assert judged(*ASKED, ANSWERED[0], *handled("r-1", status))["correct"] == "failed"


@pytest.mark.parametrize(
    "changes",
    [{"quantity": 1, "unit_price_cents": 3990}, {"quantity": 2.0}, {"sku": None}, {"sender": "seller"}],
)
def test_a_request_for_the_wrong_thing_fails_first_and_the_seller_is_not_blamed(changes):
    stages = judged(request(**changes), *ASKED[1:], response(request_id="q-1", total_cents=1))
    assert (stages["accepted"], stages["correct"]) == ("failed", "not_tested")


def test_a_request_may_hold_more_than_the_profile_names():
    assert judged(request(currency="USD"))["accepted"] == "passed"


def test_every_request_is_judged():
    stages = judged(*ASKED, *ANSWERED, request("q-2"))
    assert [stages[name] for name in ("claimed", "received", "processed", "response")] == [INCONCLUSIVE] * 4


def test_work_per_request_does_not_grow_with_their_number():
    def steps(requests):
        happenings = []
        for number in range(requests):
            message_id = f"q-{number}"
            happenings += [request(message_id), *lapsed(message_id), ("stale_fence_rejected", message_id, {})]
        lines = []

        def trace(*_):
            lines.append(None)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            judged(*happenings)
        finally:
            sys.settrace(before)
        return len(lines)

    assert steps(1000) < 10.5 * steps(100)


def test_a_request_to_someone_else_shows_under_response_alone():
    stages = judged(*ASKED, *ANSWERED, request("q-2", to="buyer"))
    assert (stages["processed"], stages["response"]) == ("passed", INCONCLUSIVE)


def test_only_an_ack_of_the_offer_itself_recognises_the_duplicate():
    earlier = [request(), *lapsed("q-1"), *handled("q-1", attempt=2, duplicate=True), *ANSWERED]
    offer = ("duplicate_offered", "q-1", {"fence": "q-1/3"})

    def recognised(*later):
        return judged(*earlier, offer, *later, profile="quote-duplicate-delivery")["duplicate_recognized"]

    assert recognised() == recognised(*handled("q-1", attempt=3, duplicate="true")) == INCONCLUSIVE
    assert recognised(*handled("q-1", attempt=3, duplicate=True)) == "passed"


def test_an_ack_under_a_dead_fence_is_the_towns_error():
    stages = judged(request(), *lapsed("q-1"), handled("q-1", applied=True)[1], profile="quote-crash-restart")
    assert stages["stale_fence_rejected"] == "error"


def test_an_event_that_lacks_its_fields_is_refused():
    with pytest.raises(ValueError, match="lacks"):
        judged(("message_accepted", "q-1", {}))
