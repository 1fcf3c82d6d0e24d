"""Supervisors start children in order, restart them by policy, and stop them in reverse."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TypeVar

import trio

from actors._actor import Actor
from actors._child import Child, State
from actors._errors import ActorStopped, RestartsExhausted
from actors._overruns import is_past_deadline
from actors._policy import Notice, Policy, Restart, Strategy
from actors._ref import Limits, Ref
from actors._scheduler import Scheduler
from actors._tasks import open_shielded_background
from actors._watchdog import Watch

M = TypeVar("M")
R = TypeVar("R")
C = TypeVar("C", bound=Child)

Observer = Callable[[Notice], object]

logger = logging.getLogger("actors")
_shared_limits = lru_cache(256)(Limits)


def _log(notice: Notice) -> None:
    if notice.error is not None:
        logger.error("%s %s", notice.name, notice.kind.replace("_", " "), exc_info=notice.error)


class Supervisor(Child):
    """Get one from `open_supervisor`, or from another's `supervise`."""

    def __init__(
        self,
        name: str,
        parent: Supervisor | None,
        restart: Restart,
        policy: Policy,
        scheduler: Scheduler,
        observer: Observer,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(name, parent, restart)
        self._policy = policy
        self._scheduler = scheduler
        self._observer = observer
        self._clock = clock
        # In order of start, each with the group that it was last taken down in.
        self._children: dict[Child, list[Child] | None] = {}
        self._restart_times: deque[float] = deque()
        self._changing = trio.StrictFIFOLock()
        self._recoveries = 0
        self._settled = trio.lowlevel.ParkingLot()

    @property
    def children(self) -> list[Child]:
        return list(self._children)

    async def spawn(
        self,
        name: str,
        factory: Callable[[], Actor[M, R]],
        *,
        restart: Restart = Restart.PERMANENT,
        mailbox_size: int = 1024,
        deadline_s: float = 30.0,
        shutdown_s: float = 5.0,
    ) -> Ref[M, R]:
        """Start an actor, and return its address once `on_start` is done.

        `deadline_s` bounds `on_start` and each message. A failure of this first start is raised
        here and not retried. Raises `ActorStopped` if this supervisor is not running.
        """
        if mailbox_size < 1 or not deadline_s > 0 or not shutdown_s >= 0:
            raise ValueError("mailbox_size and deadline_s must be positive, and shutdown_s not negative")
        limits = _shared_limits(mailbox_size, deadline_s, shutdown_s)
        return await self._adopt(Ref(name, self, factory, restart, limits))

    async def supervise(
        self,
        name: str,
        policy: Policy = Policy(),  # noqa: B008 - frozen
        *,
        restart: Restart = Restart.PERMANENT,
        observer: Observer | None = None,
    ) -> Supervisor:
        """Start a supervisor under this one. Restarting it restarts its children at the same addresses."""
        observer = observer or self._observer
        return await self._adopt(
            Supervisor(name, self, restart, policy, self._scheduler, observer, self._clock)
        )

    async def settled(self) -> None:
        """Return once no restart is under way here or above."""
        while self._recoveries:
            await self._settled.park()
        if self._parent is not None:
            await self._parent.settled()

    async def _adopt(self, child: C) -> C:
        self._require_running()
        try:
            await child._start()
            self._require_running()
        except BaseException:
            with trio.CancelScope(shield=True):
                await child._leave()
            raise
        self._children[child] = None
        return child

    def _require_running(self) -> None:
        if self.state is not State.RUNNING:
            raise ActorStopped(f"the supervisor {self.name} is not running")

    def _notify(self, notice: Notice) -> None:
        try:
            self._observer(notice)
        except Exception:
            logger.exception("the observer of %s failed", self.name)

    # Recovery

    def _child_ended(self, child: Child, error: BaseException | None) -> None:
        self._notify(Notice("exited" if error is None else "crashed", child.name, error))
        self._recoveries += 1
        self._scheduler.nursery.start_soon(self._recover, child, error)

    @trio.lowlevel.enable_ki_protection
    async def _recover(self, child: Child, error: BaseException | None) -> None:
        try:
            async with self._changing:
                group = await self._take_down(child, error)
            if group:
                await trio.sleep(self._policy.delay_s(len(self._restart_times) - 1))
                async with self._changing:
                    # A later failure may have taken some of them into a group of its own.
                    await self._bring_up([member for member in group if self._children.get(member) is group])
        finally:
            self._recoveries -= 1
            self._settled.unpark_all()

    async def _take_down(self, child: Child, error: BaseException | None) -> list[Child]:
        """Halt what this failure affects, and return what should be started again."""
        if self.state is not State.RUNNING or child.state is not State.FAILING or child._leaving:
            return []
        if child._restart is Restart.TEMPORARY or (child._restart is Restart.TRANSIENT and error is None):
            await child._halt()
            await child._leave()
            return []
        if not self._spend_restart():
            self._give_up(child, error)
            return []
        group = self._group_of(child)
        self._children.update(dict.fromkeys(group, group))
        await self._halt_in_reverse(group)
        return group

    async def _halt_in_reverse(self, children: list[Child]) -> None:
        for child in reversed(children):
            if not child._leaving:
                await child._halt()
                if child._restart is Restart.TEMPORARY:
                    await child._leave()

    async def _bring_up(self, group: list[Child]) -> None:
        for member in group:
            if self.state is not State.RUNNING or member.state is not State.DOWN or member._leaving:
                continue
            member.restarts += 1
            try:
                await member._start()
            except Exception as error:
                member.state = State.FAILING
                self._child_ended(member, error)
                if self._policy.strategy is not Strategy.ONE_FOR_ONE:
                    return  # Those after it are in the group of its own recovery.
            else:
                self._notify(Notice("restarted", member.name))

    def _group_of(self, child: Child) -> list[Child]:
        if self._policy.strategy is Strategy.ONE_FOR_ONE:
            return [child]
        children = self.children
        return (
            children if self._policy.strategy is Strategy.ONE_FOR_ALL else children[children.index(child) :]
        )

    def _spend_restart(self) -> bool:
        now = self._clock()
        while self._restart_times and self._restart_times[0] <= now - self._policy.window_s:
            self._restart_times.popleft()
        self._restart_times.append(now)
        return len(self._restart_times) <= self._policy.restarts_max

    def _give_up(self, child: Child, error: BaseException | None) -> None:
        policy = self._policy
        exhausted = RestartsExhausted(
            f"{child.name} needed more than {policy.restarts_max} restarts in {policy.window_s:g} s"
        )
        exhausted.__cause__ = error
        self._notify(Notice("gave_up", child.name, exhausted))
        self._report(exhausted)

    # Being supervised

    async def _start(self) -> None:
        self.state = State.RUNNING
        self._restart_times.clear()
        if self._children:
            async with self._changing:
                await self._bring_up(self.children)

    async def _halt(self) -> None:
        self.state = State.DOWN
        async with self._changing:
            await self._halt_in_reverse(self.children)

    async def _retire(self) -> None:
        self.state = State.DOWN
        async with self._changing:
            for child in reversed(self.children):
                await child._leave()


class _Root(Supervisor):
    """The top of a tree. With nobody to report to, it ends the block that opened it."""

    block: trio.CancelScope
    failure: BaseException | None = None

    def _report(self, error: BaseException | None) -> None:
        if self.state is State.RUNNING:
            self.state = State.FAILING
        self.failure = error
        self.block.cancel()


@asynccontextmanager
async def open_supervisor(
    policy: Policy = Policy(),  # noqa: B008 - frozen
    *,
    name: str = "root",
    observer: Observer = _log,
    clock: Callable[[], float] = trio.current_time,
) -> AsyncIterator[Supervisor]:
    """Run a supervision tree for the length of the block.

    However the block ends, even by cancellation, children stop in reverse order. If the budget
    runs out, the block is cancelled and `RestartsExhausted` is raised. `clock` times the budget.
    A `KeyboardInterrupt` or `SystemExit` inside an actor ends the block in the same way.
    """
    with Watch(is_past_deadline):
        async with open_shielded_background() as nursery:
            scheduler = Scheduler(nursery, on_interrupt=lambda interrupt: root._report(interrupt))
            root: _Root = _Root(name, None, Restart.TEMPORARY, policy, scheduler, observer, clock)
            await root._start()
            try:
                with trio.CancelScope() as root.block:
                    yield root
            finally:
                await root.stop()
    if root.failure is not None:
        raise root.failure
