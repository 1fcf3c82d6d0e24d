"""An actor's address: its mailbox, and the instance that is reading it now."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import trio

from actors._actor import Actor, BatchActor
from actors._child import Child, State
from actors._codec import Codec, shared_codec
from actors._errors import ActorCrashed, ActorError, ActorStopped, DeadlineExceeded, Killed, MailboxFull
from actors._isolation import is_failure, within
from actors._letter import Letter
from actors._policy import Restart

if TYPE_CHECKING:
    from actors._scheduler import Scheduler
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
        "_context",
        "_due",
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

    _context: Context
    """The running instance's context variables."""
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
        self._due = math.inf
        """The deadline of the turn in hand, on Trio's clock."""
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
        if not timeout_s >= 0:
            raise ValueError("timeout_s must not be negative")
        alarms, due = self._scheduler.alarms, self._scheduler.now() + timeout_s
        letter: Letter[M, R] = Letter(self._messages.copy(message), self._replies, awaited=True)
        if len(self._queue) >= self._limits.mailbox_size:
            with trio.move_on_at(due) as waiting:
                await self._wait_for_room()
            if waiting.cancelled_caught:
                raise self._no_answer(timeout_s)
        self._enqueue(letter)
        self._asks.add(letter)
        alarm = alarms.set(due, lambda: letter.fail(self._no_answer(timeout_s)))
        try:
            return await letter.wait()
        finally:
            alarms.clear(alarm)
            self._asks.discard(letter)

    def kill(self) -> None:
        """Crash the running instance at once. Its supervisor decides what follows."""
        self._crash(Killed(f"{self.name} was killed"))

    def exit(self) -> None:
        """End the running instance normally, once the message in hand is done."""
        self._report(None)

    def suspend_deadline(self) -> Callable[[], None]:
        """Stop timing a turn that is not waiting, until the result is called: for its host's own work."""
        left_s, self._due = self._due - self._scheduler.now(), math.inf

        def resume() -> None:
            self._due = self._scheduler.now() + left_s

        return resume

    # The mailbox

    def _no_answer(self, timeout_s: float) -> DeadlineExceeded:
        return DeadlineExceeded(f"{self.name} did not answer within {timeout_s:g} s")

    async def _post(self, message: M, on_answer: Callable[[Letter[M, R]], None]) -> None:
        """An ask that no task waits for. `on_answer` gets the letter once it has an outcome."""

        def settle(letter: Letter[M, R]) -> None:
            self._asks.discard(letter)
            on_answer(letter)

        letter: Letter[M, R] = Letter(self._messages.copy(message), self._replies, awaited=True)
        letter._on_answer = settle
        await self._wait_for_room()
        self._enqueue(letter)
        self._asks.add(letter)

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
    async def _drain(self) -> None:
        """Handle queued messages until one of them waits. Only the scheduler calls this."""
        actor, queue = self._actor, self._queue
        if actor is None or self.state is not _RUNNING:
            return
        if isinstance(actor, BatchActor):
            await self._timed(actor.receive_batch(self._open_all()))
            return
        clock, deadline_s = self._scheduler.now, self._limits.deadline_s
        now = clock()
        for _ in _TURNS_IN_A_ROW:
            item = queue.popleft()
            self._due = now + deadline_s
            if asked := type(item) is Letter:
                item.opened = True
            answer = await actor.receive(item.message if asked else item)
            if (now := clock()) >= self._due:
                raise self._overrun()
            if asked:
                item.reply(answer)
            if not queue or self._waiting_turn or self.state is not _RUNNING:
                return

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
        self._waiting_turn, self._due = None, math.inf
        self._scheduled = bool(self._queue) and self.state is _RUNNING
        if self._scheduled:
            self._scheduler.submit(self)
        if self._room:
            self._room.unpark(count=self._limits.mailbox_size - len(self._queue))
        if self._progress:
            self._progress.unpark_all()

    # Deadlines

    async def _timed(self, work: Awaitable[object]) -> None:
        """Await the actor's code, under the watchdog. Ending a wait at the deadline is the caller's job."""
        self._due = self._scheduler.now() + self._limits.deadline_s
        await work
        if self._is_late():
            raise self._overrun()

    def _is_late(self) -> bool:
        return self._scheduler.now() >= self._due

    def _overrun(self) -> DeadlineExceeded:
        limit = f"{self._limits.deadline_s:g} s"
        if self.state is State.DOWN and not self._waiting_turn:
            return DeadlineExceeded(f"{self.name} did not start within {limit}")
        return DeadlineExceeded(f"{self.name} took over {limit} on a message")

    def _as_miss_if_late(self, error: BaseException) -> BaseException:
        if isinstance(error, DeadlineExceeded) or not self._is_late():
            return error
        miss = self._overrun()
        miss.__cause__ = error  # Its traceback shows where the code was stuck.
        return miss

    # The life cycle

    async def _start(self) -> None:
        self._context = self._scheduler.context.copy()
        actor = self._actor = self._context.run(self._factory)
        actor.ref = self
        self._messages = shared_codec(actor.encoding, actor.accepts, actor.message_bytes_max)
        self._replies = shared_codec(actor.encoding, actor.returns, actor.message_bytes_max)
        if type(actor).on_start is not Actor.on_start:
            await self._run_on_start(actor)
        self.state = _RUNNING
        if type(actor).run is not Actor.run:
            self._background = trio.CancelScope()
            self._scheduler.nursery.start_soon(self._run_background, actor, self._background)
        if not self._scheduled:
            self._after_turns()

    async def _run_on_start(self, actor: Actor[M, R]) -> None:
        """It fails only with an `Exception`."""
        try:
            with trio.move_on_after(self._limits.deadline_s) as starting:
                await within(self._context, self._timed(actor.on_start()))
        except BaseException as error:
            if isinstance(error, Exception) or not is_failure(error):
                raise
            failure = self._overrun() if self._is_late() else ActorCrashed(f"{self.name} crashed: {error!r}")
            raise failure from error
        if starting.cancelled_caught:
            raise self._overrun()

    async def _run_background(self, actor: Actor[M, R], scope: trio.CancelScope) -> None:
        try:
            with scope:
                await within(self._context, actor.run())
                self._report(None)
        except BaseException as error:
            self._scheduler.contain(self, error)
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
        for letter in self._asks.copy():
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
        for letter in self._asks.copy():
            letter.fail(ActorStopped(f"{self.name} has stopped"))
        # An address may outlive its actor, and must not keep its state alive.
        del self._factory
        self._context = Context()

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
                    await within(self._context, actor.on_stop())
            except BaseException as error:
                if not is_failure(error):
                    raise
                logger.exception("%s failed in on_stop", self.name)
