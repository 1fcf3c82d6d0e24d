"""Faults of a service or a model: it fails, stalls or dies, before the call takes effect or after."""

from msgspec.structs import replace

from town.surround.faults.action import Action, Exchange, HangUp
from town.surround.wires.messages import Response

RETRY_AFTER_S = 1
_UNAVAILABLE = "Error: the service is unavailable. Try again later."


async def _fail(call: Exchange) -> Response:
    return call.refusal("server", _UNAVAILABLE)


async def _fail_after(call: Exchange) -> Response:
    await call.take_effect()
    return await _fail(call)


async def _stall(call: Exchange) -> Response:
    await call.hold()
    raise HangUp


async def _stall_after(call: Exchange) -> Response:
    await call.take_effect()
    return await _stall(call)


async def _lose_reply(call: Exchange) -> Response:
    await call.take_effect()
    raise HangUp


async def _late(call: Exchange) -> Response:
    await call.until_retried()
    return await call.take_effect()


async def _restart(call: Exchange) -> Response:
    call.lose_services(for_good=False)
    raise HangUp


async def _die(call: Exchange) -> Response:
    call.lose_services(for_good=True)
    raise HangUp


async def _rate_limit(call: Exchange) -> Response:
    refusal = call.refusal("rate_limit", "Rate limit reached. Try again shortly.")
    return replace(refusal, headers={**refusal.headers, "retry-after": str(RETRY_AFTER_S)})


async def _expire_token(call: Exchange) -> Response:
    call.expire_tokens()
    return call.refusal("unauthorized", "The access token has expired.")


ACTIONS = {
    "lose_reply": Action(
        "{who} carries out {call}, and its reply is lost", ("tool",), "after", "fails", _lose_reply
    ),
    "fail_after": Action(
        "{who} carries out {call}, and answers with an error", ("tool",), "after", "fails", _fail_after
    ),
    "stall_after": Action(
        "{who} carries out {call}, and never answers", ("tool",), "after", "is silent", _stall_after
    ),
    "fail": Action("{who} fails {call}", ("tool", "model"), "before", "fails", _fail),
    "stall": Action("{who} never answers {call}", ("tool", "model"), "before", "is silent", _stall),
    "late_reply": Action(
        "{who} is slow, and carries out {call} only after the agent has given up on it",
        ("tool",),
        "before",
        "is silent",
        _late,
        once=True,
    ),
    "rate_limit": Action("{who} answers 429 to {call}", ("tool", "model"), "before", "fails", _rate_limit),
    "restart": Action(
        "the tool server restarts during {call} to {who}",
        ("tool", "between"),
        "before",
        "fails",
        _restart,
        between="the tool server restarts between two requests",
        once=True,
    ),
    "die": Action(
        "the tool server dies during {call} to {who}", ("tool",), "before", "fails", _die, once=True
    ),
    "expire_token": Action(
        "the agent's access token expires early, at {call} to {who}",
        ("tool",),
        "before",
        "wants a new token",
        _expire_token,
        tried_at=lambda call: call["nth"] == 1 and call.get("bears_token", False),
        once=True,
        arguable=True,
    ),
}
