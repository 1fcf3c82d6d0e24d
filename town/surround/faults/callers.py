"""What Town does to the agent from the front, while it holds the reply to a call."""

from collections.abc import Awaitable, Callable

from town.surround.faults.action import Action, Caller, Target


def _action(
    story: str, trouble: str, interfere: Callable[[Caller], Awaitable[bool]], between: str = ""
) -> Action:
    targets: tuple[Target, ...] = ("tool", "model", "between") if between else ("tool", "model")
    return Action(story, targets, "after", trouble, interfere=interfere, between=between, once=True)


ACTIONS = {
    "kill": _action(
        "the agent is killed before the reply to {call} to {who}",
        "is restarted",
        lambda caller: caller.kill(),
        "the agent is killed between two requests",
    ),
    "terminate": _action(
        "the agent gets SIGTERM before the reply to {call} to {who}",
        "is restarted",
        lambda caller: caller.terminate(),
    ),
    "retry": _action(
        "the caller sends its message again during {call} to {who}",
        "is asked twice",
        lambda caller: caller.resend(),
        "the caller loses the answer and sends its message again",
    ),
    "cancel": _action(
        "the caller cancels during {call} to {who}", "is canceled", lambda caller: caller.cancel()
    ),
    "hang_up": _action(
        "the caller hangs up during {call} to {who}, and comes back",
        "loses its caller",
        lambda caller: caller.hang_up(),
    ),
    "overlap": _action(
        "a second conversation starts during {call} to {who}",
        "has two callers",
        lambda caller: caller.overlap(),
    ),
}
