"""Running a Track plan for a command: handing out tickets, and showing what failed agents printed."""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import trio

from town.agents.connectors import parse_connector
from town.agents.ticket import Ticket
from town.cli.agent_output import show_tail
from town.cli.output import say, stage_watcher
from town.evidence.bundle import STATE, Bundle
from town.server.venue import open_venue
from town.track.plan import Plan, Wire
from town.track.profiles import find_profile
from town.track.runner import Hooks, output_file, run_track


def plan_of(target: str, options: Mapping[str, Any]) -> Plan:
    """The plan that `run_options` spell. Raises `InputError`."""
    found = find_profile(target)
    agents = {found.participant(name): parse_connector(text) for name, text in options["agent"].items()}
    wire: Wire = options["wire"] or "ws"
    return Plan(found, agents, wire, options["identity"], options["model"], options["timeout"])


def run_plan(plan: Plan, out: Path, *, as_json: bool) -> Bundle:
    hooks = Hooks(on_ticket=partial(_show_ticket, err=as_json), on_progress=stage_watcher())
    # Ctrl-C goes to the main task, so every child is stopped in order.
    bundle = trio.run(
        run_track, plan, out, open_venue, hooks, restrict_keyboard_interrupt_to_checkpoints=True
    )
    if bundle.result.verdict != "passed":
        for name in plan.found.profile.roles:
            show_tail(name, output_file(bundle.path / STATE, name))
    return bundle


def _show_ticket(ticket: Ticket, *, err: bool) -> None:
    say(f"# Waiting for {ticket.name}. Start it with this environment:", err=err)
    for name, value in ticket.environment().items():
        say(f"export {name}={shlex.quote(value)}", err=err)
