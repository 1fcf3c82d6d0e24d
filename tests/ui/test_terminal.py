"""The app in a real terminal."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import time

import pytest

from tests.catalog.servers import FakeGitHub, http_server
from tests.support import ROOT, TOWN, program, town, wait_for

GREEN = "82;199;119"


class Terminal:
    def __init__(self, socket, folder):
        self._tmux = [program("tmux"), "-u", "-f", os.devnull, "-S", socket]
        self._folder = folder

    def tmux(self, *words):
        return subprocess.run(
            [*self._tmux, *map(str, words)], cwd=self._folder, capture_output=True, text=True
        ).stdout

    def open(self, columns=80, rows=24):
        script = f"unset COLUMNS LINES; {shlex.join(TOWN)}; echo exit code $?; read _"
        self.tmux(
            "set", "-g", "status", "off", ";", "new", "-d", "-x", columns, "-y", rows, "sh", "-c", script
        )
        self.shows("Press Enter", "in CI.", "─" * (columns - 2))

    def shows(self, *texts):
        try:
            wait_for(lambda: all(text in self.screen() for text in texts), 60)
        except AssertionError:
            pytest.fail(f"{texts} never showed:\n{self.screen()}")

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def press(self, *keys, then):
        self.tmux("send-keys", *keys)
        self.shows(*([then] if isinstance(then, str) else then))

    def app_pid(self):
        shell = self.tmux("display", "-p", "#{pane_pid}").strip()
        return int(subprocess.check_output(["pgrep", "-P", shell]))

    def test_agent(self, command):
        self.press("F3", then="town explore -- COMMAND")
        self.press(command, "Tab", then="sleeper.py")
        self.press("Enter", then="joins the Track")
        self.press("End", "Up", "Enter", then="--cmd")
        self.tmux("send-keys", "C-r")


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as short:
        terminal = Terminal(f"{short}/tmux", tmp_path)
        yield terminal
        terminal.tmux("kill-server")


def test_a_newcomer_breaks_auth_and_checks_the_evidence(terminal, tmp_path):
    terminal.open()
    terminal.press("End", "Enter", then="no evidence yet")
    terminal.press("4", then=["FAILED", "✗ containment", "--layer auth=plain.v1"])
    assert GREEN in terminal.screen("-e")
    (bundle,) = (tmp_path / "runs").iterdir()
    terminal.press("Down", "Enter", then=["VERIFIED", f"$ town verify runs/{bundle.name}"])
    terminal.press("F6", then=["capability_spoofing", f"$ town report runs/{bundle.name}"])
    with (bundle / "events.jsonl").open("a") as events:
        events.write("\n")
    terminal.press("v", then=["NOT VERIFIED", "events.jsonl"])
    terminal.press("C-q", then="exit code 0")


def test_the_first_screen_leads_to_a_finding_in_ones_own_agent(terminal, tmp_path):
    shutil.copy(ROOT / "examples/surround/support.py", tmp_path)
    terminal.open(120, 40)
    terminal.press("Enter", then="Type the command")
    terminal.press("Enter", then="Fill in this field")
    terminal.press(f"{sys.executable} support.py 'Refund $nonce'", "Tab", "Tab", "--trials 12", then="12 --")
    terminal.press("Enter", then=["FAILED: ", "FAILURE exactly_one_effect", "Idempotency-Key", "index.html"])
    terminal.press("F6", then="$ town report runs/explore-")
    terminal.press("F1", then="Press Enter")
    terminal.press("5", then="VERIFIED: judging the events again gives the recorded verdict, failed")


def test_the_forms_run_what_they_spell_on_a_large_screen(terminal, monkeypatch):
    github = FakeGitHub()
    github.files = {"[red]notes.md": b"hello"}
    with http_server(github) as url:
        monkeypatch.setenv("GITHUB_API_URL", url)
        terminal.open(200, 50)
        terminal.press("F4", then="import-pr NUMBER")
        terminal.press(
            "7", "Tab", "acme/town", "Enter", then=["is pinned", "[red]notes.md", "imported-untrusted"]
        )
    terminal.press("F5", then="onramp FILE")
    terminal.press("Enter", then="paste an OpenAPI")
    terminal.press("C-r", then=["paylite is pinned", "POST /charges", "Checks"])
    terminal.press("F2", then="killed holding the request")
    terminal.press("Tab", "[/b]", "Enter", then=["Not done: a command needs", "--agent 'seller=[/b]'"])
    seller = f"cmd:{sys.executable} {ROOT / 'examples/http_seller.py'}"
    terminal.press("C-u", then="Seller   scripted")
    terminal.press(seller, "Enter", then=["PASSED: 8 of 8", "✓ recovered_after_restart"])


def test_stages_fill_in_and_cancelling_leaves_nothing(terminal, sleeper, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    terminal.open()
    terminal.test_agent(sleeper.command)
    sleeper.started()
    terminal.shows("✓ accepted", "· claimed")
    assert GREEN not in terminal.screen("-e")
    terminal.press("Escape", then="Cancelled")
    assert sleeper.ended()
    assert list(tmp_path.glob("runs/*")) == []


def test_a_run_does_not_outlive_an_app_that_is_killed(terminal, sleeper, tmp_path):
    terminal.open()
    terminal.test_agent(sleeper.command)
    sleeper.started()
    os.kill(terminal.app_pid(), signal.SIGKILL)
    wait_for(sleeper.ended)
    assert list(tmp_path.glob("runs/*")) == []


def test_the_app_ends_when_a_stalled_terminal_closes(tmp_path):
    window, tty = os.openpty()
    env, screen = os.environ | {"TERM": "xterm"}, b""
    app = subprocess.Popen(TOWN, stdin=tty, stdout=tty, stderr=tty, cwd=tmp_path, env=env)
    try:
        while b"Quit" not in screen:
            screen += os.read(window, 65536)
        termios.tcflow(tty, termios.TCOOFF)
        for key in [b"\x1b[B", b"\x1b[A"] * 20:
            os.write(window, key)
            time.sleep(0.03)  # So that each key draws, and the app's output piles up.
        os.close(window)
        app.send_signal(signal.SIGHUP)
        assert app.wait(30) == -signal.SIGHUP
    finally:
        os.close(tty)
        app.kill()
        app.wait()


def test_a_late_failure_is_scrolled_into_sight(terminal, tmp_path):
    (tmp_path / "strict.py").write_text(
        "from town.lab import Violation, invariant\n"
        "@invariant('strict')\n"
        "def strict(trace):\n"
        "    raise Violation(trace.find('message_sent')[0], expected='silence', seen='chatter')\n"
    )
    town("run", "lossy_market", "--plugin", "strict.py", cwd=tmp_path, exits=1)
    terminal.open()
    terminal.tmux("resize-window", "-y", 14)
    terminal.press("F6", then="town report runs/sim-")
    terminal.press("C-r", then=["✗ strict", "chatter"])
    assert "discovery" not in terminal.screen()
