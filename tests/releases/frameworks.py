"""What each quick-start does under each fault. `python -m tests.releases.frameworks` rewrites the page."""

import json
import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import trio

from tests.releases import on_release
from tests.releases.bugs import PY_NEW
from tests.support import ROOT
from town.surround.checks.words import GIVE_UP
from town.surround.faults import Fault
from town.surround.history import FIRST, position
from town.surround.plan import load_plan
from town.surround.reference import single_faults
from town.surround.runner import run_in
from town.surround.session import open_session

PAGE = ROOT / "docs" / "reference" / "frameworks.md"
QUICKSTARTS = Path(__file__).with_name("quickstarts")
PY_MORE, JS = "frameworks-2027-01", "frameworks-js-2027-01"
SHOP = "POST shop.test/bookings"
ADDRESSES = {
    "OPENAI_BASE_URL": "http://model.test/v1",
    "OPENAI_API_BASE": "http://model.test/v1",
    "GOOGLE_GEMINI_BASE_URL": "http://model.test",
    "SHOP_URL": "http://shop.test",
}


@dataclass(frozen=True)
class Framework:
    package: str
    release: str
    file: str

    @property
    def version(self):
        folder = ROOT / ".venv-peers" / self.release
        if self.release == JS:
            return json.loads((folder / "node_modules" / self.package / "package.json").read_text())[
                "version"
            ]
        return next(distributions(name=self.package, path=list(map(str, folder.glob("lib/*/*"))))).version

    def command(self, request, *, streams):
        argv, variables = on_release(self.release, self.file, QUICKSTARTS)
        return [*argv, request, *["--stream"] * streams], variables


FRAMEWORKS = {
    "Agno": Framework("agno", PY_MORE, "on_agno.py"),
    "AutoGen": Framework("autogen-agentchat", PY_MORE, "on_autogen.py"),
    "CrewAI": Framework("crewai", "crewai-1.15", "on_crewai.py"),
    "Google ADK": Framework("google-adk", "adk-2.17", "on_adk.py"),
    "LangChain": Framework("langchain", PY_NEW, "on_langchain.py"),
    "LlamaIndex": Framework("llama-index-core", PY_MORE, "on_llamaindex.py"),
    "OpenAI Agents": Framework("openai-agents", PY_NEW, "on_openai_agents.py"),
    "Pydantic AI": Framework("pydantic-ai-slim", PY_NEW, "on_pydantic_ai.py"),
    "smolagents": Framework("smolagents", PY_MORE, "on_smolagents.py"),
    "Strands": Framework("strands-agents", "strands-1.72", "on_strands.py"),
    "AI SDK (Node)": Framework("ai", JS, "on_ai_sdk.cjs"),
    "LangChain (Node)": Framework("langchain", JS, "on_langchain.cjs"),
    "OpenAI Agents (Node)": Framework("@openai/agents", JS, "on_openai_agents.cjs"),
}


@dataclass(frozen=True)
class Column:
    fault: Fault
    streams: bool = False


TABLES = [
    {
        "The tool fails": Column(Fault("fail", SHOP)),
        "The tool's reply is lost": Column(Fault("lose_reply", SHOP)),
        "The model answers 429": Column(Fault("rate_limit", "model")),
        "The model is down after the booking": Column(Fault("fail", "model", 2, lasting=True)),
        "The model is silent": Column(Fault("stall", "model")),
    },
    {
        "Broken arguments": Column(Fault("broken_call", "model")),
        "A tool that does not exist": Column(Fault("unknown_tool", "model")),
        "An empty answer": Column(Fault("empty_answer", "model", 2)),
        "Out of tokens": Column(Fault("cut_short", "model", 2)),
        "Never stops": Column(Fault("never_stop", "model")),
    },
    {
        "Breaks in the answer": Column(Fault("cut", "model", 2), streams=True),
        "Ends in a tool call": Column(Fault("end_early", "model"), streams=True),
        "Ends in the answer": Column(Fault("end_early", "model", 2), streams=True),
        "Goes silent in the answer": Column(Fault("go_silent", "model", 2), streams=True),
    },
]
COLUMNS = {title: column for table in TABLES for title, column in table.items()}


