"""A search as JUnit XML: a case for the clean run, one for each finding, and one for the rest."""

import time
from pathlib import Path

from town.base.files import write_output
from town.base.text import counted
from town.evidence.junit import Case, render_cases
from town.explore.findings import Report


def write_junit(path: Path, report: Report, started_at: float, *, strict: bool) -> None:
    """A finding that does not fail the search is shown as skipped. Raises `InputError`."""
    clean, blocking = report.clean_run, list(report.blocking(strict=strict))
    assert clean is not None
    cases = [Case("the clean run", "passed" if clean.verdict == "passed" else "failed", clean.note)]
    for found in report.findings:
        details = "\n".join([*found.story, f"Rerun: {found.rerun_command}"])
        cases.append(
            Case(found.id, "failed" if found in blocking else "not_tested", found.stages[0].note, details)
        )
    if report.errors:
        cases.append(Case("the search", "error", report.errors[0].note, seconds=time.time() - started_at))
    elif report.trials:
        cases.append(Case("the search", "passed", seconds=time.time() - started_at))
    output = "\n".join([f"{counted(report.trials, 'trial')}, recorded in {report.folder}", *report.notes])
    write_output(path, render_cases(report.subject, cases, started_at=started_at, output=output))
