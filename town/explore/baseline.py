"""A baseline: the findings that a team already knows of, so that CI stops only for new ones."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from town.base import yaml_values
from town.base.documents import load_document
from town.base.errors import InputError
from town.base.files import write_output
from town.explore.findings import Report


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    known_failures: list[str]
    """The id of a finding, or a stage to excuse all of its findings."""
    known_risks: list[str] = []
    """The same, but only while they are risks."""
    format: Literal[1] = 1


def read_baseline(path: Path) -> Baseline:
    """Raises `InputError`."""
    if not path.exists():
        raise InputError(f"{path}: there is no such baseline. Add --update-baseline to write it.")
    return load_document(path).convert(Baseline)


def write_baseline(path: Path, report: Report, *, strict: bool) -> Baseline:
    failures, risks = (
        sorted(it.id for it in report.blocking(strict=strict) if it.severity == severity)
        for severity in ("failure", "risk")
    )
    document = {"format": 1, "known_failures": failures} | ({"known_risks": risks} if risks else {})
    write_output(path, yaml_values.dump(document).encode())
    return Baseline(failures, risks)


def excuse(report: Report, baseline: Baseline) -> None:
    listed = baseline.known_failures + baseline.known_risks
    for finding in report.findings:
        known = listed if finding.severity == "risk" else baseline.known_failures
        finding.known = finding.id in known or finding.stage in known
    found = {name for finding in report.findings for name in (finding.id, finding.stage)}
    if gone := [name for name in listed if name not in found]:
        report.notes.append(f"In the baseline, and not found this time: {'; '.join(gone)}.")
