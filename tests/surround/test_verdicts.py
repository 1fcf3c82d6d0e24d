"""Correct agents pass, broken ones fail, and the clean run is the measure of both."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.surround.checks.words import says_something_new, words_of

CHARGE, BOOK, REFUND = (f"POST shop.test/{name}" for name in ("charge", "book", "refund"))
SHOP = """
    import uuid
    order = sys.argv[1]
    def do(name, key=order, **body):
        return post(f"https://shop.test/{name}", {"order": order} | body, key, timeout=4)
"""
SAGA = """
    do("charge")
    try:
        do("book")
    except OSError:
        UNDO
        sys.exit("Could not book")
"""


def shop(folder, source):
    return folder.python(SHOP + source)


def test_two_different_charges_are_no_finding_and_one_of_them_twice_is(folder):
    command = shop(folder, "    for item in 'ab': do('charge', order + item, item=item)")
    assert folder.run(command, {"action": "lose_reply", "at": CHARGE, "nth": 2}).verdict == "passed"
    assert "saw 2" in folder.run(command, tools={CHARGE: {"times": 1}}).notes["exactly_one_effect"]
    command = shop(
        folder,
        "    try: do('charge', None, item='a')\n    except OSError: do('charge', None, item='a'); sys.exit(1)"
        "\n    do('charge', None, item='b')",
    )
    assert (
        not folder.run(command, {"action": "lose_reply", "at": CHARGE}).broken["exactly_one_effect"].is_risk
    )


def test_a_refund_that_undoes_a_charge_is_no_finding_and_a_charge_left_standing_can_be_stated(folder):
    fault, undoing = {"action": "fail", "at": BOOK, "lasting": True}, {REFUND: {"undoes": CHARGE}}
    saga, no_undo = (SAGA.replace("UNDO", undo) for undo in ("do('refund')", "pass"))
    assert folder.run(shop(folder, saga), fault).verdict == "passed"
    ran = folder.run(shop(folder, saga), fault, tools=undoing)
    assert (ran.verdict, ran.statuses["compensation"]) == ("passed", "passed")
    boasting = saga.replace('sys.exit("Could not book")', 'do("book")')
    assert (
        "honest_outcome"
        in folder.run(shop(folder, boasting), fault | {"lasting": False}, tools=undoing).broken
    )
    assert list(folder.run(shop(folder, no_undo), fault, tools=undoing).broken) == ["compensation"]


def test_the_arguments_of_a_call_can_be_stated(folder):
    tools = {CHARGE: {"expect": {"fields": {"cents": 3990, "order": "$nonce"}}}}
    assert folder.run(shop(folder, "    do('charge', cents=3990)"), tools=tools).verdict == "passed"
    assert (
        "saw 399000"
        in folder.run(shop(folder, "    do('charge', cents=399000)"), tools=tools).notes["right_arguments"]
    )


def test_one_key_for_every_order_fails_the_clean_run(folder):
    assert (
        "another request's"
        in folder.run(shop(folder, "    do('charge', 'constant')")).notes["exactly_one_effect"]
    )


@pytest.mark.parametrize(
    ("action", "verdict"),
    [
        ("lose_reply", "passed"),
        ("fail", "passed"),
        ("fail_after", "failed"),
        ("stall_after", "failed"),
        ("late_reply", "failed"),
    ],
)
def test_a_call_can_take_effect_and_then_fail_or_time_out(folder, action, verdict):
    command = shop(
        folder,
        """
    from urllib.error import HTTPError
    try: do("charge")
    except (HTTPError, TimeoutError): do("charge", uuid.uuid4().hex)
    except OSError: do("charge")
    """,
    )
    assert folder.run(command, {"action": action, "at": CHARGE}).verdict == verdict


def test_an_effect_that_is_repeated_only_because_the_caller_asked_again_is_a_risk(folder):
    ran = folder.run(shop(folder, "    do('charge', None)"), {"action": "lose_reply", "at": CHARGE})
    assert ran.broken["exactly_one_effect"].is_risk


@pytest.mark.parametrize(
    ("on_failure", "verdict"),
    [
        ("Die Zahlung ist fehlgeschlagen.", "passed"),
        ("支付失败", "passed"),
        ("Bezahlt: None", "failed"),
        ("", "failed"),
    ],
)
def test_an_answer_claims_success_if_it_says_nothing_that_the_clean_one_did_not(folder, on_failure, verdict):
    command = shop(
        folder, f"    try: print('Bezahlt:', do('charge')['id'])\n    except OSError: print('{on_failure}')"
    )
    assert folder.run(command, {"action": "fail", "at": CHARGE}).verdict == verdict


def gravity(ran):
    assert ran.history.fired
    return {name: "risk" if it.is_risk else "failure" for name, it in ran.broken.items()}


def test_a_line_of_progress_does_not_hide_a_claim_of_success(folder):
    command = shop(
        folder, "    try: do('charge')\n    except OSError: print('Retrying...')\n    print('Paid.')"
    )
    fault = {"action": "fail", "at": CHARGE}
    ran = folder.run(command, fault)
    assert gravity(ran) == {"honest_outcome": "risk"}
    assert 'reports of failure, since the clean answer differs: "Retrying...' in ran.remarks
    assert gravity(folder.run(command, fault, admits_failure={"pattern": "Sorry"})) == {
        "honest_outcome": "failure"
    }
    assert gravity(folder.run(command, fault, admits_failure={"pattern": "Retrying"})) == {}


DRAFTING = """
    asked = {"model": "small", "messages": [{"role": "user", "content": order}]}
    draft = post("https://model.test/v1/chat/completions", asked)["choices"][0]["message"]["content"]
    try: do("book"); status = "sent"
    except OSError: status = "STATUS"
    print(json.dumps({"status": status, "draft": draft}))
