"""`town run` and `town test-agent` on the Track."""

import shlex
from pathlib import Path
from typing import cast

import trio

from town.agents.connectors import Connector, parse_connector
from town.agents.ticket import Ticket
from town.evidence.bundle import STATE
from town.track.loading import find_profile
from town.track.plan import Plan, Wire
from town.track.runner import Hooks, output_file, run_track
from town.trials import Finished, Spec, Watcher

_OWN_AGENT_TIMEOUT_S = 60.0


def run(spec: Spec, seed: int | None, out: Path, watcher: Watcher) -> Finished:
    found = find_profile(spec.target)
    agents = {found.participant(name): parse_connector(text) for name, text in spec.agents}
    wire = cast("Wire", spec.wire or "ws")
    return _run(Plan(found, agents, wire, spec.identity, spec.model, spec.timeout_s), out, watcher)


def run_with_agent(spec: Spec, role: str, command: str | None, out: Path, watcher: Watcher) -> Finished:
    """With no command, the user starts the agent."""
    found = find_profile(spec.target)
    agents = {found.participant(role): Connector("cmd", command) if command else Connector("external")}
    plan = Plan(
        found,
        agents,
        identity=spec.identity,
        timeout_s=spec.timeout_s,
        default_timeout_s=_OWN_AGENT_TIMEOUT_S,
    )
    return _run(plan, out, watcher)


def _run(plan: Plan, out: Path, watcher: Watcher) -> Finished:
    def announce(ticket: Ticket) -> None:
        exports = (f"export {name}={shlex.quote(value)}" for name, value in ticket.environment().items())
        watcher.on_waiting(
            "\n".join([f"# Waiting for {ticket.name}. Start it with this environment:", *exports])
        )

    hooks = Hooks(announce, watcher.on_progress)
    # Ctrl-C goes to the main task, so every child is stopped in order.
    bundle = trio.run(run_track, plan, out, hooks, restrict_keyboard_interrupt_to_checkpoints=True)
    names = plan.found.profile.roles if bundle.result.verdict != "passed" else ()
    return Finished(bundle, outputs={name: output_file(bundle.path / STATE, name) for name in names})
