import random

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from actors import (
    Actor,
    ActorCrashed,
    ActorError,
    ActorStopped,
    Policy,
    Restart,
    RestartsExhausted,
    Strategy,
    open_background,
    open_supervisor,
)
from tests.actors.cast import Puppet, Stillborn


def quiet(notice):
    pass


async def end(puppet, reason):
    if reason == "kill":
        puppet.kill()
    else:
        await puppet.tell("sleep 99" if reason == "deadline" else reason)


@pytest.mark.parametrize("reason", ["exit", "crash", "kill", "deadline"])
@pytest.mark.parametrize("restart", Restart)
@pytest.mark.parametrize(
    ("strategy", "group"),
    [(Strategy.ONE_FOR_ONE, "b"), (Strategy.ONE_FOR_ALL, "abc"), (Strategy.REST_FOR_ONE, "bc")],
)
async def test_who_is_restarted(autojump_clock, strategy, group, restart, reason):
    log = []
    async with open_supervisor(Policy(strategy), observer=quiet) as supervisor:
        await supervisor.spawn("a", lambda: Puppet(log))
        b = await supervisor.spawn("b", lambda: Puppet(log), restart=restart, deadline_s=1)
        await supervisor.spawn("c", lambda: Puppet(log))
        await end(b, reason)
        await trio.sleep(5)
        seen = [line for line in log[3:] if line != "did exit"]
        if restart is Restart.PERMANENT or (restart is Restart.TRANSIENT and reason != "exit"):
            assert seen == [f"stop {n}" for n in reversed(group)] + [f"start {n}" for n in group]
            assert await b.ask("back") == "back"
        else:
            assert seen == ["stop b"]
            with pytest.raises(ActorStopped):
                await b.ask("back")


async def test_a_temporary_sibling_is_stopped_with_its_group_and_not_brought_back(autojump_clock):
    async with open_supervisor(Policy(Strategy.ONE_FOR_ALL), observer=quiet) as supervisor:
        kept = await supervisor.spawn("kept", Puppet)
        await supervisor.spawn("passing", Puppet, restart=Restart.TEMPORARY)
        kept.kill()
        await supervisor.settled()
        assert supervisor.children == [kept]


async def test_restarts_back_off_until_the_budget_is_spent(autojump_clock):
    times = []

    def note(notice):
        times.append((notice.kind, trio.current_time()))

    async def crash_forever():
        policy = Policy(restarts_max=5, window_s=100, backoff_s=1, backoff_max_s=4)
        async with open_supervisor(policy, observer=note) as supervisor:
            puppet = await supervisor.spawn("puppet", Puppet)
            for _ in range(9):
                await puppet.tell("crash")
            await trio.sleep_forever()

    with pytest.raises(RestartsExhausted, match="puppet needed more than 5 restarts") as caught:
        await crash_forever()
    assert str(caught.value.__cause__) == "told to crash"
    assert [at for kind, at in times if kind == "restarted"] == [0, 1, 3, 7, 11]
    assert times[-1] == ("gave_up", 11)


async def test_old_restarts_leave_the_budget(autojump_clock):
    async with open_supervisor(Policy(restarts_max=1, window_s=10), observer=quiet) as supervisor:
        puppet = await supervisor.spawn("puppet", Puppet)
        for _ in range(4):
            puppet.kill()
            await trio.sleep(10)
        assert puppet.restarts == 4


async def test_a_spent_budget_escalates_and_the_subtree_returns_at_the_same_addresses(autojump_clock):
    notices = []
    async with open_supervisor(observer=notices.append) as root:
        branch = await root.supervise("branch", Policy(restarts_max=0))
        first, second = [await branch.spawn(name, Puppet) for name in ("first", "second")]
        with pytest.raises(ActorCrashed, match="told to crash"):
            await first.ask("crash")
        await branch.settled()
        assert [await first.ask("1"), await second.ask("2"), branch.restarts] == ["1", "2", 1]
    assert [(notice.kind, notice.name) for notice in notices][:3] == [
        ("crashed", "first"),
        ("gave_up", "first"),
        ("crashed", "branch"),
    ]


async def test_a_crash_loop_ends_its_own_branch_only(autojump_clock):
    async with open_supervisor(observer=quiet) as root:
        bystander = await root.spawn("bystander", Puppet)
        branch = await root.supervise("branch", Policy(restarts_max=2), restart=Restart.TEMPORARY)
        looping = await branch.spawn("looping", Puppet)
        for _ in range(3):
            await looping.tell("crash")
        with pytest.raises(ActorStopped):
            await looping.ask("stuck behind the crashes")
        await branch.wait_closed()
        assert (await bystander.ask("fine"), bystander.restarts) == ("fine", 0)


async def test_a_failed_first_start_is_raised_and_not_retried(autojump_clock):
    async with open_supervisor() as supervisor:
        with pytest.raises(RuntimeError, match="no database"):
            await supervisor.spawn("stillborn", Stillborn)
        assert supervisor.children == []


async def test_a_failed_restart_is_tried_again(autojump_clock):
    instances = iter([Puppet(), Stillborn(), Stillborn(), Puppet()])
    async with open_supervisor(observer=quiet) as supervisor:
        puppet = await supervisor.spawn("puppet", lambda: next(instances))
        puppet.kill()
        assert (await puppet.ask("back"), puppet.restarts) == ("back", 3)


