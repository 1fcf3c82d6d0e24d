"""Turning each participant's connector into a player."""

import json
from dataclasses import dataclass

import msgspec

from protocol.records import Json
from town.agents.bundled import CONFIG_VARIABLE, bundled_agent, bundled_command
from town.agents.programs import bare_environment, require_program, users_environment
from town.base.errors import InputError
from town.track.plan import Plan
from town.track.players import Hosted, Player, Program
from town.version import __version__

# A user's own environment may hold a ticket from an earlier `--wait`.
_TICKET_VARIABLES = ("TOKEN", "TOWN_GRANT")


@dataclass(frozen=True)
class Part:
    name: str
    player: Player | None
    """None for an agent that joins from outside."""
    release: Json
    """What the record can say of the code that plays it."""
    secrets: tuple[str, ...] = ()


def cast(plan: Plan, name: str) -> Part:
    """Raises `InputError` for a connector that cannot play this part."""
    profile, connector = plan.found.profile, plan.connector(name)
    role = profile.roles[name]
    unrecorded = {"recorded": False, "note": "The agent's own release was not recorded."}
    match connector.kind:
        case "external":
            return Part(name, None, unrecorded)
        case "cmd":
            require_program(connector.argv)
            inherited = {
                key: value for key, value in users_environment().items() if key not in _TICKET_VARIABLES
            }
            env = inherited | {"FAULT": profile.fault} | ({"TOWN_MODEL": plan.model} if plan.model else {})
            return Part(name, Program(connector.argv, env), unrecorded)
        case "a2a":
            if role != "seller":
                raise InputError(f"an A2A agent only answers, so it cannot play {name}. Make it the seller.")
            return Part(name, _bundled(plan, "a2a", {"a2a_url": connector.target}), unrecorded)
        case "llm":
            raise InputError("model participants are not available.")
        case "scripted":
            if role == "seller" and profile.response is not None and profile.response.example is None:
                raise InputError(
                    f"the stock seller cannot do this task. Add --agent {name}=cmd:COMMAND, "
                    'or an "example" body under the profile\'s "response".'
                )
            return Part(name, _bundled(plan, role, {}), {"recorded": True, "town": __version__})


def _bundled(plan: Plan, agent: str, extra: Json) -> Player:
    profile = plan.found.profile
    config = {
        "seller": profile.player("seller"),
        "request": msgspec.to_builtins(profile.asked),
        "response_kind": profile.wanted.kind,
        "example": profile.wanted.example,
    } | extra
    if plan.wire == "memory":
        return Hosted(bundled_agent(agent), config)
    env = bare_environment() | {CONFIG_VARIABLE: json.dumps(config), "TOWN_WIRE": plan.wire}
    return Program(bundled_command(agent), env)
