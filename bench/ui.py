"""The terminal app on a real pseudo-terminal: how soon it is ready, and how it answers keys during a run."""

import os
import pty
import select
import statistics
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import TOWN, Figure, median_of

_CROWD = """
name: crowd
agents:
  - {name: box, role: ballot_box, config: {choices: [a, b]}}
  - {name: voter, role: voter, count: %d, config: {choice: a}}
"""
_F2, _END = "\x1bOQ", "\x1b[F"


class _Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.shown = b""

    def seconds_until(self, text: str, keys: str = "") -> float:
        started, start = time.perf_counter(), len(self.shown)
        os.write(self._descriptor, keys.encode())
        while text.encode() not in self.shown[start:]:
            if time.perf_counter() > started + 30:
                raise TimeoutError(f"{text!r} never showed")
            if select.select([self._descriptor], [], [], 1)[0]:
                self.shown += os.read(self._descriptor, 1 << 16)
        return time.perf_counter() - started


@contextmanager
def _opened(folder: str) -> Iterator[tuple[_Terminal, float]]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    env = os.environ | {"TERM": "xterm-256color", "TOWN_HOME": f"{folder}/home"}
    started, terminal = time.perf_counter(), _Terminal(ours)
    with subprocess.Popen([TOWN], cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as app:
        try:
            terminal.seconds_until("Press Enter")
            yield terminal, time.perf_counter() - started
        finally:
            app.kill()
            os.close(theirs)
            os.close(ours)


def _ready_s(folder: str) -> float:
    with _opened(folder) as (_, ready_s):
        return ready_s


def _echoes_s(folder: str, agents: int) -> list[float]:
    """From each key that is typed during the run to its showing."""
    Path(folder, "crowd.yaml").write_text(_CROWD % agents)
    with _opened(folder) as (terminal, _):
        for text, keys in [("killed holding", _F2), ("quote-lost-ack", "\r"), ("my-town", _END + "\r")]:
            terminal.seconds_until(text, keys)
        terminal.seconds_until("Running", "\tcrowd.yaml\r")
        echoes: list[float] = []
        while b"PASSED" not in terminal.shown:
            mark = chr(ord("Ā") + len(echoes))
            echoes.append(terminal.seconds_until(mark, mark))
            time.sleep(0.05)
        return echoes


def run(quick: bool) -> Iterable[Figure]:
    agents = 2_000 if quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        ready_s = median_of(3 if quick else 9, lambda: _ready_s(folder))
        yield Figure("bare town, to its first full screen", "s", ready_s, target="1 s", met=ready_s <= 1)
        echoes = _echoes_s(folder, agents)
        note = f"slowest of {len(echoes)} keys; the median is {statistics.median(echoes) * 1000:.0f} ms"
        work = f"a key shows during a {agents:,}-agent run"
        yield Figure(work, "ms", max(echoes) * 1000, target="200 ms", met=max(echoes) <= 0.2, note=note)
