"""Keeping what a search learned as files that run from any folder."""

import re
from pathlib import Path

from town.base.files import write_output
from town.explore.findings import Report
from town.trials import Spec, Subject, Trial

PROFILE = "town.yaml"


def save(subject: Subject, spec: Spec, report: Report, folder: Path) -> None:
    """Write the subject with no faults, and a file for each finding. Raises `InputError`."""
    write_output(folder / PROFILE, subject.as_yaml(Trial(spec, faults=[]), folder))
    for finding in report.findings:
        name = re.sub(r"[^a-z0-9_]+", "-", f"{finding.severity} {finding.id}".lower()).strip("-")
        file = folder / f"{name[:100]}.yaml"
        trial = Trial(spec, finding.seed, finding.faults, settings=finding.settings)
        write_output(file, subject.as_yaml(trial, folder))
        finding.file, finding.rerun_command = str(file), spec.of_file(file).run_command()
