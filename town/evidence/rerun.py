"""The command that repeats a run, as a bundle records it."""

import os
import shlex
from collections.abc import Iterable, Mapping

from protocol.records import Json


def flags(values: Mapping[str, object]) -> list[str]:
    """The words for each flag that is set. A switch is given as `True`."""
    words: list[str] = []
    for flag, value in values.items():
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, f"{value:g}" if isinstance(value, float) else str(value)]
    return words


def town_command(words: Iterable[str]) -> str:
    """For a shell. Bundles are shared, so the user's home folder is spelled `~`."""
    home = os.path.expanduser("~").rstrip("/") + "/"
    quoted = (
        f"~/{shlex.quote(word.removeprefix(home))}" if word.startswith(home) else shlex.quote(word)
        for word in words
    )
    return " ".join(["town", *quoted])


def rerun_config(words: Iterable[str], inputs: Iterable[str] = ()) -> Json:
    """For a run's `config`. `inputs` name what the words leave out, such as a secret or a file."""
    return {"rerun_command": town_command(words), "rerun_required_inputs": list(inputs)}
