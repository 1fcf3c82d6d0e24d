"""An actor's address: its mailbox, and the instance that is reading it now."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import trio

from actors._actor import Actor, BatchActor
from actors._child import Child, State
from actors._codec import Codec, shared_codec
from actors._errors import ActorCrashed, ActorError, ActorStopped, DeadlineExceeded, Killed, MailboxFull
from actors._letter import Letter
from actors._policy import Restart

if TYPE_CHECKING:
    from actors._scheduler import Scheduler, Shift
    from actors._supervisor import Supervisor

M = TypeVar("M")
R = TypeVar("R")

ASK_TIMEOUT_S = 60.0
# How many messages one actor handles before the others get their turn.
_TURNS_IN_A_ROW = range(64)
_RUNNING = State.RUNNING

logger = logging.getLogger("actors")


@dataclass(frozen=True, slots=True)
class Limits:
    mailbox_size: int
    deadline_s: float
    shutdown_s: float


class Ref(Child, Generic[M, R]):
    """The only way to reach an actor. It stays valid across restarts."""

    __slots__ = (
        "_accepting",
        "_actor",
        "_asks",
        "_background",
        "_factory",
        "_limits",
        "_messages",
        "_progress",
        "_queue",
        "_replies",
        "_room",
        "_scheduled",
        "_scheduler",
        "_waiting_turn",
    )

    _messages: Codec
    _replies: Codec

    def __init__(
        self,
        name: str,
        parent: Supervisor,
        factory: Callable[[], Actor[M, R]],
        restart: Restart,
        limits: Limits,
    ) -> None:
        super().__init__(name, parent, restart)
        self._factory = factory
        self._limits = limits
        self._scheduler: Scheduler = parent._scheduler
        self._actor: Actor[M, R] | None = None
        self._queue: deque[Any] = deque()
        self._asks: set[Letter[M, R]] = set()
        self._accepting = True
        self._scheduled = False
        self._waiting_turn: trio.CancelScope | None = None
        self._background: trio.CancelScope | None = None
        # Most actors never make anyone wait, so these two are built on first use.
        self._room: trio.lowlevel.ParkingLot | None = None
        self._progress: trio.lowlevel.ParkingLot | None = None

    def __repr__(self) -> str:
        return f"<Ref {self.name} {self.state.value}>"

    @property
    def queued(self) -> int:
        return len(self._queue)

    async def tell(self, message: M) -> None:
        """Queue a copy of the message, waiting only while the mailbox is full.

        Raises `BadMessage` or `ActorStopped`. If cancelled, nothing was queued.
        """
        copy = self._messages.copy(message)
        if len(self._queue) >= self._limits.mailbox_size:
            await self._wait_for_room()
        self._enqueue(copy)

    def tell_nowait(self, message: M) -> None:
        """As `tell`, but raises `MailboxFull` in place of waiting."""
        if self._accepting and len(self._queue) >= self._limits.mailbox_size:
            raise MailboxFull(f"{self.name} has {len(self._queue)} messages waiting")
        self._enqueue(self._messages.copy(message))

    async def ask(self, message: M, *, timeout_s: float = ASK_TIMEOUT_S) -> R:
        """Queue a copy of the message and return a copy of the answer.

        Raises `BadMessage`, `ActorStopped`, `ActorCrashed` or `DeadlineExceeded`. If cancelled or
        timed out, the message may still be handled.
        """
        with trio.move_on_after(timeout_s):
            return await self._collect(await self._post(message))
        raise DeadlineExceeded(f"{self.name} did not answer within {timeout_s:g} s")

    def kill(self) -> None:
        """Crash the running instance at once. Its supervisor decides what follows."""
        self._crash(Killed(f"{self.name} was killed"))

    def exit(self) -> None:
        """End the running instance normally, once the message in hand is done."""
        self._report(None)

    # The mailbox

    async def _post(self, message: M) -> Letter[M, R]:
        """The first half of an ask. The caller must `_collect` the letter."""
        letter: Letter[M, R] = Letter(self._messages.copy(message), self._replies, awaited=True)
        if len(self._queue) >= self._limits.mailbox_size:
            await self._wait_for_room()
        self._enqueue(letter)
        self._asks.add(letter)
        return letter

    async def _collect(self, letter: Letter[M, R]) -> R:
        try:
            return await letter.wait()
        finally:
            self._asks.discard(letter)

    async def _wait_for_room(self) -> None:
        while self._accepting and len(self._queue) >= self._limits.mailbox_size:
            if self._room is None:
                self._room = trio.lowlevel.ParkingLot()
            await self._room.park()

    def _enqueue(self, item: object) -> None:
        if not self._accepting:
            raise ActorStopped(f"{self.name} has stopped")
        self._queue.append(item)
        if not self._scheduled:
            self._scheduled = True
            self._scheduler.submit(self)

    @trio.lowlevel.disable_ki_protection
    async def _drain(self, shift: Shift) -> None:
        """Handle queued messages until one of them waits. Only the scheduler calls this."""
        actor, queue = self._actor, self._queue
        if actor is None or self.state is not _RUNNING:
            return
        try:
            if isinstance(actor, BatchActor):
                await actor.receive_batch(self._open_all())
                return
            for _ in _TURNS_IN_A_ROW:
                item = queue.popleft()
                if type(item) is Letter:
                    item.opened = True
                    item.reply(await actor.receive(item.message))
                else:
                    await actor.receive(item)
                if not queue or shift.waited or self.state is not _RUNNING:
                    return
        except Exception as error:
            self._crash(error)

    def _open_all(self) -> list[Letter[M, R]]:
        letters = [
            item if type(item) is Letter else Letter(item, self._replies, awaited=False)
            for item in self._queue
        ]
        self._queue.clear()
        for letter in letters:
            letter.opened = True
        return letters

    def _after_turns(self) -> None:
        self._waiting_turn = None
        self._scheduled = bool(self._queue) and self.state is _RUNNING
        if self._scheduled:
            self._scheduler.submit(self)
        if self._room:
            self._room.unpark(count=self._limits.mailbox_size - len(self._queue))
        if self._progress:
            self._progress.unpark_all()

    # The life cycle

    async def _start(self) -> None:
        actor = self._actor = self._factory()
        actor.ref = self
        self._messages = shared_codec(actor.encoding, actor.accepts, actor.message_bytes_max)
        self._replies = shared_codec(actor.encoding, actor.returns, actor.message_bytes_max)
        if type(actor).on_start is not Actor.on_start:
            with trio.move_on_after(self._limits.deadline_s) as starting:
                await actor.on_start()
            if starting.cancelled_caught:
                raise DeadlineExceeded(f"{self.name} did not start within {self._limits.deadline_s:g} s")
        self.state = _RUNNING
        if type(actor).run is not Actor.run:
            self._background = trio.CancelScope()
            self._scheduler.nursery.start_soon(self._run_background, actor, self._background)
        if not self._scheduled:
            self._after_turns()

    async def _run_background(self, actor: Actor[M, R], scope: trio.CancelScope) -> None:
        try:
            with scope:
                await actor.run()
                self._report(None)
        except Exception as error:
            self._crash(error)
        except BaseException as error:
            interrupts, _ = BaseExceptionGroup("", [error]).split((KeyboardInterrupt, SystemExit))
            if interrupts is None:
                raise
            self._scheduler.interrupt(self, interrupts)
        finally:
            if self._background is scope:
                self._background = None
            if self._progress:
                self._progress.unpark_all()

    def _crash(self, error: BaseException) -> None:
        crashed = ActorCrashed(f"{self.name} crashed: {error!r}")
        crashed.__cause__ = error
        if self._actor is not None and self._actor.failure is None:
            self._actor.failure = error
        self._fail_opened_asks(error if isinstance(error, DeadlineExceeded) else crashed)
        self._report(error)
        for scope in (self._waiting_turn, self._background):
            if scope is not None:
                scope.cancel()

    def _fail_opened_asks(self, error: ActorError) -> None:
        for letter in self._asks:
            if letter.opened:
                letter.fail(error)

    async def _wait_until(self, done: Callable[[], bool], timeout_s: float) -> None:
        if done():
            return
        with trio.move_on_after(timeout_s):
            while not done():
                if self._progress is None:
                    self._progress = trio.lowlevel.ParkingLot()
                await self._progress.park()

    async def _halt(self) -> None:
        self.state = State.DOWN
        await self._wait_until(lambda: self._waiting_turn is None, self._limits.shutdown_s)
        await self._end_instance()

    async def _retire(self) -> None:
        self._accepting = False
        if self._room:
            self._room.unpark_all()
        await self._wait_until(lambda: not self._scheduled, self._limits.shutdown_s)
        self.state = State.DOWN
        await self._end_instance()
        self._queue.clear()
        for letter in self._asks:
            letter.fail(ActorStopped(f"{self.name} has stopped"))
        del self._factory  # An address may outlive its actor, and must not keep its state alive.

    async def _end_instance(self) -> None:
        actor, self._actor = self._actor, None
        if actor is None:
            return
        for scope in (self._waiting_turn, self._background):
            if scope is not None:
                scope.cancel()
        await self._wait_until(lambda: not (self._waiting_turn or self._background), self._limits.shutdown_s)
        if self._accepting:
            self._fail_opened_asks(ActorCrashed(f"{self.name} ended before it answered"))
        if type(actor).on_stop is not Actor.on_stop:
            try:
                with trio.move_on_after(self._limits.shutdown_s):
                    await actor.on_stop()
            except Exception:
                logger.exception("%s failed in on_stop", self.name)
