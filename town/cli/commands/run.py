from pathlib import Path
from typing import Any

import click

from town.cli.agent_options import TakesAnAgent, agent_options, take_overrides
from town.cli.options import Section, complete_target, json_option, junit_option, out_option
from town.cli.output import conclude_run, watcher
from town.cli.run_options import run_options

SECTION = Section.OWN


@click.command(
    "run",
    cls=TakesAnAgent,
    epilog='Example: town run quote-lost-ack --agent seller=cmd:"python my_seller.py"',
)
@click.argument("target", default="", metavar="[NAME or FILE] [-- COMMAND]", shell_complete=complete_target)
@run_options
@agent_options
@out_option
@junit_option
@json_option
def command(target: str, out: Path, junit: Path | None, as_json: bool, **options: Any) -> None:
    """Run a finding, a profile or a scenario once, and leave a bundle.

    With a command after --, it runs your agent once, sealed and with no faults. With no name or command, it
    runs quote-crash-restart. `town profiles` and `town scenarios` list the others.
    """
    from town import modes
    from town.trials import Spec

    take_overrides(options)
    target = target or ("" if options["overrides"] else "quote-crash-restart")
    mode = modes.mode_to_run(target, options)
    finished = modes.load(mode.run)(
        Spec.from_options(mode.kind, target, options), options["seed"], out, watcher()
    )
    conclude_run(finished, as_json=as_json, junit=junit)
