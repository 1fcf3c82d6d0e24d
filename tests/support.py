"""Driving Town as its users do: by its command, in processes of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TOWN = [sys.executable, "-m", "town"]


def town(*args, cwd=None, env=None, exits=0, timeout=120):
    """Run a command, and check its exit code and that it printed no traceback."""
    done = subprocess.run(
        [*TOWN, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == exits, done.stdout + done.stderr
    assert "town: this is a bug" not in done.stderr, done.stderr
    return done


def town_json(*args, **options):
    return json.loads(town(*args, "--json", **options).stdout)


def statuses(result):
    """Stage name to status, from a result as JSON or a list of stages."""
    if isinstance(result, dict):
        return {stage["name"]: stage["status"] for stage in result["stages"]}
    return {stage.name: stage.status for stage in result}


@contextmanager
def serving(*argv, env=None, **popen_options):
    """Start a server that prints `listening on URL`. Yields the process, with the address as `.url`."""
    process = subprocess.Popen(
        list(map(str, argv)), env=os.environ | (env or {}), stdout=subprocess.PIPE, text=True, **popen_options
    )
    with process:
        try:
            line = process.stdout.readline()
            assert line.startswith("listening on "), line
            process.url = line.split()[-1]
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(20)
            finally:
                process.kill()


def wait_for(condition, timeout_s=30):
    """Poll until the condition gives something true, and return that."""
    give_up = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return found


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def missing(what):
    """A developer's laptop may lack a program. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name) or missing(name)
