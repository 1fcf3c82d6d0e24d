"""The items of OpenAI's Responses API: as a conversation, as a page of a list, and as a stream of events."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from urllib.parse import parse_qsl

from protocol.records import Json
from town.agents.models.chat import Assistant, ToolResult, Turn, User
from town.agents.models.openai import Content, text_in
from town.agents.models.responses import Item, assistant_in
from town.base.shapes import fit
from town.surround.wires.messages import Response
from town.surround.wires.models.wire import halves, new_id, typed_stream

_ID_PREFIXES = {"message": "msg_", "function_call": "fc_"}
_PAGE_ITEMS = 20


def kept(item: Json) -> Json:
    """An item as the vendor gives it back: with an id and a type, and a message's content in parts."""
    kind = fit(item, Item).type or "message"
    item = {"status": "completed"} | item | {"type": kind}
    if not isinstance(item.get("id"), str):
        item["id"] = new_id(_ID_PREFIXES.get(kind, "item_"))
    if kind == "message" and isinstance(text := item.get("content"), str):
        part: Json = {"type": "input_text", "text": text}
        item["content"] = [
            part | {"type": "output_text", "annotations": []} if item.get("role") == "assistant" else part
        ]
    return item


def turns_in(items: Sequence[Item]) -> list[Turn]:
    """This API takes a result at any distance after its call, so each is moved up to it."""
    exchanges: list[list[Turn]] = []
    by_call: dict[str, list[Turn]] = {}
    spoken = (it for it in items if it.role == "user" or it.type == "function_call_output" or _is_models(it))
    for is_models, group in groupby(spoken, _is_models):
        if is_models:
            turn: Assistant = assistant_in(list(group))
            exchanges.append([turn])
            by_call |= {call.id: exchanges[-1] for call in turn.calls}
            continue
        for item in group:
            if item.role == "user":
                exchanges.append([User(text_in(item.content))])
                continue
            result = ToolResult(item.call_id or "", text_in(fit(item.output, Content)))  # type: ignore[arg-type]
            if result.call_id in by_call:
                by_call[result.call_id].append(result)
            else:
                exchanges.append([result])
    return [turn for exchange in exchanges for turn in exchange]


def _is_models(item: Item) -> bool:
    return item.role == "assistant" or item.type == "function_call"


def page(items: Sequence[Json], query: str) -> Json:
    options = dict(parse_qsl(query))
    ordered = list(items if options.get("order") == "asc" else reversed(items))
    start = next((count for count, item in enumerate(ordered, 1) if item["id"] == options.get("after")), 0)
    limit = options.get("limit", "")
    end = start + (int(limit) if limit.isdecimal() and len(limit) < 10 else _PAGE_ITEMS)
    return listing(ordered[start:end], has_more=end < len(ordered))


def listing(items: Sequence[Json], has_more: bool = False) -> Json:
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more}


def streamed(response: Json) -> Response:
    events = (
        {"type": f"response.{kind}", "sequence_number": number} | detail
        for number, (kind, detail) in enumerate(_events(response))
    )
    return typed_stream(events, ("response.output_text.delta", "response.function_call_arguments.delta"))


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if "arguments" in item:
            for half in halves(item["arguments"]):
                yield "function_call_arguments.delta", at | {"delta": half}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        for part in item.get("content", ()):
            at |= {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            for half in halves(part["text"]):
                yield "output_text.delta", at | {"delta": half, "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
