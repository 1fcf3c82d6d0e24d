"""The viewer, in a real browser."""

import json
import re
import shlex
import sys
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.evidence.samples import GOLDEN, MARKUP, as_nanda_town, edit, run, with_markup
from tests.support import ROOT
from town.evidence.bundle import open_bundle
from town.evidence.viewer import chunks

CROWD = """
name: crowd
agents:
  - {name: box, role: ballot_box, config: {choices: [a, b]}}
  - {name: voter, role: voter, count: 600, config: {choice: a}}
faults:
  - {action: duplicate, kind: ballot, nth: 590}
"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowd")
    (folder / "crowd.yaml").write_text(CROWD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOWN_HOME", str(folder / "home"))
        return open_bundle(run(folder, "run", folder / "crowd.yaml"))


@pytest.fixture
def view(browser, cli, tmp_path):
    """Open a bundle's page. Any error, dialog or request that the page causes fails the test."""
    page, trouble = browser.new_page(), []
    for happening in ("pageerror", "console", "dialog"):
        page.on(happening, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_page(bundle, *options, exits=0):
        cli("visualize", bundle, "--out", "page.html", *options, exits=exits)
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator("#rows")).to_have_attribute("aria-busy", "false")
        return page

    yield open_page
    page.close()
    assert trouble == []


def event_ids(page, selector="#rows > li"):
    expect(page.locator("#rows")).to_have_attribute("aria-busy", "false")
    return page.locator(selector).evaluate_all("items => items.map(item => item.dataset.event)")


def test_a_crash_is_drawn_with_its_lease_its_outage_and_towns_try_of_its_fence(view, bundle):
    page, events = view(bundle), list(open_bundle(bundle).events())
    expect(page.locator("#verdict")).to_have_text("passed")
    expect(page.locator("#lanes b")).to_have_text(["buyer", "town", "seller"])
    assert event_ids(page) == [event.event_id for event in events]
    for selector, kinds in {
        ".lease.begins": ["message_claimed"] * 3,
        ".lease.ends": ["claim_expired", "ack_recorded", "ack_recorded"],
        ".down.begins": ["participant_crashed"],
        ".down.ends": ["participant_restarted"],
        ".mark:has-text('stale fence tried')": ["stale_fence_rejected"],
        ".arrow.lost": [],
    }.items():
        drawn = event_ids(page, f"#rows > li:has({selector})")
        assert [event.kind for event in events if event.event_id in drawn] == kinds


def test_the_keyboard_goes_from_a_stage_to_its_evidence_and_through_the_filters(view, bundle):
    page, opened = view(bundle), open_bundle(bundle)
    stage = opened.result.stages[1]
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(f"[data-event={stage.evidence[0]}] .row")).to_be_focused()
    assert sorted(event_ids(page, "#rows .cited")) == sorted(stage.evidence)
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".record")).to_contain_text(list(opened.events())[-2].event_id)
    page.keyboard.type("/QUOTE_RESPONSE")
    expect(page.locator("#rows .what strong")).to_have_text(["message accepted", "message claimed"])
    page.keyboard.press("Escape")
    page.get_by_label("Faults only").check()
    page.get_by_label("Agent", exact=True).fill("buyer")
    expect(page.locator("#status")).to_have_text("No event matches.")
    page.get_by_label("Agent", exact=True).fill("seller")
    faults = ["fault injected", "participant crashed", "claim expired", "stale fence rejected"]
    expect(page.locator("#rows .what strong")).to_have_text(faults)
    page.get_by_label("Faults only").uncheck()
    page.get_by_label("Messages only").check()
    expect(page.locator("#rows .arrow b")).to_have_text(
        ["quote_request", "quote_request", "quote_request", "quote_response", "ack processed"]
    )


def kinds_drawn(page, selector):
    return page.locator(f"#rows > li:has({selector}) .what strong").all_inner_texts()


def test_a_live_sellers_stale_ack_is_its_own_and_received_keeps_its_lease(view, bundle):
    def add_acks(events):
        stale = next(it for it in events if it["kind"] == "stale_fence_rejected")
        ack = next(it for it in events if (it["kind"], it["observer"]) == ("ack_recorded", "seller"))
        early = ack | {"event_id": "early", "detail": ack["detail"] | {"status": "received"}}
        events[events.index(ack) : events.index(ack)] = [stale | {"event_id": "own"}, early]

    edit(bundle / "events.jsonl", add_acks)
    page = view(bundle, exits=1)
    assert event_ids(page, "#rows > li:has(.arrow.lost.left)") == ["own"]
    assert "early" in event_ids(page, "#rows > li:has(.lease:not(.ends))")
    page.get_by_label("Search events").fill("stale fence tried")
    assert len(event_ids(page)) == 1


