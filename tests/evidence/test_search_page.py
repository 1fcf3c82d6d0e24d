"""The page that a search leaves, in a real browser."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.surround.rig import Folder
from town.evidence.bundle import open_bundle
from town.evidence.viewer import comparison

MARKUP = "</script><img src=x onerror=alert(1)>"
SECRET = "sk-live-5f1c9a7e03b2d846"
RETRIES = f"""
try:
    post("http://pay.test/charge", {{"order": sys.argv[1]}})
except OSError:
    post("http://pay.test/charge", {{"order": sys.argv[1]}})
print({MARKUP!r}, os.environ["PAY_KEY"])
"""

expect.set_options(timeout=60_000)


@pytest.fixture
def search(browser, cli):
    """Search, and open the page on a phone. Any error, dialog or request that it causes fails the test."""
    page, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
    for happening in ("pageerror", "console", "dialog"):
        page.on(happening, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_page(*words, exits):
        report = cli("explore", "--json", *words, exits=exits)
        page.goto(Path(report["page"]).absolute().as_uri())
        expect(page.locator("#notes li").last).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        return page, report

    yield open_page
    page.close()
    assert trouble == []


def test_a_double_charge_is_shown_beside_the_clean_run_and_in_the_grid(search, tmp_path, monkeypatch):
    monkeypatch.setenv("PAY_KEY", SECRET)
    folder = Folder(tmp_path / "agent")
    file = folder.profile(folder.python(RETRIES), env={"PAY_KEY": "$PAY_KEY"})
    (tmp_path / "known.yaml").write_text("known_failures: [exactly_one_effect]")
    page, report = search(file, "--trials", "2", "--baseline", "known.yaml", exits=0)
    expect(page.locator("#verdict")).to_have_text("passed")
    expect(page.locator("#finding-1 > summary")).to_contain_text("known failure")
    expect(page.locator(".parting + tr")).to_contain_text("POST pay.test/charge: lose_reply")
    expect(page.locator(".differs td:last-child", has_text="took effect")).to_have_count(1)
    expect(page.locator(".differs td:first-child:not(:empty)")).to_have_count(0)
    expect(page.locator("#finding-1")).to_contain_text(MARKUP)
    assert SECRET not in Path(report["page"]).read_text()
    expect(page.locator("#grid a")).to_have_text(["1", "1"])
    expect(page.get_by_label("not tried")).to_have_count(report["single_faults"] - 2)
    page.locator("#finding-1 > summary").click()
    page.locator("#grid a").first.click()
    expect(page.locator(".parting")).to_be_visible()


def test_a_long_lab_run_is_cut_around_its_first_difference_and_keeps_its_evidence(search, monkeypatch):
    monkeypatch.setattr(comparison, "_BEFORE_MAX", 1)
    monkeypatch.setattr(comparison, "_AFTER_MAX", 2)
    page, report = search("voting", "--layer", "auth=plain.v1", "--trials", "60", "--jobs", "1", exits=1)
    found = report["counterexample"]
    expect(page.locator("#finding-1 .parting + tr")).to_contain_text("message dropped")
    expect(page.locator("#finding-1 .aside").first).to_contain_text("alike in both")
    cited = {event for stage in found["stages"] for event in stage["evidence"]}
    assert set(page.locator("#finding-1 .proof em").all_text_contents()) == cited
    clean, faulted = (open_bundle(Path(found[key])).profile for key in ("clean_bundle", "bundle"))
    assert (clean.get("faults", []), clean["seed"]) == ([], faulted["seed"])


def test_a_search_that_finds_nothing_shows_what_it_tried(search):
    page, _ = search("quote-clean", "--trials", "2", exits=0)
    expect(page.locator("#found")).to_be_hidden()
    expect(page.get_by_label("survived")).to_have_count(2)
    expect(page.locator("#grid tbody th", has_text="seller's ack 1")).to_be_visible()


def test_a_clean_run_that_fails_is_shown_alone(search):
    page, _ = search("--", sys.executable, "-c", "raise SystemExit(3)", exits=1)
    expect(page.locator("#subtitle")).to_have_text("fix the clean run first")
    expect(page.locator(".runs th")).to_have_text(["The clean run"])
    expect(page.locator("#tried")).to_be_hidden()
