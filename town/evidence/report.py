"""The one report of a bundle, as Markdown or for a terminal."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from protocol.records import Json, Result, Stage
from town.base.text import counted, printable
from town.base.urls import withhold_in_text
from town.evidence.bundle import Bundle
from town.evidence.verdicts import STATUS_LABELS
from town.modes import MODES, find_evaluator

if TYPE_CHECKING:
    from rich.console import RenderableType

SCOPE = "One run is one observation. It shows what happened here, not that the agent is reliable in general."

_COLOURS = {
    "passed": "green",
    "failed": "red",
    "incomplete": "yellow",
    "not_enough_evidence": "yellow",
    "not_tested": "dim",
    "error": "magenta",
}
_MARKUP = re.compile(r"[\\`*\[\]<>|&~!$]|(?<!\w)_|_(?!\w)")


@dataclass(frozen=True)
class Summary:
    """What every rendering of a report says, apart from the stages."""

    title: str
    verdict: str
    figures: dict[str, str]
    notes: list[str]
    rerun: str


def summarise(bundle: Bundle) -> Summary:
    config, result = bundle.run.config, bundle.result
    figures = config.get("figures")
    notes = [str(note) for note in _list(config, "notes")]
    if inputs := _list(config, "rerun_required_inputs"):
        notes.append(f"To rerun, supply again: {', '.join(map(str, inputs))}.")
    verdict = result.verdict.upper() if _can_replay(bundle) else unreplayed(result.verdict)
    return Summary(
        title=f"{bundle.run.profile_name} ({bundle.manifest.mode} run {result.run_id})",
        verdict=f"{verdict}: {stage_count(result)}",
        figures={label: str(text) for label, text in figures.items()} if isinstance(figures, dict) else {},
        notes=notes,
        rerun=str(config.get("rerun_command", "")),
    )


def unreplayed(verdict: str) -> str:
    return f"NOT REPLAYED (its record claims {verdict})"


def _can_replay(bundle: Bundle) -> bool:
    return find_evaluator(bundle.manifest.mode, bundle.result.evaluator_version) is not None


def subject_of(bundle: Bundle) -> str:
    """What the run put to the test, with the credentials of any URL withheld."""
    participants = bundle.run.participants
    if MODES[bundle.manifest.mode].run_id_prefix == "path":
        named = (member.get("name") for member in participants if member.get("role") == "subject")
        return withhold_in_text(str(bundle.run.config.get("subject") or next(named, "an unnamed endpoint")))
    parts = [
        f"{member.get('name')} ({connector})"
        for member in participants
        if (connector := member.get("runtime", member.get("connector", "scripted"))) != "scripted"
    ]
    if bundle.manifest.mode == "lab":
        swaps = re.findall(r"--layer (\S+)", str(bundle.run.config.get("rerun_command")))
        parts = [counted(len(participants), "simulated agent"), *parts, *swaps]
    return withhold_in_text(", ".join(parts)) or "the stock agents"


def format_time(unix_seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(unix_seconds, UTC):%Y-%m-%d %H:%M} UTC"
    except (ValueError, OverflowError, OSError):
        return f"Unix time {unix_seconds:g}"


def stage_count(result: Result) -> str:
    statuses = [stage.status for stage in result.stages]
    untested = statuses.count("not_tested")
    count = f"{statuses.count('passed')} of {len(statuses) - untested} stages passed"
    return f"{count} ({untested} not tested)" if untested else count


def render_markdown(bundle: Bundle) -> str:
    summary = summarise(bundle)
    facts = summary.figures | {
        "Evaluator": bundle.result.evaluator_version,
        "Bundle fingerprint": bundle.manifest.bundle_fingerprint,
    }
    rerun = "\n".join(f"    {line}" for line in printable(summary.rerun).splitlines())
    blocks = [
        f"# {markdown_text(summary.title)}",
        f"**{summary.verdict}**",
        "\n".join(
            ["| Stage | Status | Note | Evidence |", "|---|---|---|---|", *map(_row, bundle.result.stages)]
        ),
        "\n".join(f"- {markdown_text(label)}: {markdown_text(text)}" for label, text in facts.items()),
        *(f"Note: {markdown_text(note)}" for note in summary.notes),
        f"Run it again:\n\n{rerun}",
        SCOPE,
    ]
    return "\n\n".join(blocks) + "\n"


def render_terminal(bundle: Bundle) -> RenderableType:
    """The stage table. Every cell is plain text, so nothing in a record is read as markup."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    title = Text(printable(summarise(bundle).title), "bold")
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Stage", no_wrap=True)
    table.add_column("Status", no_wrap=True)
    table.add_column("Note", overflow="fold")
    for stage in bundle.result.stages:
        status = Text(STATUS_LABELS[stage.status], _COLOURS[stage.status] if _can_replay(bundle) else "")
        table.add_row(Text(printable(stage.name)), status, Text(printable(stage.note)))
    return table


def verdict_colour(bundle: Bundle) -> str:
    return _COLOURS[bundle.result.verdict if _can_replay(bundle) else "incomplete"]


def markdown_text(text: str) -> str:
    """Text on one line that Markdown shows as it is."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def _row(stage: Stage) -> str:
    cells = (stage.name, STATUS_LABELS[stage.status], stage.note, ", ".join(stage.evidence))
    return f"| {' | '.join(map(markdown_text, cells))} |"


def _list(config: Json, key: str) -> list[object]:
    value = config.get(key)
    return value if isinstance(value, list) else []
