"""The services that nobody declared. Each gives a plausible answer, and remembers what it was sent."""

import re
import secrets
from collections import defaultdict
from typing import Any

from protocol.records import Json
from town.surround.responders.samples import Sampler
from town.surround.wires.messages import Request

_TOKEN_LIFE_S = 86400


class Services:
    def __init__(self, openapi: Json | None) -> None:
        self._openapi = openapi or {}
        self._made: defaultdict[str, list[Json]] = defaultdict(list)
        """By the address that they were posted to."""
        self._by_id: dict[str, Json] = {}
        self._tokens: dict[str, bool] = {}
        """Whether each is still good."""

    def guess(self, request: Request, arguments: Json) -> Any:
        if self.asks_for_token(request, arguments):
            self._tokens[token := f"town-{secrets.token_hex(12)}"] = True
            return {"access_token": token, "token_type": "Bearer", "expires_in": _TOKEN_LIFE_S}
        address, last = request.host + request.path.rstrip("/"), request.path.rstrip("/").rpartition("/")[2]
        if request.method == "GET" and last in self._by_id:
            return self._by_id[last]
        creates = request.method == "POST"
        own_id = f"id_0{secrets.token_hex(6)}" if creates else last
        if (answer := self._documented(request, own_id.removeprefix("id_0") if creates else "")) is None:
            answer = {"id": own_id, "status": "succeeded", "ok": True, "success": True}
            if request.method == "GET":
                made = [
                    it
                    for it in self._made[address]
                    if all(str(it.get(k, v)) == v for k, v in arguments.items())
                ]
                return answer | dict.fromkeys(("data", "items", "results"), made)
            answer = arguments | answer
        elif isinstance(answer, dict):
            answer |= {
                word: value
                for word, value in arguments.items()
                if word in answer and type(value) is type(answer[word])
            }
        if creates and isinstance(answer, dict):
            self._made[address].append(answer)
            self._by_id[str(answer.get("id"))] = answer
        return answer

    def asks_for_token(self, request: Request, arguments: Json) -> bool:
        return request.method == "POST" and ("grant_type" in arguments or "/oauth" in request.path)

    def gave_token(self, request: Request) -> bool:
        return _bearer(request) in self._tokens

    def is_expired(self, request: Request) -> bool:
        return not self._tokens.get(_bearer(request), True)

    def expire_tokens(self) -> None:
        self._tokens = dict.fromkeys(self._tokens, False)

    def _documented(self, request: Request, own_id: str) -> Any:
        """What the OpenAPI document says of the request's first 2xx answer, or None."""
        paths = sorted(
            self._openapi.get("paths", {}).items(), key=lambda it: it[0].count("{") - it[0].count("/")
        )
        for path, operations in paths:
            pattern = re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(path.rstrip("/")))
            if re.search(f"{pattern}/?$", request.path) and isinstance(operations, dict):
                responses = _at(operations, request.method.lower(), "responses") or {}
                response = next((it for status, it in responses.items() if str(status).startswith("2")), None)
                if reference := _at(response, "$ref"):
                    response = _at(self._openapi, *reference.split("/")[1:])
                media = _at(response, "content", "application/json") or response
                if (example := _at(media, "example")) is not None:
                    return dict(example) if isinstance(example, dict) else example
                if schema := _at(media, "schema"):
                    return Sampler(self._openapi, own_id[-10:] or "0" * 10, whole=True).sample(schema)
        return None


def _bearer(request: Request) -> str:
    return request.headers.get("authorization", "").rpartition(" ")[2]


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
