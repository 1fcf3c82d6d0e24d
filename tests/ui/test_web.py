"""`town ui --web` in a real browser."""

from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support import ROOT, TOWN, serving, town, town_json, wait_for

WEB = [*TOWN, "ui", "--web", "--port", "0"]


class Visit:
    def __init__(self, page, url, first="in CI."):
        self.page = page
        page.goto(url)
        self.shows(first)

    def shows(self, text):
        expect(
            self.page.get_by_text(text).or_(self.page.locator("#screen", has_text=text)).first
        ).to_be_visible()

    def click(self, text):
        box = self.page.locator("#screen span", has_text=text).first.bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def press(self, key, then):
        self.page.keyboard.press(key)
        self.shows(then)

    def test_agent(self, command):
        self.press("F3", then="town explore -- COMMAND")
        self.page.keyboard.insert_text(command)
        self.press("Tab", then="sleeper.py")
        self.press("Enter", then="joins the Track")
        self.page.keyboard.press("End")
        self.page.keyboard.press("ArrowUp")
        self.press("Enter", then="--cmd")
        self.page.keyboard.press("Control+r")


def test_a_kiosk_runs_what_is_bundled_and_nothing_else(page, sleeper, tmp_path):
    (visits := tmp_path / "visits").mkdir()
    with serving(*WEB, "--kiosk", "--visitors", 1, env={"TMPDIR": str(visits)}, cwd=tmp_path) as kiosk:
        visit = Visit(page, kiosk.url)
        Visit(page.context.new_page(), kiosk.url, first="The town is full").page.close()
        visit.press("Enter", then="PASSED: 8 of 8")
        for refused in ("--identity", "F3", "F4"):
            expect(page.locator("#screen")).not_to_contain_text(refused)
        visit.press("F6", then="town report runs/run-")
        with page.context.expect_page() as opened:
            page.keyboard.press("o")
        viewer = opened.value
        expect(viewer.locator("h1")).to_have_text("quote-crash-restart")
        assert viewer.evaluate("origin") == "null"
        visit.press("F2", then="town run quote")
        page.keyboard.press("Tab")
        page.keyboard.insert_text(f"cmd:{sleeper.command}")
        visit.press("Enter", then="does not let visitors run the command")
        page.keyboard.press("Control+q")
        expect(page.get_by_text("This visit has ended")).to_be_visible()
        assert page.request.get(viewer.url).status == 404
    assert list(visits.iterdir()) == []
    assert not (tmp_path / "pids").exists()
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("ending", ["tab", "terminate", "kill"])
def test_the_full_app_needs_its_secret_and_no_run_outlives_a_visit(ending, page, sleeper, tmp_path):
    with serving(*WEB, cwd=tmp_path) as server:
        address = server.stdout.readline().split()[1]
        for wrong in ("/", "/é/"):
            assert page.request.get(server.url + wrong).status == 403
        for base, origin in [(f"{server.url}/", None), (address, "http://127.0.0.1:1")]:
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"ws{base[4:]}terminal", origin=origin, proxy=None)
        Visit(page, address).test_agent(sleeper.command)
        sleeper.started()
        page.close() if ending == "tab" else getattr(server, ending)()
        wait_for(sleeper.ended)


@pytest.fixture
def visit(page, tmp_path):
    with serving(*WEB, cwd=tmp_path) as server:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield partial(Visit, page, server.stdout.readline().split()[1])


def test_a_pasted_document_is_kept_until_it_is_taken(visit, page, tmp_path):
    def paste(text):
        page.evaluate("text => navigator.clipboard.writeText(text)", text)
        page.keyboard.press("Control+v")

    (tmp_path / "services/damaged").mkdir(parents=True)
    (tmp_path / "services/damaged/entry.json").write_text("{")
    visit = visit()
    visit.press("F5", then="unreadable")
    visit.press("Enter", then="Try this sample")
    paste("openapi: [3\n# 茶屋 é")
    visit.shows("# 茶屋 é")
    visit.press("Control+r", then="Not done: the pasted document, line")
    visit.press("Enter", then="# 茶屋 é")
    visit.press("Control+c", then="# 茶屋 é")
    page.keyboard.press("Control+a")
    paste((ROOT / "town/ui/sample-openapi.yaml").read_text())
    visit.press("Control+r", then="is pinned")
    visit.press("Control+c", then="Nothing is selected")
    expect(page.locator("#screen")).not_to_contain_text("Not done")


def test_evidence_keeps_its_selection_and_outlives_a_reload(visit, page, tmp_path):
    chosen = Path(town_json("run", "voting", cwd=tmp_path)["bundle"]).name
    page.add_init_script("open = () => null")  # As a browser that blocks popups answers.
    visit = visit()
    visit.press("5", then="VERIFIED")
    visit.click("F6 Evidence")
    visit.shows("simulated agents")
    town("run", "auction", cwd=tmp_path)
    visit.press("v", then="auction")
    visit.press("o", then=f"Viewer: runs/{chosen}/town.html")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the picture").click()
    expect(opened.value.locator("h1")).to_have_text("voting")


def test_with_no_terminal_the_app_says_what_to_do():
    assert "Use --web" in town("ui", exits=2).stderr
