"""OpenAI's Responses API, which remembers responses and conversations."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat
from town.agents.models.openai import text_in
from town.agents.models.responses import Item, items_of
from town.base.json_values import parse_json
from town.base.shapes import ShapeError, fit
from town.base.text import excerpt
from town.surround.wires.messages import Request, Response, json_response
from town.surround.wires.models.openai import (
    INSTRUCTING_ROLES,
    Format,
    Offer,
    OpenAIWire,
    error,
    names_openai,
    offered,
)
from town.surround.wires.models.response_items import kept, listing, page, streamed, turns_in
from town.surround.wires.models.wire import (
    CUT_ARGUMENTS,
    MODEL,
    Prompt,
    Route,
    fields_of,
    new_id,
    tokens_in,
    tokens_said,
)

_RESPONSE = r"/responses/(resp_[\w-]+)"
_CONVERSATION = r"/conversations/(conv_[\w-]+)"
_ECHOED: Json = {
    "instructions": None,
    "metadata": {},
    "model": MODEL,
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "store": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}


class _Text(Struct):
    format: Format | None = None


class _Named(Struct):
    id: str


class _Asked(Struct):
    input: str | list[Json] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: str | _Named | None = None
    tools: list[Offer] | None = None
    tool_choice: Offer | str | None = None
    text: _Text | None = None
    stream: bool | None = None


class _Change(Struct):
    items: list[Json] | None = None
    metadata: Json | None = None


class _Conversation(Struct):
    id: str
    created_at: int = field(default_factory=lambda: int(time.time()))
    metadata: Json = {}
    items: list[Json] = []

    @property
    def shown(self) -> Json:
        return {
            "id": self.id,
            "object": "conversation",
            "created_at": self.created_at,
            "metadata": self.metadata,
        }


class _Pending(NamedTuple):
    echoed: Json
    earlier: list[Json]
    new: list[Json]
    conversation: _Conversation | None
    namespaces: dict[str | None, str | None]
    """By the name of a function in one."""


class _Stored(NamedTuple):
    response: Json
    input: list[Json]


class _NotFound(Exception):
    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"{kind} with id {excerpt(name)} not found.")


class ResponsesWire(OpenAIWire):
    def __init__(self) -> None:
        self._responses: dict[str, _Stored] = {}
        self._conversations: dict[str, _Conversation | None] = {}
        """None once deleted."""
        self._items: dict[str, Json] = {}

    def _routes(self) -> Sequence[Route]:
        return (
            Route("POST", "/responses", self._prompt, _is_prompt),
            Route("POST", "/responses/input_tokens", self._count),
            Route("GET", _RESPONSE, self._retrieve, self._is_ours),
            Route("POST", f"{_RESPONSE}/cancel", self._retrieve, self._is_ours),
            Route("DELETE", _RESPONSE, self._delete, self._is_ours),
            Route("GET", f"{_RESPONSE}/input_items", self._list_input, self._is_ours),
            Route("POST", "/conversations", self._change_conversation, _is_new_conversation),
            Route("POST", _CONVERSATION, self._change_conversation, self._is_ours),
            Route("GET", _CONVERSATION, self._show_conversation, self._is_ours),
            Route("DELETE", _CONVERSATION, self._delete_conversation, self._is_ours),
            Route("POST", f"{_CONVERSATION}/items", self._add_items, self._is_ours),
            Route("GET", f"{_CONVERSATION}/items", self._list_items, self._is_ours),
            Route("GET", f"{_CONVERSATION}/items/([^/]+)", self._one_item, self._is_ours),
            Route("DELETE", f"{_CONVERSATION}/items/([^/]+)", self._one_item, self._is_ours),
        )

    def read(self, request: Request) -> Prompt | Response:
        try:
            return super().read(request)
        except _NotFound as missing:
            return error(str(missing), 404)

    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        pending: _Pending = prompt.asked
        status = "incomplete" if turn.cut_short else "completed"
        output = [kept(item) for item in items_of(turn, CUT_ARGUMENTS)]
        output[-1]["status"] = status
        for item in output:
            if namespace := pending.namespaces.get(item.get("name", "")):
                item["namespace"] = namespace
        said = tokens_said(turn)
        response: Json = pending.echoed | {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if turn.cut_short else None,
            "output": output,
            "usage": {
                "input_tokens": prompt.tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": said,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": prompt.tokens + said,
            },
        }
        if pending.conversation:
            response["conversation"] = {"id": pending.conversation.id}
            pending.conversation.items += [*pending.new, *output]
        if response["store"]:
            self._responses[response["id"]] = _Stored(response, [*pending.earlier, *pending.new])
            self._items |= {item["id"]: item for item in (*pending.new, *output)}
        return streamed(response) if prompt.stream else json_response(response)

    def _prompt(self, request: Request) -> Prompt | Response:
        asked = fit(body := parse_json(request.body), _Asked)
        earlier, conversation = [], None
        if asked.conversation and asked.previous_response_id:
            raise ShapeError(("conversation",), "cannot be used with previous_response_id.")
        if named := asked.conversation:
            conversation = self._conversation(named if isinstance(named, str) else named.id)
            earlier = list(conversation.items)
        elif previous := asked.previous_response_id:
            if (stored := self._responses.get(previous)) is None:
                return error(
                    str(_NotFound("Previous response", previous)), 400, "previous_response_not_found"
                )
            earlier = [*stored.input, *stored.response["output"]]
        elif asked.input is None and not body.get("prompt"):
            raise ShapeError((), '"input" is missing. Add it.')
        new = self._resolved(
            [{"role": "user", "content": asked.input}] if isinstance(asked.input, str) else asked.input
        )
        items = fit([*earlier, *new], list[Item])
        system = [asked.instructions, *(text_in(it.content) for it in items if it.role in INSTRUCTING_ROLES)]
        offers = asked.tools or []
        nested = [
            (offer.name, it) for offer in offers if offer.type == "namespace" for it in offer.tools or ()
        ]
        tools, choice = offered([*offers, *(it for _, it in nested)], asked.tool_choice)
        echoed = {name: usual if body.get(name) is None else body[name] for name, usual in _ECHOED.items()}
        return Prompt(
            Chat("\n\n".join(filter(None, system)), turns_in(items), tools),
            asked.text.format.answer_schema if asked.text and asked.text.format else None,
            choice,
            bool(asked.stream),
            tokens_in(request.body) + (tokens_in(earlier) if earlier else 0),
            _Pending(echoed, earlier, new, conversation, {it.name: namespace for namespace, it in nested}),
        )

    def _resolved(self, items: list[Json] | None) -> list[Json]:
        resolved = []
        for item in items or ():
            if item.get("type") not in ("item_reference", None) or "role" in item:
                resolved.append(kept(item))
            elif (name := fit(item, _Named).id) in self._items:
                resolved.append(self._items[name])
            else:
                raise _NotFound("Item", name)
        return resolved

    def _count(self, request: Request) -> Response:
        if isinstance(prompt := self._prompt(request), Response):
            return prompt
        return json_response({"object": "response.input_tokens", "input_tokens": prompt.tokens})

    def _is_ours(self, request: Request) -> bool:
        steps = request.path.split("/")
        return names_openai(request) or any(
            it in self._responses or it in self._conversations for it in steps
        )

    def _stored(self, name: str) -> _Stored:
        if name not in self._responses:
            raise _NotFound("Response", name)
        return self._responses[name]

    def _retrieve(self, request: Request, name: str) -> Response:
        response = self._stored(name).response
        return streamed(response) if "stream=true" in request.query.split("&") else json_response(response)

    def _delete(self, _request: Request, name: str) -> Response:
        self._stored(name)
        del self._responses[name]
        return json_response({"id": name, "object": "response.deleted", "deleted": True})

    def _list_input(self, request: Request, name: str) -> Response:
        return json_response(page(self._stored(name).input, request.query))

    def _conversation(self, name: str) -> _Conversation:
        """One that was never seen is empty: the agent may have its id from the real vendor."""
        if (conversation := self._conversations.setdefault(name, _Conversation(name))) is None:
            raise _NotFound("Conversation", name)
        return conversation

    def _change_conversation(self, request: Request, name: str = "") -> Response:
        change = fit(parse_json(request.body or b"{}"), _Change)
        conversation = self._conversation(name or new_id("conv_"))
        conversation.items += self._resolved(change.items)
        conversation.metadata = change.metadata or {}
        return json_response(conversation.shown)

    def _show_conversation(self, _request: Request, name: str) -> Response:
        return json_response(self._conversation(name).shown)

    def _delete_conversation(self, _request: Request, name: str) -> Response:
        self._conversations[self._conversation(name).id] = None
        return json_response({"id": name, "object": "conversation.deleted", "deleted": True})

    def _add_items(self, request: Request, name: str) -> Response:
        items = self._resolved(fit(parse_json(request.body), _Change).items)
        self._conversation(name).items += items
        return json_response(listing(items))

    def _list_items(self, request: Request, name: str) -> Response:
        return json_response(page(self._conversation(name).items, request.query))

    def _one_item(self, request: Request, name: str, item_id: str) -> Response:
        conversation = self._conversation(name)
        if (item := next((it for it in conversation.items if it["id"] == item_id), None)) is None:
            raise _NotFound("Item", item_id)
        if request.method == "GET":
            return json_response(item)
        conversation.items.remove(item)
        return json_response(conversation.shown)


def _is_prompt(request: Request) -> bool:
    return names_openai(request) or {"model", "input"} <= set(fields_of(request))


def _is_new_conversation(request: Request) -> bool:
    is_bare = request.path == "/v1/conversations" and set(fields_of(request)) <= {"items", "metadata"}
    return is_bare or names_openai(request)
