"""What `town explore` and `town campaign` share: their subjects, and a progress bar."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from town.explore.trial import Mode, Spec, Subject

jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    help="How many trials run at once. Default: by the number of cores.",
)


def build_subject(spec: Spec) -> Subject:
    """Raises `InputError`. The servers that a mode needs are handed in here, from above `town.explore`."""
    if spec.mode == "lab":
        from town.explore.subjects.lab import LabSubject

        return LabSubject(spec)
    if spec.mode == "track":
        from town.explore.subjects.track import TrackSubject
        from town.server.venue import open_venue

        return TrackSubject(spec, open_venue)
    if spec.mode == "surround":
        from town.explore.subjects.surround import SurroundSubject
        from town.server.surround import serve_backstage

        return SurroundSubject(spec, serve_backstage)
    from town.explore.subjects.path import PathSubject

    return PathSubject(spec)


def spec_of(mode: Mode, target: str, options: Mapping[str, Any]) -> Spec:
    """The spec that `run_options` spell."""
    from town.explore.trial import Spec

    return Spec(
        mode,
        target,
        wire=options["wire"],
        layers=tuple(options["layer"].items()),
        plugins=tuple(str(plugin.absolute()) for plugin in options["plugin"]),
        model=options["model"],
        identity=options["identity"],
        timeout_s=options["timeout"],
        agents=tuple(options["agent"].items()),
    )


@contextmanager
def progress_bar(total: int, done: int = 0) -> Iterator[Callable[[], object]]:
    """Yields what to call after each trial. The bar goes to stderr, and only if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = "Trials", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=total, completed=done)
        yield lambda: progress.advance(task)


@contextmanager
def until_interrupted() -> Iterator[list[BaseException]]:
    """Hold back Ctrl-C, in the list, so that the caller can first report what was finished."""
    interruptions: list[BaseException] = []
    try:
        yield interruptions
    except (KeyboardInterrupt, BaseExceptionGroup) as error:
        if isinstance(error, BaseExceptionGroup) and not error.subgroup(KeyboardInterrupt):
            raise
        interruptions.append(error)
