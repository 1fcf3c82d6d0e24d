"""`town test-agent` on the Path, with its baseline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from town.agents.a2a.credentials import auth_headers
from town.base.errors import InputError
from town.base.files import write_output
from town.evidence.bundle import Bundle
from town.path import DEFAULT_PROFILE, PathOptions, load_profile, run
from town.path.baseline import Baseline
from town.path.probe import OnProgress


def run_path(
    *,
    out: Path,
    timeout_s: float | None,
    spent_s: float = 0,
    on_progress: OnProgress | None = None,
    say: Callable[[str], object] = lambda line: None,
    path_profile: str | None = None,
    headers: tuple[str, ...] = (),
    baseline: Path | None = None,
    update_baseline: bool = False,
    **subject: Any,
) -> tuple[Bundle, int | None]:
    """The bundle, and the exit code if a baseline overrides the verdict's."""
    if update_baseline and baseline is None:
        raise InputError("--update-baseline needs --baseline FILE, the file to write.")
    if baseline is not None and not update_baseline and not baseline.exists():
        raise InputError(f"{baseline}: there is no such baseline. Add --update-baseline to write it.")
    known = Baseline.read(baseline) if baseline and baseline.exists() else None
    options = PathOptions(
        load_profile(path_profile or DEFAULT_PROFILE),
        headers=auth_headers(headers),
        timeout_s=timeout_s,
        baseline=None if update_baseline else known,
        **subject,
    )
    bundle = run(options, out, spent_s=spent_s, on_progress=on_progress)
    if baseline is not None and update_baseline:
        if known := Baseline.of(baseline, bundle.result.stages):
            write_output(baseline, known.as_yaml())
        outcome = "written" if known else "not written: a baseline cannot excuse this run"
        say(f"{baseline}: {outcome}.")
    return bundle, 0 if known and known.excuses(bundle.result.stages) else None
