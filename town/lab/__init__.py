"""The Lab: seeded towns of agents in virtual time, under replaceable rules and declared faults."""

from town.lab.context import LabContext
from town.lab.decorators import invariant, measure, register, role
from town.lab.errors import Denied
from town.lab.invariants import Trace, Violation
from town.lab.layers.interfaces import Envelope
from town.lab.loading import Setup, load, prepare
from town.lab.plugins import Catalog
from town.lab.roles.base import ReliableAgent
from town.lab.scenario import Scenario
from town.lab.simulation import Outcome, play, simulate
from town.lab.sweeps import sweep
from town.lab.world import World

__all__ = [
    "Catalog",
    "Denied",
    "Envelope",
    "LabContext",
    "Outcome",
    "ReliableAgent",
    "Scenario",
    "Setup",
    "Trace",
    "Violation",
    "World",
    "invariant",
    "load",
    "measure",
    "play",
    "prepare",
    "register",
    "role",
    "simulate",
    "sweep",
]
