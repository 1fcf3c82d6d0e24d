"""What `town run` takes, and how it tells which mode a file is for. `explore` shares both."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import click

from town.base.errors import InputError
from town.base.places import bundled, locate
from town.cli.options import Seconds, assignments, stacked

Mode = Literal["track", "lab", "surround"]

_ONLY_FOR: dict[Mode, tuple[str, ...]] = {"track": ("model", "identity"), "lab": ("layer", "plugin")}
_MODE_OF_FOLDER: dict[str, Mode | Literal["pool"]] = {
    "track": "track",
    "scenarios": "lab",
    "surround": "surround",
    "pool": "pool",
}
_NOUNS = {
    "track": "a Track profile",
    "lab": "a Lab scenario",
    "surround": "a Surround profile",
    "pool": "a pool profile",
}

timeout_option = click.option("--timeout", type=Seconds(), help="The most that a run may take, in seconds.")
identity_option = click.option(
    "--identity", is_flag=True, help="Track: participants join under signed grants."
)
run_options = stacked(
    click.option("--seed", type=int, help="Lab: the seed. Default: the scenario's."),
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
        "--plugin",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Lab: load a Python file of plugins.",
    ),
    click.option("--model", help="Track: the model of llm participants. Default: mock:v1."),
    identity_option,
    timeout_option,
)


def mode_of(target: str, options: Mapping[str, object]) -> Mode:
    """As `run_mode_of`, for the commands that vary a run. A pool run has nothing to vary."""
    if (mode := run_mode_of(target, options)) == "pool":
        raise InputError(f"{target} is {_NOUNS[mode]}, which only town run takes.")
    return mode


def run_mode_of(target: str, options: Mapping[str, object]) -> Mode | Literal["pool"]:
    """Raises `InputError` for an unknown target, or an option that its mode has no use for."""
    mode = _mode_of(target)
    for other, names in _ONLY_FOR.items():
        for name in names:
            if other != mode and options.get(name):
                raise InputError(f"--{name} is for {_NOUNS[other]}, and {target} is {_NOUNS[mode]}.")
    for name in {"surround": ("seed", "wire"), "pool": ("seed", "wire", "agent")}.get(mode, ()):
        if options.get(name) not in (None, {}):
            raise InputError(f"--{name} is not for {_NOUNS[mode]}, which {target} is.")
    return mode


def _mode_of(target: str) -> Mode | Literal["pool"]:
    files = {name: path for folder in _MODE_OF_FOLDER for name, path in bundled(folder).items()}
    if target.partition("@")[0] in {name.partition("@")[0] for name in bundled("path")}:
        raise _for_the_path(target)
    path = locate(target, "profile or scenario", files)
    if path in files.values():
        return _MODE_OF_FOLDER[path.parent.name]
    from town.base.documents import load_document

    keys = load_document(path).value.keys()
    if keys & {"agents", "roles"}:
        return "lab" if "agents" in keys else "track"
    if keys & {"workers", "tasks"}:
        return "pool"
    if keys & {"command", "env", "tools", "model"}:
        return "surround"
    if keys & {"expect", "checks"} and not keys & {"task", "response"}:
        raise _for_the_path(target)
    return "track" if keys & {"task", "request", "response"} else "lab"


def _for_the_path(target: str) -> InputError:
    command = shlex.join(["town", "test-agent", "--url", "URL", "--path-profile", target])
    return InputError(f"{target} is a Path profile, for an agent that is already running. Use: {command}")
