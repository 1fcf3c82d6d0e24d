"""Town's public Python API. Names load on first use, so that the CLI starts quickly."""

import importlib
from typing import TYPE_CHECKING

from town.version import __version__

if TYPE_CHECKING:
    from town.agents.api import Agent, Context, Message, Reject
    from town.launch import run_agent

__all__ = ["Agent", "Context", "Message", "Reject", "__version__", "run_agent"]

_HOMES = {
    "Agent": "town.agents.api",
    "Context": "town.agents.api",
    "Message": "town.agents.api",
    "Reject": "town.agents.api",
    "run_agent": "town.launch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'town' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
