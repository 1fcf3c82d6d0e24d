"""The `town` fixture. Pytest loads this module in every session, so it imports none of Town's machinery.

```python
def test_the_seller_survives_a_crash(town):
    town.run("quote-crash-restart", agent={"seller": "cmd:python seller.py"}).assert_passed()
```
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from town.base.text import printable, unknown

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
                _fail(unknown("stage", name, self.stages))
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


@dataclass(frozen=True)
class Search:
    json: dict[str, Any]
    """What `town explore` prints with `--json`."""

    @property
    def counterexample(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.json["counterexample"]
        return found

    def assert_passed(self) -> None:
        """Fail the test unless the clean run passed, every trial was judged, and none broke the subject."""
        __tracebackhide__ = True
        if (clean := self.json["clean_run"])["verdict"] != "passed":
            _fail(f"The clean run came out {clean['verdict']}.", f"  {clean['note']}")
        if found := self.counterexample:
            lines = [*found["story"], *(f"{stage['name']}: {stage['note']}" for stage in found["stages"])]
            _fail("This breaks it:", *(f"  {line}" for line in lines), f"Rerun: {found['rerun_command']}")
        if errors := self.json["errors"]:
            _fail(f"Trial {errors[0]['trial']} could not be judged: {errors[0]['note']}")


class Town:
    """Each keyword is an option of the command: `layer={"auth": "plain.v1"}`, `plugin=["mine.py"]`, `seed=7`.

    The command runs in a process of its own, so a test may be synchronous or use any event loop.
    """

    def __init__(self, out: Path) -> None:
        self._out = out

    def run(self, target: str | Path, **options: Any) -> Run:
        __tracebackhide__ = True
        return Run(self._call("run", str(target), **options))

    def test_agent(self, **options: Any) -> Run:
        __tracebackhide__ = True
        return Run(self._call("test-agent", **options))

    def explore(self, target: str | Path, **options: Any) -> Search:
        __tracebackhide__ = True
        return Search(self._call("explore", str(target), **options))

    def _call(self, *words: str, **options: Any) -> dict[str, Any]:
        __tracebackhide__ = True
        flags = [flag for name, value in options.items() for flag in _flags(name, value)]
        argv = [sys.executable, "-m", "town", *words, f"--out={self._out}", *flags, "--json"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                stdout, stderr = process.communicate()
            finally:
                process.terminate()  # Not a kill, so that a test that is cut short leaves no agent running.
        if not stdout:
            _fail(stderr.strip() or f"town exited with code {process.returncode}.")
        sys.stderr.write(stderr)
        printed: dict[str, Any] = json.loads(stdout)
        return printed


def _flags(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    return [f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])]


def _fail(*lines: str) -> None:
    __tracebackhide__ = True
    pytest.fail(printable("\n".join(lines)))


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
