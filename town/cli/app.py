"""The command group: finding commands, listing them by job, and turning errors into exit codes."""

import importlib
import pkgutil
import signal
import sys
from types import FrameType, ModuleType
from typing import NoReturn

import click

from town.base.errors import TownError, UserFacingError
from town.base.text import printable, unknown
from town.cli import commands
from town.cli.options import Section
from town.version import __version__


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.list_commands(ctx):
            command: click.Command = _module(cmd_name).command
            return command
        if not ctx.resilient_parsing and not cmd_name.startswith("-"):
            ctx.fail(unknown("command", cmd_name, self.list_commands(ctx)))
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        modules = {name: _module(name) for name in self.list_commands(ctx)}
        width = max(map(len, modules))
        for section in Section:
            rows = [
                (name.ljust(width), module.command.get_short_help_str(formatter.width - width - 4))
                for name, module in modules.items()
                if module.SECTION is section
            ]
            if rows:
                with formatter.section(section.value):
                    formatter.write_dl(rows)


@click.group(
    cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="town")
@click.pass_context
def town(ctx: click.Context) -> None:
    """Bring an agent, break something on purpose, leave with evidence that anyone can verify.

    Start with: town run
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    """Make a termination unwind as Ctrl-C does, so that children stop and no half bundle is left."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, _frame)


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"town: {printable(message)}", err=True)
    sys.exit(exit_code)


def main() -> NoReturn:
    # A shell starts background jobs with SIGINT ignored, and Trio then would not guard against it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        sys.exit(town.main(prog_name="town", standalone_mode=False))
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
