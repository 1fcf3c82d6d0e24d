"""The Lab's side of `town run`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from protocol.records import Json
from town.agents.connectors import parse_connector
from town.cli.output import plugins_aside, say
from town.evidence.bundle import Bundle
from town.lab.runs import Request, run


def run_lab(
    target: str,
    *,
    seed: int | None,
    out: Path,
    wire: str | None,
    agents: dict[str, str],
    layers: dict[str, str],
    plugins: Sequence[Path],
    timeout_s: float | None,
) -> tuple[Bundle, Json]:
    """The bundle, and what `--json` adds to its result."""
    connectors = {name: parse_connector(text) for name, text in agents.items()}
    with plugins_aside():
        bundle = run(
            Request(target, seed, layers, plugins, connectors, wire or "memory", timeout_s, _announce), out
        )
    return bundle, {key: bundle.run.config[key] for key in ("messages", "trace_digest")}


def _announce(variables: Mapping[str, str]) -> None:
    settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    say(f"Waiting for {variables['NAME']}. Start it with:\nexport {settings}", err=True)
