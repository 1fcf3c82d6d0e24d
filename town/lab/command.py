"""`town run` for a scenario."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from town.agents.connectors import parse_connector
from town.lab import runs
from town.trials import Finished, Spec, Watcher


def run(spec: Spec, seed: int | None, out: Path, watcher: Watcher) -> Finished:
    def announce(variables: Mapping[str, str]) -> None:
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        watcher.on_waiting(f"Waiting for {variables['NAME']}. Start it with:\nexport {settings}")

    connectors = {name: parse_connector(text) for name, text in spec.agents}
    request = replace(runs.Request.of(spec, connectors), seed=seed, announce=announce)
    # What plugins print must not mix with the command's result.
    with redirect_stdout(sys.stderr):
        bundle = runs.run(request, out)
    return Finished(bundle, {key: bundle.run.config[key] for key in ("messages", "measures", "trace_digest")})
