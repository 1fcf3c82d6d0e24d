"""What commands print. Text from users, agents and records is never read as markup or control codes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from town.base.text import printable
from town.cli.options import real_stdout

if TYPE_CHECKING:
    from protocol.records import Stage
    from town.evidence.bundle import Bundle
    from town.trials import Finished, Watcher

_EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 1, "error": 3}
# A pipe has no width, and a wrapped note is hard to search for in a log.
_PIPE_WIDTH = 400
_PIPE_RULE_WIDTH = 80
_TAIL_LINES, _TAIL_COLUMNS = 15, 300


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def plugins_aside() -> AbstractContextManager[object]:
    """What plugins print goes to stderr, so that stdout holds the command's result alone."""
    return redirect_stdout(sys.stderr)


def stage_watcher() -> Callable[[list[Stage]], object] | None:
    """Who wants a run's stages as they fill in, if a screen started this command."""
    context = click.get_current_context(silent=True)
    return context.obj if context else None


def print_json(value: object) -> None:
    import json

    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2), real_stdout())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _print_trimmed(table)


def print_report(bundle: Bundle) -> None:
    """The stage table, what goes with it, and the verdict as the last line."""
    from town.evidence.report import render_terminal, summarise, verdict_colour

    summary = summarise(bundle)
    _print_trimmed(render_terminal(bundle))
    say("")
    facts = summary.figures | {"Bundle": short_path(bundle.path), "Rerun": summary.rerun}
    for line in (*(f"Note: {note}" for note in summary.notes), *(f"{k}: {v}" for k, v in facts.items())):
        say(line)
    _print_trimmed(summary.verdict, f"bold {verdict_colour(bundle)}")


def watcher() -> Watcher:
    from town.trials import Watcher

    return Watcher(stage_watcher(), say)


def conclude_run(finished: Finished, *, as_json: bool, junit: Path | None) -> NoReturn:
    for name, file in finished.outputs.items():
        show_tail(name, file)
    conclude(finished.bundle, as_json=as_json, junit=junit, extra=finished.extra)


def conclude(
    bundle: Bundle,
    *,
    as_json: bool,
    junit: Path | None,
    extra: Mapping[str, object] = {},
    exit_code: int | None = None,
) -> NoReturn:
    """End a command that made a bundle: print its result and exit, by default with the verdict's code."""
    import msgspec

    try:
        if as_json:
            where = {"bundle": bundle.path, "rerun_command": bundle.run.config["rerun_command"]}
            print_json({**msgspec.to_builtins(bundle.result), **where, **extra})
        else:
            print_report(bundle)
    finally:  # The reader of stdout may have left.
        if junit is not None:
            from town.base.files import write_output
            from town.evidence.junit import render_junit

            write_output(junit, render_junit(bundle))
    sys.exit(_EXIT_CODES[bundle.result.verdict] if exit_code is None else exit_code)


def show_tail(name: str, file: Path) -> None:
    """Show the end of what an agent printed."""
    text = file.read_text(errors="replace") if file.exists() else ""
    if text.strip():
        say(f"The end of {name}'s output ({short_path(file)}):", err=True)
        say("".join(f"  | {line[:_TAIL_COLUMNS]}\n" for line in text.splitlines()[-_TAIL_LINES:]), err=True)


def short_path(path: Path) -> str:
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def _print_trimmed(content: object, style: str | None = None) -> None:
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    terminal = Console(markup=False, highlight=False, emoji=False, width=width)
    with terminal.capture() as capture:
        terminal.print(content, style=style)
    for line in capture.get().splitlines():
        # Whatever shows a log wraps it, and would draw a long rule several times over.
        click.echo(line[:_PIPE_RULE_WIDTH] if width and set(line) == {"─"} else line.rstrip())
