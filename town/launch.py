"""One entry for an agent's program, whichever mode started it."""

import os
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from town.agents.api import Agent


def run_agent(make_agent: Callable[[], Agent]) -> NoReturn:
    """Play the seat that the environment names, on the Track or in the Lab, then exit.

    On the Track the exit code is 0 once the agent or the run has finished, 5 at `DEADLINE`, and 1 after
    an error.
    """
    if "TOWN_LAB_URL" in os.environ:
        from town.lab.wire.guest import join_lab

        join_lab(make_agent)

    from town.agents.host import host_agent
    from town.agents.main import run_participant

    run_participant(partial(host_agent, make_agent))
