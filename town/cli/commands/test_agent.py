from pathlib import Path
from typing import Any

import click

from town.base.errors import InputError
from town.cli.options import Section, completing, json_option, junit_option, out_option
from town.cli.output import conclude
from town.cli.path_run import PATH_OPTION_NAMES, path_options, run_path
from town.cli.run_options import identity_option, timeout_option

SECTION = Section.TEST

_TRACK_OPTION_NAMES = ("role", "cmd", "wait", "profile", "identity")
_TRACK_TIMEOUT_S = 60.0


@click.command("test-agent", epilog='Example: town test-agent --role seller --cmd "python my_seller.py"')
@click.option("--role", help="The part that your agent plays: seller (the default) or buyer.")
@click.option("--cmd", help="The command that starts your agent. No shell is run.")
@click.option("--wait", is_flag=True, help="Print the agent's environment, and wait for you to start it.")
@click.option(
    "--profile",
    metavar="NAME|FILE",
    shell_complete=completing("track"),
    help="The Track profile. Default: quote-clean.",
)
@identity_option
@path_options
@timeout_option
@out_option
@junit_option
@json_option
def command(out: Path, junit: Path | None, as_json: bool, timeout: float | None, **options: Any) -> None:
    """Test your own agent: start it (--cmd), wait for it (--wait), or call it over A2A (--url)."""
    track, path = (
        [name for name in names if options[name]] for names in (_TRACK_OPTION_NAMES, PATH_OPTION_NAMES)
    )
    if track == ["profile"] and path:
        raise InputError("--profile is the Track's. For an agent that Town calls, use --path-profile.")
    if track and path:
        first, second = (f"--{given[0].replace('_', '-').removesuffix('s')}" for given in (track, path))
        raise InputError(
            f"{first} is for an agent that joins a run, and {second} for one that Town calls. Use one."
        )
    if path:
        bundle, exit_code = run_path(
            out=out, timeout_s=timeout, **{name: options[name] for name in PATH_OPTION_NAMES}
        )
        conclude(bundle, as_json=as_json, junit=junit, exit_code=exit_code)
    if bool(options["cmd"]) == options["wait"]:
        raise InputError("say how to reach your agent, with one of --cmd COMMAND, --wait or --url URL.")

    from town.agents.connectors import Connector
    from town.cli.track_run import run_plan
    from town.track.plan import Plan
    from town.track.profiles import find_profile

    found = find_profile(options["profile"] or "quote-clean")
    connector = Connector("external") if options["wait"] else Connector("cmd", options["cmd"])
    agents = {found.participant(options["role"] or "seller"): connector}
    plan = Plan(
        found, agents, identity=options["identity"], timeout_s=timeout, default_timeout_s=_TRACK_TIMEOUT_S
    )
    conclude(run_plan(plan, out, as_json=as_json), as_json=as_json, junit=junit)
