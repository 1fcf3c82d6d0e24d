"""Actors share tasks and a thread, and must not be able to tell."""

import asyncio
import re
import signal
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from traceback import extract_tb

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from actors import (
    Actor,
    ActorCrashed,
    BatchActor,
    DeadlineExceeded,
    Stalled,
    open_supervisor,
    take_turns,
    watchdog,
)
from tests.actors.cast import Puppet

mine = ContextVar("mine", default="unset")


class Scribe(Actor[str, str]):
    """Answers with the variable's value, which each message then replaces."""

    def __init__(self, log):
        self.log = log

    async def receive(self, value):
        if value.endswith("slowly"):
            await trio.sleep(1)
        self.log.append(mine.get())
        mine.set(value)
        return self.log[-1]

    async def on_stop(self):
        self.log.append(mine.get())


def doing(work):
    class Doer(Actor[None, None]):
        async def receive(self, _):
            await work()

    return Doer


async def spin():
    while True:
        pass


async def block():
    time.sleep(600)


async def backtrack():
    re.match("(a+)+$", "a" * 60 + "b")


async def wait_then_spin():
    await trio.lowlevel.checkpoint()
    await spin()


async def swallow_and_finish():
    with suppress(Stalled):
        await spin()


async def spin_in_trio():
    lock = trio.Lock()
    while True:
        lock.acquire_nowait()
        lock.release()
        sum(range(100))


async def await_asyncio():
    await asyncio.sleep(0)


async def wait_then_await_asyncio():
    await trio.sleep(1)
    await asyncio.sleep(0)


async def raise_asyncios_cancellation():
    raise asyncio.CancelledError


FOREIGN = [await_asyncio, wait_then_await_asyncio, raise_asyncios_cancellation]


async def test_each_instance_has_its_own_context_variables(autojump_clock):
    mine.set("opener")
    log = []
    async with open_supervisor() as supervisor:
        mine.set("spawner")
        a, b = [await supervisor.spawn(name, lambda: Scribe(log)) for name in "ab"]
        orders = [(a, "a"), (b, "b slowly"), (a, "a slowly"), (b, "b")]
        assert [await ref.ask(value) for ref, value in orders] == ["opener", "opener", "a", "b slowly"]
        await take_turns(orders)
        assert log[4:] == ["a slowly", "b", "a", "b slowly"]
        a.kill()
        assert await a.ask("again") == "opener"
        assert log[8] == "a slowly"
        assert mine.get() == "spawner"


async def test_an_instances_hooks_and_handlers_share_its_context_variables(autojump_clock):
    class Keeper(Scribe):
        async def on_start(self):
            mine.set("started")

        async def run(self):
            await trio.sleep(1)
            mine.set(f"{mine.get()} and ran")
            await trio.sleep_forever()

    async with open_supervisor() as supervisor:
        keeper = await supervisor.spawn("keeper", lambda: Keeper([]))
        await trio.sleep(2)
        assert (await keeper.ask(""), mine.get()) == ("started and ran", "unset")


@pytest.mark.parametrize("work", FOREIGN)
async def test_something_of_asyncios_crashes_only_the_actor_that_used_it(autojump_clock, work):
    async with open_supervisor() as supervisor:
        foreign, sibling = await supervisor.spawn("foreign", doing(work)), await supervisor.spawn("b", Puppet)
        with pytest.raises(ActorCrashed, match=r"asyncio|CancelledError"):
            await foreign.ask(None)
        await take_turns([(foreign, None)])
        assert (await sibling.ask("fine"), foreign.restarts, sibling.restarts) == ("fine", 2, 0)


@pytest.mark.parametrize("work", FOREIGN)
@pytest.mark.parametrize("hook", ["on_start", "run", "on_stop"])
async def test_the_same_holds_for_each_hook(autojump_clock, hook, work):
    calls = []

    async def second_time(self):
        calls.append(hook)
        await (work() if len(calls) == 2 else trio.sleep_forever() if hook == "run" else trio.sleep(0))

    async with open_supervisor() as supervisor:
        puppet = await supervisor.spawn("puppet", type("Foreign", (Puppet,), {hook: second_time}))
        for _ in range(2):
            await trio.sleep(3)
            puppet.kill()
        assert await puppet.ask("fine") == "fine"
    assert len(calls) > 2


