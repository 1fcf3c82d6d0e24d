"""All that passes between the sandbox and a worker: JSON, one message to a line.

A worker holds a replica of each agent that it has served: the functions, and the facts that were used.
It takes a batch's steps in order and ends each with `Done` or `Need`, so the oldest step with no such
reply is the one that is running. After a `Need`, it passes over that agent's other steps in the batch.

Values travel as `Raw`, so that what a program makes costs the sandbox's own process little more than a copy.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

import msgspec

from protocol.atl import AtlError, Conf, ErrorClass, Limits

NULL = msgspec.Raw(b"null")


class _Message(msgspec.Struct, array_like=True, tag=True):
    pass


class Settings(msgspec.Struct, frozen=True):
    limits: Limits
    memory_bytes: int


class Program(msgspec.Struct, frozen=True):
    source: str
    functions: tuple[str, ...]
    """Those of its functions that the agent takes from it."""


class Call(_Message):
    fn: str | None
    args: Any
    source: str | None
    authored: bool


class Start(_Message):
    agent: int
    call: msgspec.Raw
    may_recall: bool
    """False if the agent has no stipulations, which saves asking."""


class Stipulated(_Message):
    """The fields of a `Finished`. Either of the last two may be `NULL`."""

    name: str
    value: msgspec.Raw
    packed: msgspec.Raw


class Answer(_Message):
    """Resumes the agent's run that sent a `Need`."""

    agent: int
    exhibits: dict[str, Any] = {}
    failures: dict[str, str] = {}
    stipulation: Stipulated | None = None


class Update(_Message):
    agent: int
    afresh: bool
    programs: list[Program]


class Batch(_Message):
    number: int
    until_s: float
    """On the monotonic clock. Past it, no step but the first may begin."""
    forget_replicas: bool
    dropped: list[int]
    """Agents whose suspended run has ended or moved."""
    updates: list[Update]
    steps: list[Start | Answer]


class Defined(_Message):
    functions: tuple[str, ...]


class Need(_Message):
    how: Literal["load", "refetch", "recall"]
    names: list[str]


class Done(_Message):
    value: msgspec.Raw
    conf: Conf | None
    trace: list[str]
    error: tuple[ErrorClass, str, str | None, int | None] | None = None
    """The arguments of an `AtlError`."""
    reused: Sequence[str] = ()

    @classmethod
    def failed(cls, error: AtlError) -> Self:
        return cls(NULL, None, [*error.trace], (error.error_class, error.message, error.hint, error.line))


class Yielded(_Message):
    """The batch's time ran out, and the rest of its steps were not taken."""

    batch: int


Reply = Defined | Stipulated | Need | Done | Yielded

encode = msgspec.json.Encoder().encode
