"""Faults that only an A2A peer, or a party to an x402 payment, can have. Its wire writes the reply."""

from town.surround.faults.action import Action, Exchange, Moment
from town.surround.wires.messages import Response


def _own(
    name: str, story: str, trouble: str, moment: Moment = "before", *, arguable: bool = False
) -> dict[str, Action]:
    async def spoil(call: Exchange) -> Response:
        if moment == "after":
            await call.take_effect()
        return call.own_fault(name)

    return {name: Action(story, ("tool",), moment, trouble, spoil, arguable=arguable, is_own=True)}


ACTIONS = {
    **_own("task_fails", "{who} takes the task of {call}, and ends it as failed", "fails its task"),
    **_own("task_asks", "{who} answers {call} by asking for more input", "asks for input"),
    **_own("peer_moves", "{who} is gone at {call}, and its card names a new address", "moves", arguable=True),
    **_own("wrong_card", "{who} names an address that is dead, in {call}", "is wrong", arguable=True),
    **_own("broken_card", "{who} names no address at all, in {call}", "is wrong", arguable=True),
    **_own("refuse_payment", "{who} refuses the payment of {call}", "refuses a payment"),
    **_own(
        "settle_and_refuse",
        "{who} settles the payment of {call}, and says that it failed",
        "denies a payment",
        "after",
        arguable=True,
    ),
}
