"""Town's public Python API. Names load on first use, so that the CLI starts quickly."""

import importlib
from typing import TYPE_CHECKING

from town.version import __version__

if TYPE_CHECKING:
    from protocol.pools import TaskFunction
    from protocol.refusals import Refused
    from protocol.tasks import RunTask
    from town.agents.api import Agent, Context, Message, Reject
    from town.agents.clients.connecting import BlockingTaskClient, connect_tasks
    from town.agents.clients.tasks import TaskClient
    from town.agents.pipeline import run_pipeline
    from town.launch import run_agent
    from town.tasks.sandbox.fetchers import Expiring, TryLater

__all__ = [
    "Agent",
    "BlockingTaskClient",
    "Context",
    "Expiring",
    "Message",
    "Refused",
    "Reject",
    "RunTask",
    "TaskClient",
    "TaskFunction",
    "TryLater",
    "__version__",
    "connect_tasks",
    "run_agent",
    "run_pipeline",
]

_HOMES = {
    "Agent": "town.agents.api",
    "Context": "town.agents.api",
    "Message": "town.agents.api",
    "Reject": "town.agents.api",
    "Refused": "protocol.refusals",
    "RunTask": "protocol.tasks",
    "TaskClient": "town.agents.clients.tasks",
    "BlockingTaskClient": "town.agents.clients.connecting",
    "connect_tasks": "town.agents.clients.connecting",
    "TaskFunction": "protocol.pools",
    "Expiring": "town.tasks.sandbox.fetchers",
    "TryLater": "town.tasks.sandbox.fetchers",
    "run_pipeline": "town.agents.pipeline",
    "run_agent": "town.launch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'town' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
