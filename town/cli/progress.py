"""What `town explore` and `town campaign` share: their width, a progress bar, and Ctrl-C."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    help="How many trials run at once. Default: by the number of cores.",
)


@contextmanager
def progress_bar(total: int, done: int = 0) -> Iterator[Callable[..., object]]:
    """Yields what to call after each trial, or with `completed`, `total` and `description` to set them.

    The bar goes to stderr, and only if that is a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Trials", total=total, completed=done)
        yield lambda **state: progress.update(task, **state or {"advance": 1})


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
