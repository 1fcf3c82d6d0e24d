"""Options that mean the same in every command."""

import math
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from enum import Enum
from functools import wraps
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast

import click

from town.modes import MODES, RUNNABLE

Command = TypeVar("Command", bound=Callable[..., Any])

_JSON_STREAM = "town.json_stream"


class Section(Enum):
    """The headings of `town --help`, in order."""

    OWN = "Test your own agent"
    START = "Get set up"
    TEST = "Test protocols, services and towns"
    EVIDENCE = "Read and check evidence"
    TASKS = "Run tasks and share facts"
    SERVE = "Serve"
    BUILD = "Build on Town"


class Seconds(click.ParamType[float]):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < seconds < math.inf:
            self.fail(f"{value} is not a positive number of seconds.", param, ctx)
        return seconds


def assignments(_ctx: click.Context, param: click.Parameter, values: Iterable[str]) -> dict[str, str]:
    """The callback of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for text in values:
        name, _, value = text.partition("=")
        if not (name and value):
            raise click.BadParameter(f"write it as {param.metavar}.")
        if name in found:
            raise click.BadParameter(f"{name} is given twice. Keep one.")
        found[name] = value
    return found


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options, which the help lists in this order."""

    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def json_option(command: Command) -> Command:
    """Add `--json`, under which whatever else is printed, by a plugin for example, goes to stderr."""

    @wraps(command)
    def guarded(*args: Any, **options: Any) -> Any:
        if not options["as_json"]:
            return command(*args, **options)
        click.get_current_context().meta[_JSON_STREAM] = sys.stdout
        with redirect_stdout(sys.stderr):
            return command(*args, **options)

    flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")
    return cast("Command", flag(guarded))


def real_stdout() -> TextIO:
    """Where a command's JSON goes."""
    return cast("TextIO", click.get_current_context().meta.get(_JSON_STREAM, sys.stdout))


def completing(*kinds: str) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """A `shell_complete` that offers the bundled names of these modes, or else the user's files."""

    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [name for kind in kinds for name in MODES[kind].bundled()]
        return [name for name in names if name.startswith(typed)] or [CompletionItem(typed, type="file")]

    return complete


complete_target = completing(*(mode.kind for mode in RUNNABLE))
complete_file = completing()
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs",
    show_default=True,
    help="The folder that bundles go in.",
)
junit_option = click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the result as JUnit XML."
)
bundle_argument = click.argument("bundle", type=click.Path(exists=True, file_okay=False, path_type=Path))
host_option = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")


def port_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default,
        show_default=True,
        help="0 picks a free port.",
    )
