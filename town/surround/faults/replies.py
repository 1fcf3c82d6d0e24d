"""Faults within a reply: it begins, and is then cut, ends early, or goes nowhere."""

from msgspec.structs import replace

from town.surround.faults.action import Action, Exchange, HangUp, Target
from town.surround.wires.messages import Response

_EITHER: tuple[Target, ...] = ("tool", "model")
_KEEP_ALIVE_S, _KEEP_ALIVES = 2.0, 60


async def _cut(call: Exchange) -> Response:
    await call.send_part(await call.take_effect())
    raise HangUp


async def _end_early(call: Exchange) -> Response:
    reply = await call.take_effect()
    return replace(reply, chunks=reply.first_half())


async def _go_silent(call: Exchange) -> Response:
    await call.send_part(await call.take_effect())
    await call.hold()
    raise HangUp


async def _keep_alive(call: Exchange) -> Response:
    await call.send_part(await call.take_effect())
    for _ in range(_KEEP_ALIVES):
        if not await call.hold(_KEEP_ALIVE_S):
            break
        await call.send_nothing_new()
    raise HangUp


ACTIONS = {
    "cut": Action(
        "the connection breaks in the middle of {who}'s reply to {call}", _EITHER, "within", "fails", _cut
    ),
    "end_early": Action(
        "{who}'s reply to {call} ends half way, with no error",
        _EITHER,
        "within",
        "ends a stream early",
        _end_early,
    ),
    "go_silent": Action(
        "{who} goes silent in the middle of its reply to {call}", _EITHER, "within", "is silent", _go_silent
    ),
    "keep_alive": Action(
        "{who} sends only keep-alives, for 2 minutes, from the middle of its reply to {call}",
        _EITHER,
        "within",
        "sends only keep-alives",
        _keep_alive,
        arguable=True,
    ),
}
