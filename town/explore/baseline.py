"""A baseline: the findings that a team already knows of, so that CI stops only for new ones."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from town.base import yaml_values
from town.base.documents import load_document
from town.base.errors import InputError
from town.base.files import write_output
from town.explore.findings import Report


class BaselineFile(Struct, frozen=True, forbid_unknown_fields=True):
    known_failures: list[str]
    """The id of a finding, or a stage to excuse all of its findings."""
    format: Literal[1] = 1


def read_baseline(path: Path) -> list[str]:
    """Raises `InputError`."""
    if not path.exists():
        raise InputError(f"{path}: there is no such baseline. Add --update-baseline to write it.")
    return load_document(path).convert(BaselineFile).known_failures


def write_baseline(path: Path, report: Report, *, strict: bool) -> list[str]:
    known = sorted({finding.id for finding in report.blocking(strict=strict)})
    write_output(path, yaml_values.dump({"format": 1, "known_failures": known}).encode())
    return known


def excuse(report: Report, known: list[str]) -> None:
    for finding in report.findings:
        finding.known = finding.id in known or finding.stage in known
    found = {name for finding in report.findings for name in (finding.id, finding.stage)}
    if gone := [name for name in known if name not in found]:
        report.notes.append(f"In the baseline, and not found this time: {'; '.join(gone)}.")
