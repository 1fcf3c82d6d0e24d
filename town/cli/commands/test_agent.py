import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from town.base.errors import InputError
from town.cli.options import Section, completing, json_option, junit_option, out_option
from town.cli.output import conclude, conclude_run, say, stage_watcher, watcher
from town.cli.path_options import PATH_OPTION_NAMES, path_options
from town.cli.run_options import identity_option, timeout_option

SECTION = Section.OWN

_TRACK_OPTION_NAMES = ("role", "cmd", "wait", "profile", "identity")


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
        started = time.monotonic()
        from town.path.command import run_path

        bundle, exit_code = run_path(
            out=out,
            timeout_s=timeout,
            spent_s=time.monotonic() - started,
            on_progress=stage_watcher(),
            say=partial(say, err=True),
            **{name: options[name] for name in PATH_OPTION_NAMES},
        )
        conclude(bundle, as_json=as_json, junit=junit, exit_code=exit_code)
    if bool(options["cmd"]) == options["wait"]:
        raise InputError("say how to reach your agent, with one of --cmd COMMAND, --wait or --url URL.")

    from town.track.command import run_with_agent
    from town.trials import Spec

    spec = Spec("track", options["profile"] or "quote-clean", identity=options["identity"], timeout_s=timeout)
    finished = run_with_agent(spec, options["role"] or "seller", options["cmd"], out, watcher())
    conclude_run(finished, as_json=as_json, junit=junit)
