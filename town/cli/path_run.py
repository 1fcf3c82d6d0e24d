"""The options of `town test-agent` that choose the Path, and running it."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.cli.options import completing, stacked

if TYPE_CHECKING:
    from town.evidence.bundle import Bundle

_FILE = click.Path(dir_okay=False, path_type=Path)
header_option = click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Send this to the agent; it is never recorded. Also read from TOWN_A2A_HEADERS, one a line.",
)
ca_file_option = click.option("--ca-file", type=_FILE, help="Trust only these certificate authorities.")
path_options = stacked(
    click.option("--url", help="The address of a running A2A agent."),
    click.option(
        "--path-profile",
        metavar="NAME|FILE",
        shell_complete=completing("path"),
        help="a2a-capability-fulfillment (the default), a2a-quote-intent, a2a-resilience, or your own.",
    ),
    click.option("--index", type=_FILE, help="Find the agent in this JSON index, in place of --url."),
    click.option("--agent-name", help="The agent's name in the index."),
    click.option("--pin-card-digest", metavar="sha256:HEX", help="Stop unless the agent's card is this one."),
    header_option,
    ca_file_option,
    click.option("--baseline", type=_FILE, help="Exit 0 if only the failures in this file occur."),
    click.option("--update-baseline", is_flag=True, help="Write this run's failures to the --baseline file."),
)
PATH_OPTION_NAMES = (
    "url",
    "path_profile",
    "index",
    "agent_name",
    "pin_card_digest",
    "headers",
    "ca_file",
    "baseline",
    "update_baseline",
)
"""The keywords that `path_options` adds. Each is false unless the user gave it."""


def run_path(
    *,
    out: Path,
    timeout_s: float | None,
    path_profile: str | None = None,
    headers: tuple[str, ...] = (),
    baseline: Path | None = None,
    update_baseline: bool = False,
    **subject: Any,
) -> tuple[Bundle, int | None]:
    """The bundle, and the exit code if a baseline overrides the verdict's."""
    started = time.monotonic()
    from town.agents.a2a.credentials import auth_headers
    from town.base.errors import InputError
    from town.cli.output import say, stage_watcher, write_output
    from town.path import DEFAULT_PROFILE, PathOptions, load_profile, run
    from town.path.baseline import Baseline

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
    bundle = run(options, out, spent_s=time.monotonic() - started, on_progress=stage_watcher())
    if baseline is not None and update_baseline:
        if known := Baseline.of(baseline, bundle.result.stages):
            write_output(baseline, known.spelled())
        outcome = "written" if known else "not written: a baseline cannot excuse this run"
        say(f"{baseline}: {outcome}.", err=True)
    return bundle, 0 if known and known.excuses(bundle.result.stages) else None