@pytest.mark.parametrize("action", ["kill", "terminate"])
def test_a_killed_command_sends_nothing_and_is_down_until_its_next_request(view, tmp_path, action):
    profile = {
        "kind": "surround",
        "format": 1,
        "name": "support",
        "command": shlex.join([sys.executable, str(ROOT / "examples/surround/support.py"), "Refund $nonce"]),
        "call": "command",
        "tools": {"POST payments.test/refunds": {"effect": True}},
        "faults": [{"action": action, "at": "POST payments.test/refunds"}],
    }
    (file := tmp_path / "killed.yaml").write_text(json.dumps(profile))
    page = view(run(tmp_path, "run", file, exits=1))
    assert kinds_drawn(page, ".down") == ["agent killed", "answer received", "send message", "request sent"]
    assert kinds_drawn(page, ".down ~ .arrow") == ["request sent"]
    fired, killed = (page.locator(f".mark:has(b:text-is('{label}'))") for label in (action, "killed"))
    assert fired.bounding_box()["x"] == killed.bounding_box()["x"]


def test_esc_after_a_click_in_a_record_closes_it_and_keeps_the_search(view, bundle):
    page = view(bundle)
    page.get_by_label("Search events").fill("lease lost")
    assert len(event_ids(page)) == 1
    page.locator(".row").click()
    page.locator(".record pre").click()
    page.keyboard.press("Escape")
    expect(page.get_by_label("Search events")).to_have_value("lease lost")
    expect(page.locator(".record")).to_have_count(0)


def test_a_failure_opens_with_its_evidence_marked_in_either_theme(view, original):
    page = view(original("path"))
    expect(page.locator("#stages [aria-pressed=true]")).to_contain_text("semantic_result")
    expect(page.locator("#rows .cited")).to_contain_text("4090")
    light, dark = "rgb(255, 255, 255)", "rgb(15, 19, 24)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_a_surrounded_agents_tools_and_model_get_lanes(view):
    page = view(GOLDEN / "town-surround-1")
    expect(page.locator("#lanes b")).to_have_text(["town-requester", "agent", "model", "charge"])
    expect(page.locator("#rows .fault .mark")).to_have_text("lose_reply")


@pytest.mark.parametrize(
    ("version", "arrows"), [(1, ["agent card", "first-1", "call 1"]), (2, ["first", "call 1", "call 1"])]
)
def test_a_request_comes_before_the_calls_that_it_causes_and_an_answer_is_one(view, version, arrows):
    page = view(GOLDEN / f"town-surround-{version}")
    assert page.locator("#rows .arrow b").all_inner_texts()[:3] == arrows
    assert not any("no answer" in label for label in page.locator("#rows b").all_inner_texts())


def test_a_killed_worker_is_the_one_that_is_drawn_down(view):
    page = view(GOLDEN / "town-pool-1")
    [victim] = [
        it.detail["agent"] for it in open_bundle(GOLDEN / "town-pool-1").events() if "killed" in it.kind
    ]
    lane, down = page.locator("#lanes b", has_text=victim).bounding_box(), page.locator(".down.begins")
    assert lane["x"] < down.bounding_box()["x"] < lane["x"] + lane["width"]
    assert page.locator("#lanes b").evaluate_all(
        "heads => heads.every(it => it.scrollWidth <= it.clientWidth)"
    )


def test_a_row_is_found_by_its_own_words_and_a_name_by_a_part(view, bundle):
    page, kinds = view(bundle), {it.event_id: it.kind for it in open_bundle(bundle).events()}
    for typed, found in {
        "participant crashed": ["participant_crashed"],
        "attempt: 2": ["message_claimed", "ack_recorded"],
        "lease lost": ["claim_expired"],
    }.items():
        page.get_by_label("Search events").fill(typed)
        assert [kinds[event_id] for event_id in event_ids(page)] == found
    page.locator(".row").click()
    page.keyboard.press("Escape")
    expect(page.locator(".record")).to_have_count(0)
    expect(page.get_by_label("Search events")).to_have_value("lease lost")
    page.locator("#lanes").get_by_role("button", name="seller").click()
    of_seller = event_ids(page)
    assert 1 < len(of_seller) < len(kinds)
    page.get_by_label("Agent", exact=True).fill("SELL")
    assert event_ids(page) == of_seller
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Search events")).to_have_value("lease lost")