@dataclass(frozen=True)
class Run:
    """One run of a quick-start, with Town or without."""

    ending: str
    """`ok`, `error`, `silence` or `runaway`."""
    printed: str
    whole_answer: str
    gave_up: bool
    bookings: int
    first_bookings: int
    """Those that the model's first answer led to."""
    model_calls: int
    seconds: float

    def told(self, fault):
        if self.ending in ("silence", "runaway"):
            return "hangs" if self.ending == "silence" else "over 100 calls"
        if fault.action == "never_stop":
            return f"stops at {self.model_calls}" + ", no error" * (self.ending == "ok")
        if fault.action == "broken_call" and self.first_bookings:
            return "books with them"
        minutes = round(self.seconds / 60)
        # Backoff has jitter, so the same retries take one minute in one run and two in the next.
        waited = "1 to 2" if fault.action == "fail" and minutes in (1, 2) else minutes
        return self._outcome() + f" after {waited} min" * (self.seconds > 45)

    def _outcome(self):
        opening = self.whole_answer[:8]
        if self.bookings > 1:
            return "books twice" if self.bookings == 2 else f"books {self.bookings} times"
        if self.ending == "error" or self.gave_up:
            return "error"
        if self.printed.count(opening) > 1:
            return "repeats text"
        if self.whole_answer in self.printed:
            return "recovers" if self.bookings else "skips the tool"
        if opening in self.printed:
            return "half an answer"
        return "no answer" if self.printed in ("", "None", "undefined") else "other text"


def first_run(history):
    event, answer = history.attempts(FIRST)[0]

    def count(kind, before=event):
        return sum(position(it) < position(before) for it in history.of(kind, request=FIRST))

    clean, second_call = history.clean(FIRST), [*history.of("model_called", request=FIRST), event][1]
    whole, gave_up = clean.said.replace("$nonce", answer.nonce), GIVE_UP in answer.text
    counts = count("effect_committed"), count("effect_committed", second_call), count("model_called")
    return Run(answer.status, answer.text, whole, gave_up, *counts, answer.waited_s)


def cell_of(trial, fault):
    """Only the first run counts: what a caller's own retry repeats is no framework's doing."""
    end = position(trial.history.attempts(FIRST)[0].event)
    broken = [
        it
        for it in trial.rulings
        if it.stage.status == "failed" and int(it.stage.evidence[0].removeprefix("ev-")) <= end
    ]
    mark = "" if not broken else "*" if all(it.is_risk for it in broken) else "**"
    return mark + first_run(trial.history).told(fault) + mark


async def _cells(framework, streams, out):
    argv, variables = framework.command("Book $nonce", streams=streams)
    keys = {
        "command": shlex.join(argv),
        "call": "command",
        "env": variables | ADDRESSES,
        "directory": str(out),
    }
    plan, cells = load_plan("", overrides=keys), {}
    async with open_session(plan, warm=True) as session:
        clean = await run_in(session, plan, out / "runs")
        assert clean.verdict == "passed", (clean.bundle.path, clean.stages)
        for title, column in COLUMNS.items():
            if column.streams == streams:
                assert column.fault in single_faults(clean.history), "town explore would not try it"
                trial = await run_in(session, plan.with_faults([column.fault]), out / "runs")
                assert trial.history.fired
                cells[title] = cell_of(trial, column.fault)
    return cells


def rows_of(name, out):
    """Its line in the table of versions, and in each of the others."""
    framework = FRAMEWORKS[name]
    cells = trio.run(_cells, framework, False, out) | trio.run(_cells, framework, True, out)
    rows = [[f"`{framework.package}`", framework.version], *([cells[it] for it in table] for table in TABLES)]
    return [f"| {' | '.join([name, *row])} |" for row in rows]


def _lines_of(name):
    return re.compile(rf"^\| {re.escape(name)} \|.*", re.MULTILINE)


def rows_on_page(name):
    return _lines_of(name).findall(PAGE.read_text())


def cells_on_page(name):
    cells = [cell for row in rows_on_page(name)[1:] for cell in row.strip("| ").split(" | ")[1:]]
    return dict(zip(COLUMNS, cells, strict=True))


def rewrite(name):
    with tempfile.TemporaryDirectory() as out:
        rows = iter(rows_of(name, Path(out)))
    PAGE.write_text(_lines_of(name).sub(lambda _: next(rows), PAGE.read_text()))


if __name__ == "__main__":
    for name in sys.argv[1:] or FRAMEWORKS:
        rewrite(name)
