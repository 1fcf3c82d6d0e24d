"""Printing what a search found."""

import shutil
import sys
import textwrap
from pathlib import Path

from town.base.text import counted
from town.cli.output import say, short_path, show_tail
from town.evidence.bundle import STATE
from town.explore.findings import Finding, Oddity, Report, Searched

_ODDITIES_SHOWN = 3
_COLUMNS = 110


def print_search(report: Report, *, strict: bool) -> None:
    clean = report.clean_run
    assert clean is not None
    if clean.verdict != "passed":
        say(f"{report.subject} does not pass with no faults at all, so nothing was searched.\n")
        say(f"  {clean.note.strip()}\n")
        _print_notes(report)
        if clean.bundle:
            for log in _logs(Path(report.folder, clean.bundle)):
                show_tail(log.stem, log)
            say(f"Bundle: {short_path(Path(report.folder, clean.bundle))}")
        say(f"Rerun: {report.clean_rerun_command}")
        _conclude(report, strict)
        return
    places = counted(report.single_faults, "single fault")
    say(f"{report.subject} passes its clean run, which gives a place for {places}.\n")
    for finding in report.findings:
        _print_finding(finding)
    _print_oddities(report.errors, "could not be judged")
    _print_oddities(report.unconfirmed, "broke once, but not when run again")
    _print_notes(report)
    _print_searched(report.searched)
    say(f"Record: {report.folder}")
    _conclude(report, strict)


def _conclude(report: Report, strict: bool) -> None:
    if report.page:
        say(f"Page: {short_path(Path(report.page))}")
    say(f"{report.verdict(strict=strict).upper()}: {report.conclusion()}")


def _print_finding(found: Finding) -> None:
    say(found.title)
    for number, line in enumerate(found.story, 1):
        _say_wrapped(line, f"  {number}. ")
    for stage in found.stages:
        if not found.story[-1].startswith("Change: "):  # Such a story has said it all.
            what = "fails" if stage.status == "failed" else "is never met"
            _say_wrapped(f"Then {stage.name} {what}: {stage.note.strip()}", "  ")
    if found.found_with > len(found.faults):
        say(f"  Shrunk from {counted(found.found_with, 'fault')}. No more can be removed.")
    if found.settings:
        say(f"  With {', '.join(f'{name}={value}' for name, value in found.settings.items())}")
    if found.repeats > 1:
        say(f"  Reproduced: {found.reproduced} of {found.repeats} times")
    say(f"  Bundle: {short_path(Path(found.bundle))}\n  Rerun: {found.rerun_command}\n")


def _print_searched(searched: Searched) -> None:
    if fired := sorted(searched.fired.items(), key=lambda item: -item[1]):
        _say_wrapped(", ".join(f"{count:,} {action}" for action, count in fired), "Faults fired: ")
    reached = f"{searched.behaviours:,}, of which the clean run had {searched.clean_behaviours:,}."
    new, lately = searched.new_in_last_trials, f"the last {counted(searched.last_trials, 'trial')}"
    trend = f"{new:,} first appeared in {lately}." if new else f"None was new in {lately}."
    _say_wrapped(f"{reached} {trend}", "Behaviours: ")


def _print_notes(report: Report) -> None:
    for note in report.notes:
        _say_wrapped(note, "Note: ")


def _print_oddities(oddities: list[Oddity], what: str) -> None:
    if oddities:
        say(f"{counted(len(oddities), 'trial')} {what}:")
    for oddity in oddities[:_ODDITIES_SHOWN]:
        say(f"  trial {oddity.trial}: {oddity.note}")


def _logs(bundle: Path) -> list[Path]:
    return sorted((bundle / STATE).glob("*.log"))


def _say_wrapped(text: str, lead: str) -> None:
    """A pipe gets whole lines, which are easier to search."""
    width = min(_COLUMNS, shutil.get_terminal_size().columns) if sys.stdout.isatty() else sys.maxsize
    indent = " " * len(lead)
    say(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False))
