import json
import shutil
import signal
import sys
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.evidence import samples
from tests.support import program
from town.cli import main


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Each mode's bundle, made once and never changed. Another home than the tests' signs it."""

    @cache
    def make(mode):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TOWN_HOME", str(tmp_path_factory.mktemp("makers-home")))
            return getattr(samples, mode)(tmp_path_factory.mktemp(mode))

    return make


@pytest.fixture
def copy_of(original, tmp_path):
    def copy(mode, into="runs"):
        return shutil.copytree(original(mode), tmp_path / into / original(mode).name)

    return copy


@pytest.fixture
def bundle(copy_of):
    return copy_of("track")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `town` in this process. Gives all that it printed or, with --json, the value on stdout."""
    monkeypatch.chdir(tmp_path)
    install = signal.signal  # The Lab needs its timer, and pytest keeps its own handlers for the rest.
    monkeypatch.setattr(signal, "signal", lambda it, handler: it == signal.SIGVTALRM and install(it, handler))

    def run(*args, exits=0):
        monkeypatch.setattr(sys, "argv", ["town", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == exits, out + err
        return json.loads(out) if "--json" in args else out + err

    return run


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))
