"""The `town` fixture. This file is also the whole of `pytest-town`, so it imports nothing of Town.

```python
def test_no_fault_breaks_the_agent(town):
    town.explore(command=[sys.executable, "main.py", "Refund order $nonce"]).assert_passed()
```
"""

from __future__ import annotations

import difflib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

_TOWN = [sys.executable, "-m", "town"] if __package__ else ["town"]
_FOLDER = pytest.StashKey[Path]()
_FAILED = pytest.StashKey[bool]()
_NAME_CHARACTERS_MAX = 80


@dataclass(frozen=True, repr=False)
class Run:
    json: dict[str, Any]
    """What the command prints with `--json`."""

    @property
    def verdict(self) -> str:
        return str(self.json["verdict"])

    @property
    def stages(self) -> dict[str, str]:
        """Each stage's status."""
        return {stage["name"]: stage["status"] for stage in self.json["stages"]}

    @property
    def bundle(self) -> Path:
        return Path(self.json["bundle"])

    def assert_passed(self, *stages: str) -> None:
        """Fail the test unless these stages passed or, with none named, the whole run did."""
        __tracebackhide__ = True
        for name in stages:
            if name not in self.stages:
                (guess,) = difflib.get_close_matches(name, self.stages, n=1, cutoff=0)
                _fail(f'unknown stage "{name}". Did you mean "{guess}"?')
        excused = ("passed",) if stages else ("passed", "not_tested")
        unmet = [
            f"  {stage['name']} ({stage['status']}): {stage['note']}"
            for stage in self.json["stages"]
            if stage["status"] not in excused and (not stages or stage["name"] in stages)
        ]
        if unmet or (not stages and self.verdict != "passed"):
            _fail(f"The run came out {self.verdict}.", *unmet, f"Rerun: {self.json['rerun_command']}")

    def __repr__(self) -> str:
        return f"<Run {self.verdict}: {self.bundle}>"


@dataclass(frozen=True, repr=False)
class Search:
    json: dict[str, Any]
    """What `town explore` prints with `--json`."""
    passed: bool
    """Whether it exited with 0."""

    @property
    def findings(self) -> list[dict[str, Any]]:
        return list(self.json["findings"])

    @property
    def counterexample(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.json["counterexample"]
        return found

    def assert_passed(self) -> None:
        """Fail the test, with each finding that no baseline excuses, unless the search passed."""
        __tracebackhide__ = True
        if self.passed:
            return
        lines = []
        if (clean := self.json["clean_run"])["verdict"] != "passed":
            lines += [f"The clean run came out {clean['verdict']}.", f"  {clean['note']}"]
        for found in (it for it in self.findings if not it["known"]):
            told = [*found["story"], *(f"{stage['name']}: {stage['note']}" for stage in found["stages"])]
            lines += [f"{found['severity'].upper()} {found['id']}", *(f"  {line}" for line in told)]
            lines.append(f"  Rerun: {found['rerun_command']}")
        lines += [f"Trial {it['trial']} could not be judged: {it['note']}" for it in self.json["errors"][:1]]
        _fail(*lines, f"Page: {self.json['page']}")

    def __repr__(self) -> str:
        return f"<Search with {len(self.findings)} found: {self.json['folder']}>"


class Town:
    """Each keyword is an option of the command: `layer={"auth": "plain.v1"}`, `plugin=["mine.py"]`, `seed=7`.

    The command runs in a process of its own, so a test may be synchronous or use any event loop.
    """

    def __init__(self, out: Path) -> None:
        self._out = out

    def run(self, target: str | Path = "", **options: Any) -> Run:
        __tracebackhide__ = True
        return Run(self._call("run", target, **options)[0])

    def test_agent(self, **options: Any) -> Run:
        __tracebackhide__ = True
        return Run(self._call("test-agent", "", **options)[0])

    def explore(self, target: str | Path = "", **options: Any) -> Search:
        __tracebackhide__ = True
        return Search(*self._call("explore", target, **options))

    def _call(
        self, verb: str, target: str | Path, command: str | Sequence[str | Path] = (), **options: Any
    ) -> tuple[dict[str, Any], bool]:
        """What it printed, and whether it exited with 0. `command` is what follows `--`."""
        __tracebackhide__ = True
        if not shutil.which(_TOWN[0]):
            _fail("There is no town command on PATH. Install Town with uv tool install, or with pipx.")
        argv = [*_TOWN, verb, *([str(target)] if target else []), f"--out={self._out}", "--json"]
        argv += [flag for name, value in options.items() for flag in _flags(name, value)]
        if command:
            argv += ["--", *(shlex.split(command) if isinstance(command, str) else map(str, command))]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                stdout, stderr = process.communicate()
            finally:
                process.terminate()  # Not a kill, so that a test that is cut short leaves no agent running.
        if not stdout:
            _fail(stderr.strip() or f"town exited with code {process.returncode}.")
        sys.stderr.write(stderr)
        return json.loads(stdout), process.returncode == 0


def _flags(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if name == "body" and not isinstance(value, str):
        value = json.dumps(value)
    elif isinstance(value, Mapping):
        value = [f"{key}{': ' if name == 'header' else '='}{item}" for key, item in value.items()]
    return [f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])]


def _fail(*lines: str) -> None:
    __tracebackhide__ = True
    # An agent's words must not drive the terminal.
    pytest.fail("".join(it if it.isprintable() or it == "\n" else ascii(it)[1:-1] for it in "\n".join(lines)))


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("town")
    group.addoption("--town-out", default="runs", metavar="DIR", help="where the bundles of failed tests go")
    group.addoption("--town-keep", action="store_true", help="keep the bundles of passed tests too")


@pytest.fixture(name="town")
def town_fixture(request: pytest.FixtureRequest) -> Iterator[Town]:
    """Runs Town's commands. Their bundles are kept if the test fails."""
    config, stash = request.config, request.node.stash
    out = config.invocation_params.dir / config.getoption("town_out")
    out.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.-]+", "-", request.node.name, flags=re.ASCII)[:_NAME_CHARACTERS_MAX].rstrip("-")
    stash[_FOLDER] = folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=out))
    yield Town(folder)
    if not (stash.get(_FAILED, False) or config.getoption("town_keep")):
        shutil.rmtree(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _FOLDER in item.stash and any(item.stash[_FOLDER].glob("*")):
        item.stash[_FAILED] = True
        report.sections.append(
            ("Town's evidence", "\n".join(map(str, sorted(item.stash[_FOLDER].iterdir()))))
        )
    return report