@pytest.mark.parametrize("work", [spin, block, backtrack, wait_then_spin, swallow_and_finish, spin_in_trio])
async def test_a_handler_that_holds_the_thread_is_interrupted_and_misses(work):
    notices = []
    async with open_supervisor(observer=notices.append) as supervisor:
        stuck = await supervisor.spawn("stuck", doing(work), deadline_s=0.01)
        sibling = await supervisor.spawn("sibling", Puppet)
        with pytest.raises(DeadlineExceeded, match=r"stuck took over 0\.01 s"):
            await stuck.ask(None)
        await take_turns([(stuck, None)])
        assert (await sibling.ask("fine"), stuck.restarts, sibling.restarts) == ("fine", 2, 0)
    # The test runner's own timeout would end a spin too.
    for cause in filter(None, [notice.error.__cause__ for notice in notices if notice.error]):
        assert type(cause) is Stalled
        assert not [frame for frame in extract_tb(cause.__traceback__) if "/trio/" in frame.filename]


async def test_a_start_and_a_batch_are_interrupted_too():
    class Stillborn(Actor):
        async def on_start(self):
            await spin()

    class Batches(BatchActor[None, None]):
        async def receive_batch(self, letters):
            await spin()

    async with open_supervisor() as supervisor:
        with pytest.raises(DeadlineExceeded, match="did not start") as caught:
            await supervisor.spawn("stillborn", Stillborn, deadline_s=0.01)
        assert type(caught.value.__cause__) is Stalled
        with pytest.raises(DeadlineExceeded, match="took over") as caught:
            await (await supervisor.spawn("batches", Batches, deadline_s=0.01)).ask(None)
        assert type(caught.value.__cause__) is Stalled


async def test_time_spent_computing_counts_towards_the_deadline(autojump_clock):
    async def compute():
        autojump_clock.jump(3)

    async def compute_then_wait():
        autojump_clock.jump(1.5)
        await trio.sleep_forever()

    async with open_supervisor() as supervisor:
        late = await supervisor.spawn("late", doing(compute), deadline_s=2)
        with pytest.raises(DeadlineExceeded):
            await late.ask(None)
        with pytest.raises(DeadlineExceeded):
            await (await supervisor.spawn("both", doing(compute_then_wait), deadline_s=2)).ask(None)
        assert trio.current_time() == 3 + 2
        await take_turns([(late, None)])
        assert late.restarts == 2


async def test_other_code_is_not_interrupted_for_a_handler_that_is_late():
    async with open_supervisor() as supervisor:
        await (await supervisor.spawn("late", Puppet, deadline_s=0.05)).tell("sleep 60")
        await trio.sleep(0.01)
        until = time.process_time() + 0.15
        while time.process_time() < until:
            pass
        assert supervisor.children[0].restarts <= 1


async def test_an_idle_tree_is_left_asleep():
    async with open_supervisor() as supervisor:
        await (await supervisor.spawn("puppet", Puppet)).ask("now")
        with trio.fail_after(30):
            await wait_all_tasks_blocked(0.3)


def test_a_spinning_handler_is_interrupted_off_the_main_thread():
    async def main():
        async with open_supervisor() as supervisor:
            try:
                await (await supervisor.spawn("stuck", doing(spin), deadline_s=0.01)).ask(None)
            except DeadlineExceeded as error:
                errors.append(error)

    errors = []
    thread = threading.Thread(target=trio.run, args=[main], daemon=True)
    thread.start()
    thread.join(60)
    assert [type(error.__cause__) for error in errors] == [Stalled]


def test_watchdogs_nest_and_leave_the_applications_alarm_alone():
    handler = signal.getsignal(signal.SIGALRM)
    with watchdog(600):
        with pytest.raises(TimeoutError), watchdog(0.01, raises=TimeoutError):
            time.sleep(600)
        assert signal.getitimer(signal.ITIMER_VIRTUAL)[1] > 0
        assert signal.getsignal(signal.SIGALRM) is handler
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
