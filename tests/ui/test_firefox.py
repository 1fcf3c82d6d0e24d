"""Each page in Firefox, over WebDriver BiDi, since Playwright cannot drive the stock ESR release."""

import json
import subprocess
from itertools import count

import pytest
from websockets.sync.client import connect

from tests.evidence.samples import GOLDEN
from tests.support import TOWN, program, serving, town, wait_for

ENTER = "\ue007"


class Firefox:
    def __init__(self, socket):
        self.errors = []
        self._socket, self._ids = socket, count()
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self._tab = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(60)))["type"] == "event":
            if message["params"]["type"] == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, script):
        found = self.call(
            "script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True
        )
        return found["result"].get("value")

    def shows(self, selector, text):
        wait_for(lambda: text in self.evaluate(f"document.querySelector('{selector}').textContent"), 60)

    def type(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keys", "actions": presses}
        self.call("input.performActions", context=self._tab, actions=[keyboard])


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    # With no names, it can reach only the addresses that the tests give it.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    argv = [program("firefox-esr"), "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with (profile / "log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as process:
        try:
            wait_for(lambda: "BiDi listening on" in (profile / "log").read_text(), 60)
            address = (profile / "log").read_text().partition("BiDi listening on")[2].split()[0]
            with connect(f"{address}/session", proxy=None) as socket:
                yield (browser := Firefox(socket))
                assert browser.errors == []
        finally:
            process.terminate()


def test_the_viewer_draws_searches_and_goes_back(firefox, tmp_path):
    town("visualize", GOLDEN / "town-track-1", "--out", page := tmp_path / "town.html")
    firefox.open(page.as_uri())
    firefox.shows("#lanes", "buyertownseller")
    firefox.type("/participant crashed")
    firefox.shows("#status", "1 matching event")
    firefox.evaluate("history.back()")
    firefox.shows("#rows", "run finished")


def test_the_daemons_page_runs_a_task(firefox):
    with serving(*TOWN, "serve", "--port", 0, "--workers", 1) as daemon:
        firefox.open(daemon.url)
        firefox.shows("#numbers", "4")
        firefox.evaluate("document.querySelector('#args').focus()")
        firefox.type(ENTER)
        firefox.shows("#value", "1000")


def test_the_app_takes_keys_and_draws_a_run(firefox, tmp_path):
    with serving(*TOWN, "ui", "--web", "--kiosk", "--port", 0, cwd=tmp_path) as kiosk:
        firefox.open(kiosk.url)
        firefox.shows("#screen", "in CI.")
        firefox.type("3")
        firefox.shows("#screen", "PASSED")
