"""Lockstep: agents that take their turns from another process, over a WebSocket."""

import inspect

from town.lab.context import LabContext

URL_VARIABLE = "TOWN_LAB_URL"

# The context is the operation table: each of its own public coroutines can be called over the wire.
OPERATIONS = {
    name: inspect.signature(method)
    for name, method in vars(LabContext).items()
    if inspect.iscoroutinefunction(method) and not name.startswith("_")
}