def test_one_agents_outage_does_not_darken_its_roles_lane(view, tmp_path):
    (file := tmp_path / "few.yaml").write_text(
        CROWD.replace("600", "9").replace(
            "duplicate, kind: ballot, nth: 590", "crash, agent: voter-2, at: 0.05, restart: 1"
        )
    )
    page = view(run(tmp_path, "run", file))
    expect(page.locator("#rows .crash b")).to_have_text("killed voter-2")
    expect(page.locator("#rows .down")).to_have_count(0)


def test_the_page_says_how_far_its_bundle_verified(view, copy_of):
    page = view(as_nanda_town(copy_of("track")), "--integrity-only")
    expect(page.locator("#checked")).to_contain_text("replay not checked")
    expect(page.locator("#verdict")).to_have_text("claims passed")
    edit((forged := copy_of("path")) / "result.json", lambda it: it.update(verdict="passed"))
    page = view(forged, exits=1)
    expect(page.locator("#verdict")).to_have_text("claims passed")
    expect(page.locator("#problems")).to_contain_text("result.json: has changed")


def test_markup_is_shown_as_text_and_long_numbers_keep_their_digits(view, bundle):
    page = view(with_markup(bundle))
    page.locator(".row").last.click()
    for place in ("h1", "#stages", "#lanes", ".row >> nth=-1"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".record")).to_contain_text(str(2**63 - 1))
    assert page.locator("img").count() == 0


def test_a_bundle_cannot_steer_the_page_onto_another_file(cli, bundle, tmp_path):
    (bundle / "town.html").symlink_to(tmp_path / "precious")
    assert "town.html: is a symbolic link" in cli("visualize", bundle, exits=1)


def test_a_big_run_has_an_overview_that_drills_down(view, crowd):
    page, events = view(crowd.path), list(crowd.events())
    assert len(events) > 2 * chunks.EVENTS_PER_CHUNK
    expect(page.locator("#summarised")).to_contain_text(
        f"{len(events):,} events among 601 agents. All of them"
    )
    page.locator(".row").first.click()
    page.locator("#more").click()
    assert event_ids(page) == [event.event_id for event in events[:400]]
    expect(page.locator(".record")).to_have_count(1)

    for tally in page.locator(".tally").first.locator("button").all_inner_texts():
        kind, count = tally.strip().rsplit("\n", 1)
        assert Counter(event.kind for event in events)[kind.replace(" ", "_")] == int(count.replace(",", ""))
    page.locator(".tally button", has_text="message duplicated").click()
    [duplicated] = [event.event_id for event in events if event.kind == "message_duplicated"]
    assert event_ids(page) == [duplicated]
    page.locator(".row").click()
    page.get_by_text("Show the events around it").click()
    assert event_ids(page).index(duplicated) == 10
    expect(page.locator("#lanes")).to_contain_text("voter (role)")

    bar = page.locator("#bars button").last
    bar.click()
    assert len(event_ids(page)) == min(
        200, int(re.search(r"([\d,]+) event", bar.get_attribute("title"))[1].replace(",", ""))
    )
    page.get_by_label("Search events").fill("duplicated")
    assert event_ids(page) == []
    page.locator("#limits button").click()
    assert event_ids(page) == [duplicated]
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Agent", exact=True).fill("voter-599")
    named = [e.event_id for e in events if "voter-599" in (e.observer, e.subject, *e.detail.values())]
    assert event_ids(page) == named != []


def test_past_its_size_limit_the_page_keeps_what_stages_cite_and_says_so(view, crowd, monkeypatch):
    monkeypatch.setattr(chunks, "PACKED_BYTES_MAX", 1)
    monkeypatch.setattr(chunks, "EVENTS_PER_CHUNK", 100)
    page = view(crowd.path)
    expect(page.locator("#summarised")).to_contain_text("this page holds only")
    page.get_by_label("Search events").fill("voter-300")
    expect(page.locator("#status")).to_contain_text("that this page lacks")
    for index, stage in enumerate(crowd.result.stages):
        if stage.evidence:
            page.locator("#stages button").nth(index).click()
            assert sorted(event_ids(page)) == sorted(stage.evidence)
