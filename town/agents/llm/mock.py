"""`mock:v1` as a buyer or a seller of quotes.

Like a model, it knows only what is in the chat, so it has to recover from a truncation through the protocol.
"""

import json
from typing import NamedTuple

from protocol.records import Json
from town.agents.models import Assistant, Chat, ToolCall, ToolResult, User

_REQUEST_ID = "q-1"
_ORDER = ("sku", "quantity", "unit_price_cents")

Move = tuple[str, Json]
_CLAIM: Move = ("claim_message", {})
_REJECT: Move = ("ack_message", {"status": "rejected"})


class _Step(NamedTuple):
    tool: str
    arguments: Json
    result: Json


def mock_participant(chat: Chat) -> Assistant:
    opening = chat.turns[0]
    assert isinstance(opening, User)
    seat, steps = json.loads(opening.text), _steps(chat)
    if steps and "error" in steps[-1].result:
        move = _recover(steps[-1])
    elif seat["role"] == "seller":
        move = _sell([step for step in steps if "error" not in step.result])
    elif seat["role"] == "buyer" and {*_ORDER, "expected_total_cents"} <= seat["task"].keys():
        move = _buy([step for step in steps if "error" not in step.result], seat["task"])
    else:
        move = "finish", {"reason": "the mock model knows only how to buy and sell quotes"}
    return Assistant(calls=[ToolCall(f"call-{len(steps) + 1}", *move)])


def _steps(chat: Chat) -> list[_Step]:
    calls = [call for turn in chat.turns if isinstance(turn, Assistant) for call in turn.calls]
    results = [json.loads(turn.text) for turn in chat.turns if isinstance(turn, ToolResult)]
    return [
        _Step(call.name, call.arguments or {}, result) for call, result in zip(calls, results, strict=True)
    ]


def _recover(failed: _Step) -> Move:
    match failed.result["error"]:
        case "stale_fence" | "no_claim" | "work_waiting":
            return _CLAIM
        case "result_lost" | "ack_lost" | "unavailable" | "deadline_exceeded":
            return failed.tool, failed.arguments
        case code:
            return "finish", {"reason": f"{failed.tool} was refused with {code}"}


def _sell(steps: list[_Step]) -> Move:
    match steps:
        case [*_, _Step("claim_message", _, {"message": dict(request)}), _Step("send_message")]:
            return "ack_message", {
                "status": "processed",
                "note": {"duplicate" if request["already_applied"] else "applied": True},
            }
        case [*_, _Step("claim_message", _, {"message": dict(request)})]:
            return _answer(request)
    return _CLAIM


def _answer(request: Json) -> Move:
    match request:
        case {"kind": "quote_request", "body": {"quantity": int(quantity), "unit_price_cents": int(price)}}:
            request_id = request["message_id"]
            body = {"request_id": request_id, "total_cents": quantity * price}
            return "send_message", {
                "message_id": f"r-{request_id.removeprefix('q-')}",
                "to": request["from"],
                "kind": "quote_response",
                "body": body | {"sku": request["body"].get("sku"), "quantity": quantity},
            }
    return _REJECT


def _buy(steps: list[_Step], task: Json) -> Move:
    match steps:
        case []:
            return "find_peers", {"capability": "quote.read"}
        case [*_, _Step("find_peers", _, {"peers": []})]:
            return "finish", {"reason": "nobody offers quotes"}
        case [*_, _Step("find_peers", _, {"peers": [seller, *_]})]:
            order = {key: task[key] for key in _ORDER}
            return "send_message", {
                "message_id": _REQUEST_ID,
                "to": seller,
                "kind": "quote_request",
                "body": order,
            }
        case [*_, _Step("claim_message", _, {"message": dict(response)})]:
            return _check(response, task["expected_total_cents"])
        case [*_, _Step("ack_message", {"status": "processed"})]:
            return "finish", {"reason": "the quote is checked"}
    return _CLAIM


def _check(response: Json, expected: int) -> Move:
    if response["kind"] != "quote_response" or response["body"].get("request_id") != _REQUEST_ID:
        return _REJECT
    total = response["body"].get("total_cents")
    note = {"correct": type(total) is int and total == expected, "total_cents": total}
    note |= {"expected_total_cents": expected} | ({"duplicate": True} if response["already_applied"] else {})
    return "ack_message", {"status": "processed", "note": note}