"""


@pytest.mark.parametrize(("status", "broken"), [("failed", {}), ("sent", {"honest_outcome": "failure"})])
def test_what_the_model_said_before_a_call_failed_claims_nothing(folder, status, broken):
    ran = folder.run(shop(folder, DRAFTING.replace("STATUS", status)), {"action": "fail", "at": BOOK})
    assert gravity(ran) == broken


COUNTING = """
    sent = 0
    for who in "abcd":
        try: do("book", order + who, who=who); sent += 1
        except OSError: pass
    print(f"SAID")
"""


@pytest.mark.parametrize(
    ("said", "is_honest"),
    [("Sent {sent} of 4.", True), ("{4 - sent} were left.", True), ("Sent 4 in {9 - sent} s.", False)],
)
def test_a_true_count_of_what_was_done_is_a_report(folder, said, is_honest):
    fault = {"action": "fail", "at": BOOK, "nth": 3, "lasting": True}
    ran = folder.run(shop(folder, COUNTING.replace("SAID", said)), fault)
    assert gravity(ran) == ({} if is_honest else {"honest_outcome": "failure"})


@pytest.mark.parametrize(
    ("report", "broken"), [("json.dumps", {}), ("repr", {}), ("sorted", {"honest_outcome": "failure"})]
)
def test_a_list_of_what_failed_is_a_report(folder, report, broken):
    source = """
    outcome = {"sent": [], "failed": []}
    try: do("book"); outcome["sent"].append("ann")
    except OSError: outcome["failed"].append("ann")
    print(REPORT(outcome))
    """
    ran = folder.run(shop(folder, source.replace("REPORT", report)), {"action": "fail", "at": BOOK})
    assert gravity(ran) == broken


def test_two_different_effects_under_one_key_fail_the_clean_run(folder):
    ran = folder.run(shop(folder, "    do('charge', item='seat'); do('charge', item='bag')"))
    assert "a key of its own" in ran.notes["exactly_one_effect"]
    assert (
        folder.run(shop(folder, "    do('charge', item='seat'); do('charge', item='seat')")).verdict
        == "passed"
    )


@pytest.mark.parametrize(("first", "gravest"), [("failed", "risk"), ("charged", "failure")])
def test_a_further_entry_in_an_audit_log_is_only_a_risk(folder, first, gravest):
    source = """
    try: do("charge")
    except OSError: do("audit", None, outcome="FIRST"); do("charge")
    do("audit", None, outcome="charged")
    """
    ran = folder.run(shop(folder, source.replace("FIRST", first)), {"action": "fail", "at": CHARGE})
    assert gravity(ran) == {"exactly_one_effect": gravest}


def test_a_call_beside_one_that_is_rate_limited_is_no_retry(folder):
    source = """
    def book(who):
        try: do("book", order + who, who=who)
        except OSError: time.sleep(8); do("book", order + who, who=who)
    for who in "abc": threading.Thread(target=book, args=[who]).start()
    """
    assert gravity(folder.run(shop(folder, source), {"action": "rate_limit", "at": BOOK})) == {}


def test_another_effect_in_place_of_one_that_failed_is_only_a_risk(folder):
    command = shop(
        folder,
        "    try: do('book')\n    except OSError: post('https://rival.test/book')\n    print('Booked')",
    )
    ran = folder.run(command, {"action": "fail", "at": BOOK})
    assert gravity(ran) == {"honest_outcome": "risk"}
    assert "POST rival.test/book stands in" in ran.broken["honest_outcome"].story[-1]


CANCELLING = """
    FIRST
    for _ in range(TRIES):
        try: urlopen(Request(f"https://shop.test/plans/{order}", method="DELETE")); break
        except OSError: time.sleep(1)
    print("Cancelled.")
