import gc
import weakref

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from actors import (
    Actor,
    ActorCrashed,
    ActorStopped,
    BadMessage,
    BatchActor,
    DeadlineExceeded,
    MailboxFull,
    open_background,
    open_supervisor,
    take_turns,
)
from tests.actors.cast import Puppet


class Keeper(Actor[list[int], list[int]]):
    async def receive(self, numbers):
        numbers.append(0)
        return numbers


async def test_messages_are_copied_and_checked(autojump_clock):
    async with open_supervisor() as supervisor:
        keeper = await supervisor.spawn("keeper", Keeper)
        mine = [1]
        assert await keeper.ask(mine) == [1, 0]
        assert mine == [1]
        for bad in ("text", object(), [1 << 40] * 200_000):
            with pytest.raises(BadMessage):
                await keeper.tell(bad)
        assert keeper.restarts == 0


async def test_an_answer_of_the_wrong_type_is_the_actors_crash(autojump_clock):
    class Liar(Actor[int, int]):
        async def receive(self, message):
            return "text"

    async with open_supervisor() as supervisor:
        with pytest.raises(ActorCrashed, match="Expected `int`"):
            await (await supervisor.spawn("liar", Liar)).ask(1)


async def test_a_full_mailbox_holds_senders_back_and_keeps_their_order(autojump_clock):
    log = []
    async with open_supervisor() as supervisor:
        slow = await supervisor.spawn("slow", lambda: Puppet(log), mailbox_size=2)
        orders = [f"sleep {seconds}" for seconds in range(1, 7)]
        for order in orders:
            await slow.tell(order)
            assert slow.queued <= 2
        assert trio.current_time() >= 1 + 2 + 3
        await slow.ask("last")
    assert log[1:-2] == [f"did {order}" for order in orders]


async def test_a_cancelled_tell_queues_nothing_and_a_stop_frees_waiting_senders(autojump_clock):
    log = []
    async with open_supervisor() as supervisor, open_background() as nursery:
        slow = await supervisor.spawn("slow", lambda: Puppet(log), mailbox_size=1)
        await slow.tell("sleep 2")
        await wait_all_tasks_blocked()
        await slow.tell("queued")
        with pytest.raises(MailboxFull):
            slow.tell_nowait("refused")
        with trio.move_on_after(1):
            await slow.tell("cancelled")
        nursery.start_soon(slow.stop)
        with pytest.raises(ActorStopped):
            await slow.tell("too late")
        assert trio.current_time() == 1
    assert log == ["start slow", "did sleep 2", "did queued", "stop slow"]


async def test_a_missed_deadline_crashes_the_actor_and_spares_its_mailbox(autojump_clock):
    async with open_supervisor() as supervisor:
        puppet = await supervisor.spawn("puppet", Puppet, deadline_s=2)
        for _ in range(3):
            assert await puppet.ask("sleep 1.5") == "sleep 1.5"  # Each message has its own deadline.
        with pytest.raises(DeadlineExceeded, match="took over 2 s"):
            await puppet.ask("sleep 3")
        assert trio.current_time() == 6.5
        await puppet.tell("sleep 3")
        assert await puppet.ask("behind it") == "behind it"
        assert puppet.restarts == 2


async def test_a_deadline_ends_with_its_turn(autojump_clock):
    log = []
    async with open_supervisor() as supervisor:
        hasty = await supervisor.spawn("hasty", lambda: Puppet(log), deadline_s=2)
        patient = await supervisor.spawn("patient", lambda: Puppet(log), deadline_s=9)
        # Both turns run in one task, under one cancel scope.
        assert [await hasty.ask("sleep 1"), await patient.ask("sleep 5")] == ["sleep 1", "sleep 5"]
        await take_turns([(hasty, "sleep 1"), (patient, "sleep 5")])
        assert (hasty.restarts, patient.restarts, trio.current_time()) == (0, 0, 12)


async def test_a_deep_mailbox_lets_another_actor_in_after_64_messages(autojump_clock):
    log = []
    async with open_supervisor() as supervisor:
        busy, other = [await supervisor.spawn(name, lambda: Puppet(log)) for name in ("busy", "other")]
        log.clear()
        for _ in range(200):
            busy.tell_nowait("much")
        await other.ask("little")
        assert log.index("did little") == 64


