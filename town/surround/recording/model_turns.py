"""What a real model said, read from its reply, whole or streamed."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from protocol.records import Json
from town.agents.models import anthropic, responses
from town.agents.models.chat import Assistant, ToolCall
from town.agents.models.openai import Function, text_in
from town.base.shapes import ShapeError, fit


def turn_in(via: str, parts: list[Json]) -> Assistant | None:
    """`parts` are the reply, or the events of its stream. None if they are not what that API sends."""
    try:
        return _READERS[via](parts)
    except (LookupError, TypeError, AttributeError, ShapeError):
        return None


def _completions(parts: list[Json]) -> Assistant:
    text = ""
    functions: defaultdict[Any, dict[str, str]] = defaultdict(lambda: {"name": "", "arguments": ""})
    for choice in (it for part in parts for it in part["choices"] if not it.get("index")):
        message = choice.get("message") or choice.get("delta") or {}
        text += text_in(message.get("content") or message.get("refusal"))
        older = [{"function": message["function_call"]}] if message.get("function_call") else []
        for number, call in enumerate(message.get("tool_calls") or older):
            function = functions[call.get("index", number)]
            for field in function:
                function[field] += call.get("function", {}).get(field) or ""
    return Assistant(text, [Function(**it).call("") for it in functions.values()])


def _messages(parts: list[Json]) -> Assistant:
    if "content" in parts[0]:
        return anthropic.assistant_in(fit(parts[0]["content"], list[anthropic.Block]))
    text, names, written = "", dict[int, str](), defaultdict[int, str](str)
    for event in parts:
        if (block := event.get("content_block", {})).get("type") == "tool_use":
            names[event["index"]] = block["name"]
        elif event["type"] == "content_block_delta":
            text += event["delta"].get("text", "")
            written[event["index"]] += event["delta"].get("partial_json", "")
    return Assistant(text, [Function(name, written[index]).call("") for index, name in names.items()])


def _responses(parts: list[Json]) -> Assistant:
    done = [it["item"] for it in parts if it.get("type") == "response.output_item.done"]
    items = done or parts[-1].get("response", parts[-1])["output"]
    return responses.assistant_in(fit(items, list[responses.Item]))


def _gemini(parts: list[Json]) -> Assistant:
    contents = (it.get("content", {}) for part in parts for it in part.get("candidates", ())[:1])
    said = [it for content in contents for it in content.get("parts", ()) if not it.get("thought")]
    calls = [it["functionCall"] for it in said if "functionCall" in it]
    text = "".join(it.get("text", "") for it in said)
    return Assistant(text, [ToolCall("", it["name"], it.get("args", {})) for it in calls])


_READERS: dict[str, Callable[[list[Json]], Assistant]] = {
    "completions": _completions,
    "messages": _messages,
    "responses": _responses,
    "gemini": _gemini,
}