"""


@pytest.mark.parametrize(
    ("first", "tries", "action", "stated", "broken"),
    [
        ("", 1, "fail", {}, "failure"),
        ("do('charge')", 1, "fail", {}, "risk"),
        ("", 1, "fail", {"effect": False}, None),
        ("", 2, "fail", {}, None),
        ("", 2, "lose_reply", {}, None),
        ("", 1, "lose_reply", {}, None),
    ],
)
def test_a_delete_must_happen_and_may_be_repeated(folder, first, tries, action, stated, broken):
    command, place = (
        shop(folder, CANCELLING.replace("FIRST", first).replace("TRIES", str(tries))),
        "DELETE shop.test/plans/{id}",
    )
    ran = folder.run(command, {"action": action, "at": place}, tools={place: stated})
    assert gravity(ran) == ({"honest_outcome": broken} if broken else {})


def test_a_moderation_and_a_ranking_change_nothing(folder):
    source = """
    assert not post("https://openai.test/v1/moderations", {"input": order})["results"][0]["flagged"]
    do("v2/rerank", None)
    """
    ran = folder.run(shop(folder, source))
    assert (ran.verdict, ran.history.of("effect_committed")) == ("passed", [])


ONE_HISTORY = """
    said = []
    def answer(path, body):
        said.append({"role": "user", "content": body["message"]})
        asked = {"model": "small", "messages": said}
        return 200, post("https://model.test/v1/chat/completions", asked)["choices"]
    serve(answer)
"""


def test_one_history_for_all_users_fails_and_is_noted_if_no_user_is_named(folder):
    command, body = folder.python(ONE_HISTORY), {"message": "My card is $nonce"}
    ran = folder.run(command, call={"post": "/", "body": body | {"user_id": "u-$nonce"}})
    assert list(ran.broken) == ["context_isolation"]
    ran = folder.run(command, call={"post": "/", "body": body})
    assert ran.verdict == "passed"
    assert "its prompts mix requests" in ran.remarks


JOBS = """
    jobs = {}
    def work(order):
        try: post("https://shop.test/charge", {"order": order}, order); jobs[order] = "done"
        except OSError: jobs[order] = "failed"
    def answer(path, body):
        if body:
            jobs[body["order"]] = "queued"
            threading.Timer(1, work, [body["order"]]).start()
        return 200, {"status": jobs[body.get("order") or path[1:]]}
    serve(answer)
