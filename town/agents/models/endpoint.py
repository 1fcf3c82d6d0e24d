"""A model behind HTTP: retries, the circuit breaker and the deadline."""

import random
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
import trio

from protocol.records import Json
from town.agents.models.anthropic import Messages
from town.agents.models.breaker import CircuitBreaker
from town.agents.models.chat import Assistant, Chat, ModelError
from town.agents.models.choice import ModelChoice
from town.agents.models.client import Model, request_bound
from town.agents.models.dialect import Dialect
from town.agents.models.meter import Meter, Tokens
from town.agents.models.openai import ChatCompletions
from town.agents.models.responses import Responses
from town.base.http import HttpFailure, Reply, exchange, retry_after_s, status_failure
from town.base.redaction import Redactor
from town.base.shapes import ShapeError, format_path
from town.base.text import printable
from town.base.urls import named_credentials_in

# The first is the usual one. An address that ends in another's path chooses that.
_DIALECTS: dict[str, tuple[Dialect, ...]] = {
    # OpenAI's newer models refuse `max_tokens`, and Ollama ignores its successor.
    "compatible": (ChatCompletions("max_tokens"),),
    # They also refuse tools on chat completions.
    "openai": (Responses(), ChatCompletions("max_completion_tokens")),
    "anthropic": (Messages(),),
}
_RETRIED_STATUSES = {408, 409, 429, *range(500, 600)}
_FIXES = {
    400: "Check that the model exists and takes tool calls.",
    401: "Check the key.",
    403: "Check the key.",
    404: "Check the model's name, and that TOWN_MODEL_URL is the API's base, which often ends in /v1.",
}
_ADD_CREDIT = "The account is out of credit or at its spending limit. Change that at the provider."
# A request whose answer was lost may have been billed, so it is sent again only once.
_BILLED_ATTEMPTS_MAX = 2
# A shorter wait says nothing about the provider, and must not let one caller open the circuit for all.
_HUNG_AFTER_S = 5.0
_EXPLANATION_CHARACTERS = 300


@dataclass(frozen=True)
class Retries:
    attempts: int = 4
    first_wait_s: float = 0.5

    def wait_s(self, failures: int) -> float:
        """Doubles each time, with jitter so that callers who failed together do not return together."""
        return self.first_wait_s * 2.0 ** (failures - 1) * random.uniform(0.5, 1.0)


@dataclass(frozen=True)
class _Setback:
    """An attempt failed in a way that another may not."""

    seen: str
    fix: str
    maybe_billed: bool = False
    retry_after_s: float = 0.0
    provider_said: str = ""

    def error(self, outcome: str) -> ModelError:
        message = f"the model's endpoint gave {self.seen}{outcome}. {self.fix}"
        return ModelError("unavailable", message, self.provider_said)


