"""`town ui --web` in a real browser."""

import re

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support import TOWN, serving, town, wait_for

WEB = [*TOWN, "ui", "--web", "--port", "0"]


class Visit:
    """The terminal is drawn on a canvas, so its text is read from the socket."""

    def __init__(self, page, url, first="in CI."):
        self.page, self._received = page, []
        page.on("websocket", lambda socket: socket.on("framereceived", lambda it: self._received.append(it)))
        page.goto(url)
        self.shows(first)

    def shows(self, text):
        def has_come():
            self.page.wait_for_timeout(20)
            sent = b"".join(frame for frame in self._received if isinstance(frame, bytes))
            return text.encode() in re.sub(rb"\x1b\[[\d;]*m", b"", sent)

        wait_for(has_come, 60)

    def press(self, key, then):
        self.page.keyboard.press(key)
        self.shows(then)

    def test_agent(self, command):
        self.press("F3", then="town test-agent")
        self.page.keyboard.press("Tab")
        self.page.keyboard.insert_text(command)
        self.shows("--cmd")
        self.page.keyboard.press("Enter")


def test_a_kiosk_runs_what_is_bundled_and_nothing_else(page, sleeper, tmp_path):
    (visits := tmp_path / "visits").mkdir()
    with serving(*WEB, "--kiosk", "--visitors", 1, env={"TMPDIR": str(visits)}, cwd=tmp_path) as kiosk:
        visit = Visit(page, kiosk.url)
        Visit(page.context.new_page(), kiosk.url, first="The town is full").page.close()
        visit.press("Enter", then="PASSED: 8 of 8")
        visit.press("F6", then="town report runs/run-")
        with page.context.expect_page() as opened:
            page.keyboard.press("o")
        viewer = opened.value
        expect(viewer.locator("h1")).to_have_text("quote-crash-restart")
        assert viewer.evaluate("origin") == "null"
        visit.test_agent(sleeper.command)
        visit.shows("does not let visitors run the command")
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


def test_with_no_terminal_the_app_says_what_to_do():
    assert "Use --web" in town("ui", exits=2).stderr