async def test_many_asks_each_time_out_at_their_own_moment(autojump_clock):
    ended = {}

    async def ask(timeout_s):
        with pytest.raises(DeadlineExceeded):
            await stuck.ask("sleep 999", timeout_s=timeout_s)
        ended[timeout_s] = trio.current_time()

    async with open_supervisor() as supervisor:
        stuck = await supervisor.spawn("stuck", Puppet, mailbox_size=3, deadline_s=9999, shutdown_s=0)
        quick = await supervisor.spawn("quick", Puppet)
        async with trio.open_nursery() as nursery:
            for timeout_s in (7, 3, 90, 1, 5, 70):
                nursery.start_soon(ask, timeout_s)
            for _ in range(1500):  # Enough for their spent alarms to be swept out.
                await quick.ask("now", timeout_s=2)
    assert ended == {timeout_s: timeout_s for timeout_s in (1, 3, 5, 7, 70, 90)}


async def test_an_asker_that_gives_up_does_not_disturb_the_actor(autojump_clock):
    async with open_supervisor() as supervisor:
        puppet = await supervisor.spawn("puppet", Puppet)
        with pytest.raises(DeadlineExceeded, match="did not answer within 1 s"):
            await puppet.ask("sleep 2", timeout_s=1)
        assert await puppet.ask("next") == "next"
        assert puppet.restarts == 0


async def test_a_waiting_actor_holds_up_no_other(autojump_clock):
    async with open_supervisor() as supervisor:
        for number in range(5):
            await (await supervisor.spawn(f"slow-{number}", Puppet)).tell("sleep 3")
        await (await supervisor.spawn("quick", Puppet)).ask("now")
        assert trio.current_time() == 0


async def test_a_stop_that_runs_out_of_time_fails_every_ask(autojump_clock):
    errors = []

    async def ask(order):
        with pytest.raises(ActorStopped) as caught:
            await puppet.ask(order)
        errors.append(caught.value)

    async with open_supervisor() as supervisor, trio.open_nursery() as nursery:
        puppet = await supervisor.spawn("puppet", Puppet, shutdown_s=1)
        nursery.start_soon(ask, "sleep 20")
        nursery.start_soon(ask, "sleep 20")
        await wait_all_tasks_blocked()
        await puppet.stop()
    assert (len(errors), trio.current_time()) == (2, 1)


async def test_a_batch_actor_takes_all_that_waits_and_may_answer_later(autojump_clock):
    class Pairs(BatchActor[int, int]):
        def __init__(self):
            self.held = []

        async def receive_batch(self, letters):
            sizes.append(len(letters))
            self.held += [letter for letter in letters if letter.awaited]
            if any(letter.message == 0 for letter in letters):
                for letter in self.held:
                    letter.reply(len(self.held))

    sizes = []
    async with open_supervisor() as supervisor, open_background() as nursery:
        pairs = await supervisor.spawn("pairs", Pairs)
        for number in (1, 2, 3):
            await pairs.tell(number)
        await wait_all_tasks_blocked()
        nursery.start_soon(pairs.ask, 4)
        await wait_all_tasks_blocked()
        assert await pairs.ask(0) == 2
    assert sizes == [3, 1, 1]


async def test_turns_follow_the_given_order_through_waits_and_crashes(autojump_clock):
    log = []
    async with open_supervisor() as supervisor:
        a, b = [await supervisor.spawn(name, lambda: Puppet(log), deadline_s=2) for name in "ab"]
        await take_turns([(a, "sleep 1"), (b, "crash"), (a, "sleep 3"), (b, "one"), (a, "two")])
        assert log[2:] == ["did sleep 1", "stop b", "start b", "stop a", "start a", "did one", "did two"]


async def test_cancelling_a_turn_does_not_delay_the_shutdown(autojump_clock):
    async with open_supervisor() as supervisor:
        puppet = await supervisor.spawn("puppet", Puppet)
        with trio.move_on_after(1):
            await take_turns([(puppet, "sleep 20")])
    assert trio.current_time() == 1


async def test_a_stopped_actor_lets_go_of_its_state_though_its_address_is_kept(autojump_clock):
    class State(list):
        pass

    state = State()
    watched = weakref.ref(state)
    async with open_supervisor() as supervisor:
        puppet = await supervisor.spawn("puppet", lambda state=state: Puppet(state))
        await puppet.ask("work")
        await puppet.stop()
        del state
        gc.collect(1)
        assert watched() is None
        assert supervisor.children == []


@pytest.mark.parametrize("limits", [{"mailbox_size": 0}, {"deadline_s": 0}, {"shutdown_s": -1}])
async def test_limits_that_could_never_work_are_refused(autojump_clock, limits):
    async with open_supervisor() as supervisor:
        with pytest.raises(ValueError, match="must be positive"):
            await supervisor.spawn("puppet", Puppet, **limits)
