"""The scripted model behind both of OpenAI's APIs, streamed or whole."""

from typing import TypeVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from town.agents.models.chat import Turn
from town.base.serving.origins import App
from town.base.shapes import ShapeError, fit, format_path
from town.surround.backstage import Backstage
from town.surround.served import completions, responses
from town.surround.served.web import json_body, web_app

T = TypeVar("T")

_COMPLETIONS, _RESPONSES = "/v1/chat/completions", "/v1/responses"


def model_app(backstage: Backstage) -> App:
    model = _Model(backstage)
    routes = [
        Route(_COMPLETIONS, model.complete, methods=["POST"]),
        Route(_RESPONSES, model.respond, methods=["POST"]),
        Route("/v1/models", _list_models),
    ]
    return web_app(backstage, routes, f"POST {_COMPLETIONS} or POST {_RESPONSES}")


class _Model:
    def __init__(self, backstage: Backstage) -> None:
        self._backstage = backstage
        self._conversations: dict[str | None, list[Turn]] = {None: []}
        """By the id of the response that they end in."""

    async def complete(self, request: Request) -> Response:
        body = await request.body()
        asked = self._read(body, completions.Request)
        turn = await self._backstage.call_model([message.turn for message in asked.messages], body)
        completion = completions.whole(asked, turn, len(body))
        return _events(completions.streamed(completion)) if asked.stream else JSONResponse(completion)

    async def respond(self, request: Request) -> Response:
        body = await request.body()
        asked = self._read(body, responses.Request)
        if (earlier := self._conversations.get(asked.previous_response_id)) is None:
            raise self._backstage.stray(400, "previous_response_id names no response of this run.")
        # What the model remembers is as much a part of its prompt as what it is sent.
        prompt = b"\n".join([*(turn.text.encode() for turn in earlier), body])
        turns = [*earlier, *asked.turns]
        turn = await self._backstage.call_model(turns, prompt)
        response = responses.whole(asked, turn, len(prompt))
        self._conversations[response["id"]] = [*turns, turn]
        return _events(responses.streamed(response)) if asked.stream else JSONResponse(response)

    def _read(self, body: bytes, shape: type[T]) -> T:
        if not self._backstage.profile.model:
            raise self._backstage.stray(404, 'the profile has no "model" script.')
        try:
            return fit(json_body(self._backstage, body), shape)
        except ShapeError as error:
            field = format_path(error.path) or "the model request"
            raise self._backstage.stray(400, f"{field}: {error}") from None


async def _list_models(_request: Request) -> Response:
    model = {"id": "scripted", "object": "model", "created": 0, "owned_by": "town"}
    return JSONResponse({"object": "list", "data": [model]})


def _events(events: list[str]) -> Response:
    return Response("".join(f"{event}\n\n" for event in events), media_type="text/event-stream")
