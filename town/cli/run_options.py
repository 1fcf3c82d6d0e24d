"""The options of `town run`, which `explore` and `campaign` share."""

from pathlib import Path

import click

from town.cli.options import Seconds, assignments, stacked

timeout_option = click.option("--timeout", type=Seconds(), help="The most that a run may take, in seconds.")
identity_option = click.option(
    "--identity", is_flag=True, help="Track: participants join under signed grants."
)
run_options = stacked(
    click.option(
        "--seed", type=int, help="The seed of a Lab run or a search. Default: the scenario's, or 0."
    ),
    click.option(
        "--wire",
        type=click.Choice(["memory", "ws", "http"], case_sensitive=False),
        help="How Town's own agents reach the town. Default: ws on the Track, memory in the Lab.",
    ),
    click.option(
        "--agent",
        multiple=True,
        callback=assignments,
        metavar="NAME=CONNECTOR",
        help="Who plays NAME: scripted, cmd:COMMAND, external, a2a:URL, llm or llm:MODEL.",
    ),
    click.option(
        "--layer", multiple=True, callback=assignments, metavar="LAYER=PLUGIN", help="Lab: swap a layer."
    ),
    click.option(
        "--set",
        multiple=True,
        callback=assignments,
        metavar="NAME=VALUE",
        help="Lab: change a setting, as in buyer.count=50 or cap_cents=480.",
    ),
    click.option(
        "--plugin",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Lab: load a Python file of plugins.",
    ),
    click.option("--model", help="Track: the model of llm participants. Default: mock:v1."),
    identity_option,
    timeout_option,
)
