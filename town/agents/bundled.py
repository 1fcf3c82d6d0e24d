"""The agents that Town itself can seat. `python -m town.agents.bundled NAME < CONFIG` runs one."""

import json
import pkgutil
import sys
from collections.abc import Callable
from functools import partial

from town.agents.api import Agent
from town.agents.host import host_agent
from town.agents.main import run_participant

_HOMES = {
    "buyer": "town.agents.stock:Buyer",
    "seller": "town.agents.stock:Seller",
    "a2a": "town.agents.a2a.bridge:Bridge",
}


def bundled_agent(name: str) -> Callable[[], Agent]:
    return pkgutil.resolve_name(_HOMES[name])  # type: ignore[no-any-return]


def bundled_command(name: str) -> list[str]:
    # -P keeps the working folder off the path, where a user's own protocol.py could shadow ours.
    return [sys.executable, "-P", "-m", "town.agents.bundled", name]


if __name__ == "__main__":
    config = json.load(sys.stdin.buffer)
    run_participant(partial(host_agent, bundled_agent(sys.argv[1]), config=config))