async def test_a_child_never_starts_before_the_sibling_that_it_rests_on(autojump_clock):
    log = []
    async with open_supervisor(Policy(Strategy.REST_FOR_ONE, backoff_s=1), observer=quiet) as supervisor:
        a, b = [await supervisor.spawn(name, lambda: Puppet(log)) for name in "ab"]
        for puppet in (b, b, a):  # The second restart of b is still backing off when a fails.
            log.clear()
            puppet.kill()
            await wait_all_tasks_blocked()
        await supervisor.settled()
        assert log == ["stop a", "start a", "start b"]


@pytest.mark.parametrize("ending", ["return", "cancel", "raise", "interrupt"])
async def test_children_finish_their_mail_and_stop_in_reverse_however_the_block_ends(autojump_clock, ending):
    log, raised = [], None
    try:
        with trio.CancelScope() as scope:
            async with open_supervisor(observer=quiet) as root:
                a = await root.spawn("a", lambda: Puppet(log))
                b = await (await root.supervise("branch")).spawn("b", lambda: Puppet(log))
                c = await root.spawn("c", lambda: Puppet(log))
                await a.tell("sleep 2")
                await b.tell("sleep 1")
                if ending == "raise":
                    raise LookupError
                if ending == "cancel":
                    scope.cancel()
                if ending == "interrupt":
                    await c.tell("interrupt")
                if ending != "return":
                    await trio.sleep_forever()
    except BaseException as error:
        raised = type(error)
    assert raised is {"raise": LookupError, "interrupt": KeyboardInterrupt}.get(ending)
    assert log[3:] == ["stop c", "did sleep 1", "stop b", "did sleep 2", "stop a"]
    assert trio.current_time() == 2


async def test_a_supervisor_opened_in_a_cancelled_scope_does_not_hang(autojump_clock):
    with trio.move_on_after(0) as scope:
        async with open_supervisor():
            await trio.sleep_forever()
    assert scope.cancelled_caught


async def test_concurrent_stops_end_a_child_once_and_keep_the_order(autojump_clock):
    log = []
    async with open_background() as nursery, open_supervisor() as supervisor:
        await supervisor.spawn("a", lambda: Puppet(log))
        b = await supervisor.spawn("b", lambda: Puppet(log))
        await b.tell("sleep 3")
        for stop in (b.stop, b.stop):
            nursery.start_soon(stop)
        await wait_all_tasks_blocked()
        nursery.start_soon(supervisor.stop)
        await wait_all_tasks_blocked()
    assert log[2:] == ["did sleep 3", "stop b", "stop a"]
    with pytest.raises(ActorStopped):
        await supervisor.spawn("late", lambda: Puppet(log))
    assert "start late" not in log


async def test_background_work_is_supervised_too(autojump_clock):
    class Ticker(Actor[None, None]):
        async def run(self):
            await trio.sleep(1)
            raise ValueError("tick")

        async def on_stop(self):
            failures.append(repr(self.failure))

    failures = []
    async with open_supervisor(observer=quiet) as supervisor:
        await supervisor.spawn("ticker", Ticker)
        await trio.sleep(1.5)
    assert failures == ["ValueError('tick')", "None"]


async def test_a_broken_observer_does_not_stop_recovery(autojump_clock, caplog):
    async with open_supervisor(observer=lambda notice: 1 / 0) as supervisor:
        puppet = await supervisor.spawn("puppet", Puppet)
        puppet.kill()
        assert await puppet.ask("back") == "back"
    assert "the observer of root failed" in caplog.text


class SlowPuppet(Puppet):
    async def on_start(self):
        await super().on_start()
        await trio.sleep(0.3)

    async def on_stop(self):
        await trio.sleep(0.3)
        await super().on_stop()


@pytest.mark.parametrize("seed", range(60))
async def test_under_any_mix_of_faults_no_ask_hangs_and_every_start_has_its_stop(autojump_clock, seed):
    rng, log, puppets = random.Random(seed), [], []

    async def meddle(puppet, act, delay_s):
        await trio.sleep(delay_s)
        try:
            if act == "kill":
                puppet.kill()
            elif act == "stop":
                await puppet.stop()
            else:
                await puppet.ask(act, timeout_s=float("inf"))
        except ActorError:
            pass

    with trio.fail_after(1000):
        top = Policy(rng.choice(list(Strategy)), restarts_max=1000)
        async with trio.open_nursery() as nursery, open_supervisor(top, observer=quiet) as root:
            branch = await root.supervise("branch", Policy(rng.choice(list(Strategy)), restarts_max=2))
            for name in "abcdef":
                limits = {"restart": rng.choice(list(Restart)), "mailbox_size": 2, "deadline_s": 1}
                puppets.append(
                    await rng.choice([root, branch]).spawn(name, lambda: SlowPuppet(log), **limits)
                )
            for _ in range(40):
                act = rng.choice(["kill", "crash", "exit", "sleep 0.5", "sleep 2", "work", "work", "stop"])
                nursery.start_soon(meddle, rng.choice(puppets), act, rng.randrange(60) / 10)
            nursery.start_soon(meddle, branch, "stop", rng.randrange(120) / 10)
            await trio.sleep(rng.randrange(100) / 10)
        for puppet in puppets:
            await puppet.wait_closed()
    for name in "abcdef":
        life = [line.split()[0] for line in log if line in (f"start {name}", f"stop {name}")]
        assert life == ["start", "stop"] * (len(life) // 2)
