"""The command group: finding commands, listing them by job, and turning errors into exit codes."""

import gc
import importlib
import os
import pkgutil
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any, NoReturn

import click

from town.base.errors import TownError, UserFacingError
from town.base.text import printable, unknown
from town.cli import commands
from town.cli.options import Section
from town.version import __version__


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")


def _with_whole_help(command: click.Command) -> click.Command:
    """Click cuts long summaries short, and wraps examples so that they cannot be pasted."""
    command.short_help = command.get_short_help_str(sys.maxsize)
    command.epilog = re.sub(r"(\A|\n\n)(?=Example)", "\\1\b\n", command.epilog or "")
    for subcommand in getattr(command, "commands", {}).values():
        _with_whole_help(subcommand)
    return command


@contextmanager
def _quiet_on_closed_pipe() -> Iterator[None]:
    """Click would exit with 1, which reads as a failed run."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more.
        sys.exit(128 + signal.SIGPIPE)


class _Commands(click.Group):
    @_quiet_on_closed_pipe()
    def invoke(self, ctx: click.Context) -> Any:
        return super().invoke(ctx)

    @_quiet_on_closed_pipe()
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if len(args) > 1 and args[0] == "--json":
            args = [*args[1:], "--json"]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.list_commands(ctx):
            return _with_whole_help(_module(cmd_name).command)
        if not ctx.resilient_parsing and not cmd_name.startswith("-"):
            ctx.fail(unknown("command", cmd_name, self.list_commands(ctx)))
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        modules = {name: _module(name) for name in self.list_commands(ctx)}
        width = max(map(len, modules))
        for section in Section:
            rows = [
                (name.ljust(width), module.command.get_short_help_str(sys.maxsize))
                for name, module in modules.items()
                if module.SECTION is section
            ]
            if rows:
                with formatter.section(section.value):
                    formatter.write_dl(rows)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Each command's --help ends with an example.",
)
@click.version_option(__version__, prog_name="town")
@click.pass_context
def town(ctx: click.Context) -> None:
    """Find out whether your agent double-charges, hangs, loses work or lies.

    In its folder, with no API key and no change to its code:

    \b
      town explore -- python main.py 'Refund order $nonce'

    No agent at hand? `town run` kills a seller mid-job, and `town` opens the app.
    """
    if ctx.invoked_subcommand is not None:
        return
    if _module("ui").has_terminal():
        ctx.invoke(_module("ui").command)
    else:
        click.echo(ctx.get_help())


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    """Make a termination unwind as Ctrl-C does, so that children stop and no half bundle is left."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, _frame)


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"town: {printable(message)}", err=True)
    sys.exit(exit_code)


def main(args: Sequence[str] | None = None, on_stages: Callable[[Any], object] | None = None) -> NoReturn:
    # Imports and batches make thousands of objects, which the default threshold would scan many times.
    # A closed connection is cyclic garbage that has aged, so full collections must not become rarer.
    gc.set_threshold(50_000, 1, 1)
    # A shell starts background jobs with SIGINT ignored, and Trio then would not guard against it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # A closed terminal, unless under nohup.
        signal.signal(signal.SIGHUP, _interrupt)
    try:
        sys.exit(town.main(args, prog_name="town", standalone_mode=False, obj=on_stages))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except UserFacingError as error:
        _fail(str(error), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted.", 128 + signal.SIGINT)
    except OSError as error:
        _fail(f"the system refused: {error}", TownError.exit_code)
    except (Exception, BaseExceptionGroup) as error:
        if isinstance(error, BaseExceptionGroup) and error.subgroup(KeyboardInterrupt):
            _fail("interrupted.", 128 + signal.SIGINT)
        sys.excepthook(type(error), error, error.__traceback__)
        _fail("this is a bug in Town, not in your agent. Please report the trace above.", TownError.exit_code)
