"""Options that mean the same in every command."""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


class Section(Enum):
    """The headings of `town --help`, in order."""

    TEST = "Test agents"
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


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs",
    show_default=True,
    help="The folder that bundles go in.",
)
junit_option = click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the stages as JUnit XML."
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
