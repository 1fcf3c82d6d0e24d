"""The classes that an actor's author extends."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from actors._codec import MESSAGE_BYTES_MAX, Encoding

if TYPE_CHECKING:
    from actors._letter import Letter
    from actors._ref import Ref

M = TypeVar("M")
R = TypeVar("R")


class Actor(Generic[M, R]):
    """Handles messages of type `M` one at a time, and answers each ask with an `R`.

    Both types are checked at run time. After a failure the supervisor builds a new instance from
    the factory: the mailbox survives, the instance's attributes do not.
    """

    accepts: Any = Any
    returns: Any = Any
    encoding: Encoding = "msgpack"
    message_bytes_max = MESSAGE_BYTES_MAX
    ref: Ref[M, R]
    """This actor's own address. It is set before `on_start`."""
    failure: BaseException | None = None
    """What crashed this instance, for `on_stop` to read."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) in (Actor, globals().get("BatchActor")):
                cls.accepts, cls.returns = (Any if isinstance(t, TypeVar) else t for t in get_args(base))

    async def on_start(self) -> None:
        """Runs before the first message, and again after each restart. Raising is a crash."""

    async def receive(self, message: M, /) -> R:
        """Handle one message. Raising is a crash, and so is running past the deadline."""
        raise NotImplementedError

    async def run(self) -> None:
        """Override this to work beside the handlers for as long as the actor lives.

        Returning is a normal exit and raising is a crash. It is cancelled before `on_stop`.
        """

    async def on_stop(self) -> None:
        """Runs whenever this instance ends, after a crash or a failed start too. Release things here."""


class BatchActor(Actor[M, R]):
    """Takes everything in its mailbox at once, so that many messages can share one slow step."""

    async def receive_batch(self, letters: list[Letter[M, R]], /) -> None:
        """Handle a batch under one deadline. A letter may be kept, and answered in a later batch."""
        raise NotImplementedError
