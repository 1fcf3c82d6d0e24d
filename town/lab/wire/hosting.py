"""Seating agents that live in other processes: the user's programs, and Town's own worker."""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import msgspec
import trio

from actors import Link, ProcessGroup, open_background
from town.agents.api import Agent
from town.agents.connectors import Connector
from town.base.errors import InputError
from town.base.programs import Output, agents_environment, open_program, secrets_within_reach
from town.base.redaction import Redactor
from town.evidence.writer import BundleWriter
from town.lab.engine import Guests
from town.lab.loading import Setup
from town.lab.wire import URL_VARIABLE
from town.lab.wire.door import Invitation, open_door
from town.lab.wire.stand_in import StandIn

PROGRAM_JOIN_S = 30.0
EXTERNAL_JOIN_S = 300.0

Announce = Callable[[Mapping[str, str]], object]
"""Shows an external agent's variables to whoever will start it."""


@asynccontextmanager
async def open_guests(
    setup: Setup,
    connectors: Mapping[str, Connector],
    writer: BundleWriter,
    outputs: list[Output],
    *,
    everyone: bool,
    announce: Announce,
    deadline: float,
) -> AsyncIterator[Guests]:
    """Start the programs and wait for them. With `everyone`, a worker takes all other agents.

    What each program prints is added to `outputs`.
    """
    roles = {name: entry.role for entry in setup.scenario.agents for name in entry.names}
    parties = [
        ([name], connector.argv if connector.kind == "cmd" else None)
        for name, connector in connectors.items()
    ]
    if everyone and (others := [name for name in roles if name not in connectors]):
        parties.append(
            (others, [sys.executable, "-P", "-m", "town.lab.wire.worker", *map(str, setup.catalog.files)])
        )
    commands = [connector.argv for connector in connectors.values() if connector.kind == "cmd"]
    secrets = [secret for argv in commands for secret in secrets_within_reach(argv, agents_environment())]
    writer.redactor = Redactor(secrets, public=msgspec.to_builtins(setup.scenario))
    async with open_door() as door, AsyncExitStack() as programs:
        waits = []
        for names, argv in parties:
            invitation, program = door.invite(), None
            writer.redactor.add("token", invitation.token)
            # Town's own worker may play a role that calls a model, and needs its key.
            env = agents_environment() if names[0] in connectors else dict(os.environ)
            variables = {URL_VARIABLE: door.url, "TOKEN": invitation.token, "NAME": names[0]}
            outputs.append(output := Output())
            if argv is None:
                announce(variables)
            else:
                try:
                    program = await programs.enter_async_context(open_program(argv, env | variables, output))
                except OSError as error:
                    raise InputError(
                        f"the program of {names[0]} cannot be started: {error.strerror}."
                    ) from None
            waits.append(partial(_arrival, invitation, program, output, deadline))
        guests: dict[str, Callable[[], Agent]] = {}
        for (names, _), wait in zip(parties, waits, strict=True):
            link = await wait()
            guests |= {name: partial(StandIn, setup, roles[name], link) for name in names}
        try:
            yield guests
        finally:
            await door.say_goodbye()


def keep_outputs(outputs: list[Output], writer: BundleWriter, redact: Callable[[Any], Any] | None) -> None:
    for number, output in enumerate(outputs, 1):
        if output.size:
            text = writer.redactor.bytes(output.kept).decode(errors="replace")
            (writer.state_folder() / f"program-{number}.log").write_bytes(
                (redact(text) if redact else text).encode()
            )


async def _arrival(
    invitation: Invitation, program: ProcessGroup | None, output: Output, deadline: float
) -> Link | str:
    """The guest's link, or why there is none."""
    limit_s = max(0.0, min(PROGRAM_JOIN_S if program else EXTERNAL_JOIN_S, deadline - trio.current_time()))
    problem = f"it did not join within {limit_s:.3g} s"

    async def watch_exit(group: ProcessGroup) -> None:
        nonlocal problem
        problem = f"its program exited with status {await group.leader.wait()} before it joined"
        waiting.cancel()

    with trio.move_on_after(limit_s) as waiting:
        async with open_background() as nursery:
            if program:
                nursery.start_soon(watch_exit, program)
            await invitation.taken.wait()
    return invitation.link or problem + (
        "; its output is in the bundle's state folder" if output.size else ""
    )
