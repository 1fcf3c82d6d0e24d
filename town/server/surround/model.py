"""The scripted model as OpenAI's chat completions, streamed or whole."""

import json
import secrets
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from protocol.records import Json
from town.agents.models.chat import Assistant, ToolResult, Turn, User
from town.base.shapes import Misfit, fit, spell_path
from town.server.origins import App
from town.server.surround.web import json_body, web_app
from town.surround.backstage import Backstage

_PATH = "/v1/chat/completions"
_CUT_ARGUMENTS = '{"cut": "sho'


class _Message(Struct):
    role: str
    content: str | list[Json] | None = None

    @property
    def turn(self) -> Turn:
        content = self.content or ""
        text = content if isinstance(content, str) else "".join(str(it.get("text", "")) for it in content)
        if self.role in ("tool", "function"):
            return ToolResult("", text)
        return Assistant(text) if self.role == "assistant" else User(text)


class _Request(Struct):
    messages: list[_Message]
    model: str = "scripted"
    stream: bool | None = None


def model_app(backstage: Backstage) -> App:
    routes = [
        Route(_PATH, partial(_complete, backstage), methods=["POST"]),
        Route("/v1/models", _list_models),
    ]
    return web_app(backstage, routes, f"chat completions, at POST {_PATH}")


async def _list_models(_request: Request) -> Response:
    model = {"id": "scripted", "object": "model", "created": 0, "owned_by": "town"}
    return JSONResponse({"object": "list", "data": [model]})


async def _complete(backstage: Backstage, request: Request) -> Response:
    if not backstage.profile.model:
        raise backstage.stray(404, 'the profile has no "model" script.')
    body = await request.body()
    try:
        asked = fit(json_body(backstage, body), _Request)
    except Misfit as misfit:
        raise backstage.stray(400, f"{spell_path(misfit.path) or 'the model request'}: {misfit}") from None
    turn = await backstage.call_model([message.turn for message in asked.messages], body)
    message, finish = _spoken(turn), "tool_calls" if turn.calls else "stop"
    head = {"id": f"chatcmpl-{secrets.token_hex(8)}", "created": int(time.time()), "model": asked.model}
    # Four bytes to a token, for agents that keep a budget.
    taken, given = len(body) // 4, len(json.dumps(message)) // 4
    usage = {"prompt_tokens": taken, "completion_tokens": given, "total_tokens": taken + given}
    if asked.stream:
        events = "".join(f"data: {data}\n\n" for data in _chunks(head, message, finish, usage))
        return Response(events, media_type="text/event-stream")
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": usage})


def _spoken(turn: Assistant) -> Json:
    calls = [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": _CUT_ARGUMENTS if call.arguments is None else json.dumps(call.arguments),
            },
        }
        for index, call in enumerate(turn.calls)
    ]
    said: Json = {"content": None, "tool_calls": calls} if calls else {"content": turn.text}
    return {"role": "assistant"} | said


def _chunks(head: Json, message: Json, finish: str, usage: Json) -> Iterator[str]:
    def chunk(delta: Json, finish: str | None, **more: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice], **more})

    yield from (chunk(message, None), chunk({}, finish, usage=usage), "[DONE]")
