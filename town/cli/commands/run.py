from pathlib import Path
from typing import Any

import click

from town.cli.options import Section, complete_target, json_option, junit_option, out_option
from town.cli.output import conclude
from town.cli.run_options import run_mode_of, run_options

SECTION = Section.TEST


@click.command("run", epilog='Example: town run quote-lost-ack --agent seller=cmd:"python my_seller.py"')
@click.argument(
    "target", default="quote-crash-restart", metavar="[NAME or FILE]", shell_complete=complete_target
)
@run_options
@out_option
@junit_option
@json_option
def command(target: str, out: Path, junit: Path | None, as_json: bool, **options: Any) -> None:
    """Run a Track profile, a Lab scenario or a Surround profile, and leave a bundle.

    With no name, it runs quote-crash-restart. `town profiles` and `town scenarios` list the others.
    """
    mode = run_mode_of(target, options)
    if mode == "surround":
        from town.cli.surround_run import run_surround

        conclude(run_surround(target, options, out), as_json=as_json, junit=junit)
    if mode == "pool":
        from town.cli.pool_run import run_pool_profile

        conclude(run_pool_profile(target, out, options["timeout"]), as_json=as_json, junit=junit)
    if mode == "lab":
        from town.cli.lab_run import run_lab

        bundle, extra = run_lab(
            target,
            seed=options["seed"],
            out=out,
            wire=options["wire"],
            agents=options["agent"],
            layers=options["layer"],
            plugins=options["plugin"],
            timeout_s=options["timeout"],
        )
        conclude(bundle, as_json=as_json, junit=junit, extra=extra)

    from town.cli.track_run import plan_of, run_plan

    conclude(run_plan(plan_of(target, options), out, as_json=as_json), as_json=as_json, junit=junit)
