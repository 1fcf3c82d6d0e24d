import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import is_running, program, wait_for

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """Any script error, dialog or request to another host fails the test."""
    context, trouble = browser.new_context(viewport={"width": 1100, "height": 700}), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: trouble.append(str(error.error)))
    context.on("dialog", lambda dialog: trouble.append(dialog.message))
    context.on(
        "request", lambda it: it.url.startswith(("http://127.0.0.1:", "data:")) or trouble.append(it.url)
    )
    yield context.new_page()
    context.close()
    assert trouble == []


class Sleeper:
    """An agent that never joins, and says which processes it and the Town that started it are."""

    def __init__(self, folder):
        self._file = folder / "pids"
        (folder / "sleeper.py").write_text(
            "import os, pathlib, time\n"
            f"pathlib.Path({str(self._file)!r}).write_text(str(os.getpid()))\n"
            "time.sleep(600)\n"
        )
        self.command = f"{sys.executable} {folder / 'sleeper.py'}"

    def started(self):
        self.pids = [wait_for(lambda: self._file.exists() and self._file.read_text())]
        for _ancestor in ("keeper", "forker of keepers", "town"):
            self.pids += subprocess.check_output(
                ["ps", "-o", "ppid=", "-p", self.pids[-1]], text=True
            ).split()

    def ended(self):
        return not any(map(is_running, self.pids))


@pytest.fixture
def sleeper(tmp_path):
    return Sleeper(tmp_path)
