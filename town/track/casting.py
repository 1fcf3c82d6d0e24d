"""Turning each participant's connector into a player."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import msgspec

from protocol.records import Json
from town.agents.bundled import bundled_agent, bundled_command
from town.agents.host import host_agent
from town.base.errors import InputError
from town.base.programs import agents_environment, bare_environment, require_program, secrets_within_reach
from town.base.redaction import Named, sent_to, unmistakable
from town.base.urls import normalise_url
from town.track.plan import Plan
from town.track.players import Hosted, Player, Program
from town.version import __version__

# A user's own environment may hold a ticket from an earlier `--wait`.
_TICKET_VARIABLES = ("TOKEN", "TOWN_GRANT")
_UNRECORDED = {"recorded": False, "note": "The agent's own release was not recorded."}


@dataclass(frozen=True)
class Part:
    name: str
    player: Player | None
    """None for an agent that joins from outside."""
    release: Json
    """What the record can say of the code that plays it."""
    secrets: Collection[Named] = ()
    notes: tuple[str, ...] = ()
    """For the report."""


def cast(plan: Plan, name: str) -> Part:
    """Raises `InputError` for a connector that cannot play this part."""
    profile, connector = plan.found.profile, plan.connector(name)
    role = profile.roles[name]
    match connector.kind:
        case "external":
            return Part(name, None, _UNRECORDED)
        case "cmd":
            require_program(connector.argv)
            inherited = {
                key: value for key, value in agents_environment().items() if key not in _TICKET_VARIABLES
            }
            env = inherited | {"FAULT": profile.fault} | ({"TOWN_MODEL": plan.model} if plan.model else {})
            return Part(
                name, Program(connector.argv, env), _UNRECORDED, secrets_within_reach(connector.argv, env)
            )
        case "a2a":
            if role != "seller":
                raise InputError(f"an A2A agent only answers, so it cannot play {name}. Make it the seller.")
            return _bridge(plan, name, normalise_url(connector.target))
        case "llm":
            return _model(plan, name, connector.target or plan.model)
        case "scripted":
            if role == "seller" and profile.response is not None and profile.response.example is None:
                raise InputError(
                    f"the stock seller cannot do this task. Add --agent {name}=cmd:COMMAND, "
                    'or an "example" body under the profile\'s "response".'
                )
            return Part(name, _bundled(plan, role, {}), {"recorded": True, "town": __version__})


def _bridge(plan: Plan, name: str, url: str) -> Part:
    from town.agents.a2a.credentials import HEADERS_VARIABLE, auth_headers

    headers = auth_headers()
    env = {HEADERS_VARIABLE: "\n".join(f"{header}: {value}" for header, value in headers.items())}
    secrets = unmistakable(sent_to(url, headers))
    return Part(name, _bundled(plan, "a2a", {"a2a_url": url}, env), _UNRECORDED, secrets)


def _model(plan: Plan, name: str, model: str | None) -> Part:
    from town.agents.llm.harness import play_as
    from town.agents.models import choose_model
    from town.track.briefing import brief

    choice = choose_model(model)
    briefing, skills = brief(plan.found.profile, name, choice)

    def narrate(line: str) -> None:
        player.output.add(f"{line}\n".encode())

    player = (
        Hosted(partial(play_as, choice, briefing, narrate))
        if plan.wire == "memory"
        else _own_program(
            plan, [sys.executable, "-P", "-m", "town.agents.llm"], briefing, choice.environment()
        )
    )
    dependency = choice.dependency()
    release = {"recorded": not dependency["mutable"], "town": __version__, **dependency}
    release["skills"] = {skill.name: skill.fingerprint for skill in skills}
    note = f"The model {choice.name} is a mutable dependency: its endpoint can change what that name means."
    return Part(
        name,
        player,
        release,
        unmistakable(sent_to(choice.url, {"key": choice.key})),
        (note,) * dependency["mutable"],
    )


def _bundled(plan: Plan, agent: str, extra: Json, env: Mapping[str, str] = {}) -> Player:
    profile = plan.found.profile
    config = {
        "seller": profile.player("seller"),
        "request": msgspec.to_builtins(profile.asked),
        "response_kind": profile.wanted.kind,
        "example": profile.wanted.example,
    } | extra
    if plan.wire == "memory":
        return Hosted(partial(host_agent, bundled_agent(agent), config=config))
    return _own_program(plan, bundled_command(agent), config, env)


def _own_program(plan: Plan, argv: list[str], config: object, env: Mapping[str, str]) -> Player:
    """The config goes on stdin: it holds the profile's bodies, and a variable holds only 128 KB."""
    return Program(argv, {**bare_environment(), **env, "TOWN_WIRE": plan.wire}, msgspec.json.encode(config))