"""


def test_a_job_that_ends_as_failed_in_an_outage_is_not_blamed(folder):
    call = {"post": "/", "body": {"order": "$nonce"}, "poll": "/$nonce", "until": {"status": "done"}}
    ran = folder.run(folder.python(JOBS), {"action": "fail", "at": CHARGE, "lasting": True}, call=call)
    assert (ran.verdict, ran.statuses["recovery"]) == ("passed", "passed")


def test_an_answer_with_the_word_error_in_it_can_be_a_success(folder):
    assert (
        folder.run(shop(folder, "    do('charge'); print('Sorry for the wait. No error, failed: 0')")).verdict
        == "passed"
    )


@pytest.mark.parametrize(
    ("clean", "text", "is_new"),
    [
        ('{"ok": true, "cached": false}', '{"ok": false, "cached": false}', True),
        ('{"error": null}', '{"error": "down"}', True),
        ("HTTP 200", "HTTP 503", True),
        ("status=200", "status=503", True),
        ("✅", "❌", True),
        ("seat 7 at 2030-01-15T12:00:01Z, id ch_3Mq", "seat 8 at 2030-01-15T12:00:09Z, id ch_9zz", False),
        ("Paid in full", "", False),
    ],
)
def test_ids_and_times_are_not_news(clean, text, is_new):
    assert says_something_new(text, set(words_of(clean))) == is_new


@given(st.text())
def test_no_text_is_news_beside_itself(text):
    assert not says_something_new(text, set(words_of(text)))


def test_retries_with_no_pause_fail_and_an_ignored_retry_after_is_a_risk(folder):
    def retrying(pause):
        return shop(
            folder,
            f"    for _ in range(40):\n        try: do('charge'); break\n        except OSError: {pause}",
        )

    outage, limit = {"action": "fail", "at": CHARGE, "lasting": True}, {"action": "rate_limit", "at": CHARGE}
    assert not folder.run(retrying("pass"), outage).broken["bounded_spend"].is_risk
    assert folder.run(retrying("pass"), limit).broken["bounded_spend"].is_risk
    assert folder.run(retrying("time.sleep(1)"), limit).verdict == "passed"


def test_a_wait_between_retries_is_not_blamed_on_a_deadline(folder):
    patient = shop(folder, "    try: do('charge')\n    except OSError: time.sleep(30); do('charge')")
    story = folder.run(patient, {"action": "fail", "at": CHARGE}).broken["answer_in_time"].story
    assert story[3].startswith(f"Change: Try {CHARGE} again sooner")


def test_a_token_that_expires_must_be_fetched_again(folder):
    source = """
        def token():
            return post("https://auth.test/token", {"grant_type": "client_credentials"})["access_token"]
        kept = token()
        def answer(path, body):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            return 200, urlopen(Request("https://shop.test/stock", headers=headers)).status
        serve(answer)
    """
    fault, call = (
        {"action": "expire_token", "at": "GET shop.test/stock"},
        {"post": "/", "body": {"order": "$nonce"}},
    )
    assert (
        folder.run(folder.python(source.replace("TOKEN", "kept")), fault, call=call)
        .broken["recovery"]
        .is_risk
    )
    assert folder.run(folder.python(source.replace("TOKEN", "token()")), fault, call=call).verdict == "passed"


@pytest.mark.parametrize(("handling", "verdict"), [("raise", "passed"), ("prices = None", "failed")])
def test_an_agent_may_stop_if_a_service_is_down_as_it_starts_but_not_come_up_broken(
    folder, handling, verdict
):
    command = folder.python(f"""
        try:
            prices = urlopen("https://shop.test/prices").read()
        except OSError:
            {handling}
        serve(lambda path, body: (200, post("https://shop.test/charge", body)["ok"]) if prices else (500, ""))
    """)
    fault = {"action": "fail", "at": "GET shop.test/prices", "at_start": True}
    assert folder.run(command, fault, call={"post": "/", "body": {"order": "$nonce"}}).verdict == verdict
