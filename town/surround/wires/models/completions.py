"""OpenAI's chat completions, which most gateways and local servers speak too."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, ToolResult, Turn, User
from town.agents.models.openai import Function, Message, message_of, text_in
from town.base.json_values import parse_json
from town.base.shapes import fit
from town.surround.wires.messages import Request, Response, event_stream, json_response
from town.surround.wires.models.openai import (
    INSTRUCTING_ROLES,
    SIDE_ROUTES,
    Format,
    Offer,
    OpenAIWire,
    offered,
)
from town.surround.wires.models.wire import (
    CUT_ARGUMENTS,
    MODEL,
    Prompt,
    Route,
    data_event,
    halves,
    new_id,
    tokens_in,
    tokens_said,
)


class _Message(Message, kw_only=True):
    role: str
    tool_call_id: str | None = None
    name: str | None = None
    function_call: Function | None = None

    @property
    def turn(self) -> Turn:
        # A call to one of the older `functions` has no id, and its result goes by its name.
        if self.role in ("tool", "function"):
            return ToolResult(self.tool_call_id or self.name or "", text_in(self.content))
        if self.role != "assistant":
            return User(text_in(self.content))
        if self.function_call and not self.tool_calls:
            return Assistant(text_in(self.content), (self.function_call.call(self.function_call.name),))
        return self.assistant()


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Asked(Struct):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    model: str | None = None
    tools: list[Offer] | None = None
    tool_choice: Offer | str | None = None
    functions: list[Offer] | None = None
    function_call: Offer | str | None = None
    response_format: Format | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


class CompletionsWire(OpenAIWire):
    def _routes(self) -> Sequence[Route]:
        return Route("POST", "/chat/completions", _prompt), *SIDE_ROUTES

    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        asked: _Asked = prompt.asked
        message: Json = message_of(turn, CUT_ARGUMENTS) | {"refusal": None}
        finish = "stop"
        if turn.calls:
            message["content"], finish = turn.text or None, "tool_calls"
            if asked.functions and not asked.tools:
                message["function_call"], finish = message.pop("tool_calls")[0]["function"], "function_call"
        ending = {"finish_reason": "length" if turn.cut_short else finish, "logprobs": None}
        choices = range(asked.n or 1)
        said = tokens_said(turn) * len(choices)
        usage = {
            "prompt_tokens": prompt.tokens,
            "completion_tokens": said,
            "total_tokens": prompt.tokens + said,
        }
        head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": asked.model or MODEL}
        if not prompt.stream:
            whole = [{"index": index, "message": message} | ending for index in choices]
            return json_response(head | {"object": "chat.completion", "choices": whole, "usage": usage})
        steps: list[Json] = [{"delta": delta, "finish_reason": None} for delta in _deltas(message)]
        steps.append({"delta": {}} | ending)
        chunks: list[Json] = [{"choices": [{"index": index} | step]} for step in steps for index in choices]
        if asked.stream_options and asked.stream_options.include_usage:
            chunks = [*(chunk | {"usage": None} for chunk in chunks), {"choices": [], "usage": usage}]
        events = [data_event(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        steps_to_midway = 2 if turn.text else 3 if turn.calls else 1
        return event_stream([*events, b"data: [DONE]"], steps_to_midway * len(choices))


def _prompt(request: Request) -> Prompt:
    asked = fit(parse_json(request.body), _Asked)
    system = "\n\n".join(text_in(it.content) for it in asked.messages if it.role in INSTRUCTING_ROLES)
    turns = [it.turn for it in asked.messages if it.role not in INSTRUCTING_ROLES]
    tools, choice = offered(asked.tools or asked.functions or (), asked.tool_choice or asked.function_call)
    schema = asked.response_format.answer_schema if asked.response_format else None
    return Prompt(
        Chat(system, turns, tools), schema, choice, bool(asked.stream), tokens_in(request.body), asked
    )


def _deltas(message: Json) -> Iterator[Json]:
    text = message["content"]
    yield {"role": "assistant", "content": text and "", "refusal": None}
    if text:
        yield from ({"content": half} for half in halves(text))
    if function := message.get("function_call"):
        yield {"function_call": function | {"arguments": ""}}
        yield from ({"function_call": {"arguments": half}} for half in halves(function["arguments"]))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for half in halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}
