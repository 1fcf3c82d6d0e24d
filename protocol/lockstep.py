"""The frames by which a program outside the Lab takes an agent's turns. See spec/lockstep.md."""

from typing import Any

from msgspec import Struct

from protocol.records import Json

LOCKSTEP_VERSION = 1


class _Frame(Struct, frozen=True, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


class Spawn(Struct, frozen=True):
    """Build a new instance: this is the agent's first turn, or its first after a crash."""

    role: str
    config: Json
    seed: int


class Delivery(Struct, frozen=True):
    id: str
    sender: str
    kind: str
    body: Json


class Alarm(Struct, frozen=True):
    name: str
    data: Any


class Turn(_Frame, frozen=True):
    """With neither `message` nor `timer`, it is the agent's start."""

    agent: str
    now: float
    spawn: Spawn | None = None
    message: Delivery | None = None
    timer: Alarm | None = None


class Result(_Frame, frozen=True):
    value: Any


class Refusal(_Frame, frozen=True):
    reason: str


class End(_Frame, frozen=True):
    reason: str


class Hello(_Frame, frozen=True, forbid_unknown_fields=True):
    version: int
    token: str


class Call(_Frame, frozen=True, forbid_unknown_fields=True):
    op: str
    args: Json = {}


class Done(_Frame, frozen=True, forbid_unknown_fields=True):
    rejected: str | None = None
    crashed: str | None = None


TownFrame = Turn | Result | Refusal | End
GuestFrame = Hello | Call | Done