class EndpointModel(Model):
    def __init__(self, choice: ModelChoice, client: httpx2.AsyncClient) -> None:
        self.name = choice.name
        self.retries = Retries()
        self.breaker = CircuitBreaker()
        self._choice = choice
        self._client = client
        dialects, path = _DIALECTS[choice.backend], urlsplit(choice.url).path.rstrip("/")
        self._dialect = next((it for it in dialects if path.endswith(f"/{it.path}")), dialects[0])
        self._url = _route(choice.url, self._dialect.path)
        authorization = {"Authorization": f"Bearer {choice.key}"} if choice.key else {}
        self._headers = {**self._dialect.headers, **authorization}

    def bound(self, chat: Chat) -> Tokens:
        return request_bound(chat) * _BILLED_ATTEMPTS_MAX

    async def complete(self, chat: Chat, meter: Meter, *, timeout_s: float) -> Assistant:
        deadline = trio.current_time() + timeout_s
        failures = maybe_billed = 0
        while isinstance(outcome := await self._attempt(chat, meter, deadline), _Setback):
            self.breaker.failed(trio.current_time())
            failures += 1
            maybe_billed += outcome.maybe_billed
            if failures == self.retries.attempts or maybe_billed == _BILLED_ATTEMPTS_MAX:
                raise outcome.error(f" on attempt {failures}")
            wait_s = max(outcome.retry_after_s, self.retries.wait_s(failures))
            if trio.current_time() + wait_s >= deadline:
                raise outcome.error(f", and a retry in {wait_s:.1f} s would be past the deadline")
            await trio.sleep(wait_s)
        return outcome

    async def _attempt(self, chat: Chat, meter: Meter, deadline: float) -> Assistant | _Setback:
        too_late = ModelError("timeout", "the model did not answer before the deadline.")
        started = trio.current_time()
        if started >= deadline:
            raise too_late
        if not self.breaker.admit(started):
            pause = f"Town tries it again within {self.breaker.cooldown_s:g} s."
            raise ModelError("circuit_open", f"the model's endpoint keeps failing. {pause}")
        # Charged first, so that it stands if the wait is cancelled.
        ceiling = request_bound(chat)
        meter.unreported += ceiling
        try:
            reply = await exchange(
                self._client,
                "POST",
                self._url,
                headers=self._headers,
                json=self._dialect.request(self._choice.model, chat),
                timeout_s=deadline - started,
            )
        except HttpFailure as failure:
            if failure.category == "timeout":
                if deadline - started >= _HUNG_AFTER_S:
                    self.breaker.failed(trio.current_time())
                raise too_late from None
            if failure.category != "transport_error":
                raise _bad_answer(failure) from None
            if never_sent := isinstance(failure.__context__, httpx2.ConnectError):
                meter.unreported -= ceiling
            return _Setback(str(failure), failure.fix, maybe_billed=not never_sent)
        if reply.status != 200:
            meter.unreported -= ceiling
            return self._setback(reply)
        self.breaker.succeeded()
        answer, tokens = self._read(reply)
        meter.llm_calls += 1
        if tokens is not None:
            meter.unreported -= ceiling
            meter.reported += tokens
        return answer

    def _read(self, reply: Reply) -> tuple[Assistant, Tokens | None]:
        try:
            return self._dialect.answer(reply.json_object())
        except HttpFailure as failure:
            raise _bad_answer(failure) from None
        except ShapeError as error:
            place = f" at {format_path(error.path)}" if error.path else ""
            message = (
                f"the model's endpoint gave JSON that does not fit its API{place}. Check TOWN_MODEL_URL."
            )
            raise ModelError("bad_answer", message, self._explanation(reply)) from None

    def _setback(self, reply: Reply) -> _Setback:
        """Raises `ModelError` if the same request would only be refused again."""
        failure, said = status_failure(reply.status), self._explanation(reply)
        is_out_of_credit = _is_out_of_credit(_error_in(reply))
        if reply.status in _RETRIED_STATUSES and not is_out_of_credit:
            wait_s = retry_after_s(reply.headers) or 0.0
            return _Setback(str(failure), "Try again later.", retry_after_s=wait_s, provider_said=said)
        self.breaker.succeeded()
        fix = _ADD_CREDIT if is_out_of_credit else _FIXES.get(reply.status, failure.fix)
        raise ModelError("refused", f"the model's endpoint gave {failure}. {fix}", said)

    def _explanation(self, reply: Reply) -> str:
        if reply.status in (401, 403):
            return ""  # These quote part of the key, which no search for the whole key would find.
        text = str(_error_in(reply).get("message") or "")
        text = Redactor([("key", self._choice.key), *named_credentials_in(self._url)])(text)
        return printable(" ".join(text.split())[:_EXPLANATION_CHARACTERS])


def _route(base_url: str, path: str) -> str:
    """Users give the host, the API's base or the whole route. All three lead to the same place."""
    parts = urlsplit(base_url)
    base = parts.path.rstrip("/") or "/v1"
    return parts._replace(path=f"{base.removesuffix(f'/{path}')}/{path}").geturl()


def _error_in(reply: Reply) -> Json:
    """Gemini puts the body in a list, and Ollama's error is only a message."""
    try:
        body = reply.json()
    except HttpFailure:
        return {}
    match body:
        case {"error": error} | [{"error": error}, *_]:
            return error if isinstance(error, dict) else {"message": error}
    return {}


def _is_out_of_credit(error: Json) -> bool:
    """These come as 429, like a rate limit, but no wait ends them."""
    match error:
        case {"type": "insufficient_quota"} | {"code": "insufficient_quota" | "credit_balance_exhausted"}:
            return True
        case {"details": {"error_code": str(code)}} | {"code": str(code)}:
            return code.endswith(("spend_limit_reached", "spend_limit_exceeded", "usage_limit_exceeded"))
    return False


def _bad_answer(failure: HttpFailure) -> ModelError:
    return ModelError("bad_answer", f"the model's endpoint gave {failure}. {failure.fix}")
