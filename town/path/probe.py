"""Calling the agent and writing down what happened. Nothing here judges."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol.a2a.cards import interfaces_of, skills_of
from protocol.a2a.values import Answer, Message, Part, Task, output_of
from protocol.canonical import fingerprint
from protocol.records import Event, Intent, Json, Stage
from town.agents.a2a.client import Client, RpcFailure, new_message
from town.agents.a2a.credentials import HEADERS_VARIABLE
from town.base.http import HttpFailure
from town.base.urls import bare_url
from town.evidence.answers import text_of
from town.path.checks.observations import Card, Failure, Seen
from town.path.profile import PathProfile, with_nonce

REQUESTER = "town-requester"

OnProgress = Callable[[list[Stage]], object]
"""Given the stages as they stand after each step. A later step can still change one."""

_ABOUT_CHARACTERS, _INTERFACES_MAX = 4000, 20
_CREDENTIALS_FIX = f"Give credentials that it accepts, with --header or in {HEADERS_VARIABLE}."
_FIXES = {
    "http_status_401": _CREDENTIALS_FIX,
    "http_status_403": _CREDENTIALS_FIX,
    "response_budget_exceeded": "Send less, or raise limits.max_response_bytes in a profile of your own.",
}


@dataclass(frozen=True)
class Request:
    message: Message
    nonce: str


class Probe:
    """The record of one run. Whatever the agent sent passes through `redact` on its way in."""

    def __init__(self, run_id: str, profile: PathProfile) -> None:
        self.profile = profile
        self.subject = ""
        self.redact: Callable[[Any], Any] = lambda value: value
        self.step_ended: Callable[[], object] = lambda: None
        """The runner's hook. It may be slow, so it is called only where nothing is being timed."""
        self.events: list[Event] = []
        self.intents: list[Intent] = []
        self.nonces: list[str] = []
        self.latest: dict[str, Seen] = {}
        self.setbacks = 0
        self._run_id = run_id
        self._sent_ids: dict[str, str] = {}

    def record(self, kind: str, detail: object, *, observer: str = REQUESTER) -> None:
        event_id, plain = f"ev-{len(self.events) + 1}", msgspec.to_builtins(detail)
        self.events.append(Event(event_id, self._run_id, time.time(), observer, kind, self.subject, plain))

    def intend(self, action: str, **payload: Any) -> None:
        intent_id = f"in-{len(self.intents) + 1}"
        self.intents.append(Intent(intent_id, self._run_id, time.time(), REQUESTER, action, payload))

    def request(self, step: str, *, nonce: str = "", context_id: str = "") -> Request:
        """The profile's request in a new message, with a new nonce unless one is given."""
        if not nonce:
            self.nonces.append(nonce := secrets.token_hex(5))
        content = with_nonce(self.profile.request, nonce)
        message = new_message(content, as_data=self.profile.send_as == "data", context_id=context_id)
        self._sent_ids[step] = message.id
        self.intend("send_message", step=step, message_id=message.id, request=content)
        return Request(message, nonce)

    def saw_card(self, url: str, card: Json) -> None:
        named = interfaces_of(card)[:_INTERFACES_MAX]
        # As the address that is called is recorded, so that the two can be compared.
        interfaces = self.redact(msgspec.to_builtins([replace(it, url=bare_url(it.url)) for it in named]))
        digest, card = fingerprint(card), self.redact(card)
        about = [
            str(card.get("description", "")),
            *(" ".join([it.id, it.name, *it.tags, it.description]) for it in skills_of(card)),
        ]
        name, summary = str(card.get("name", ""))[:200], "\n".join(about)[:_ABOUT_CHARACTERS]
        self.record("card_retrieved", Card(bare_url(url), digest, name, summary, interfaces))

    def saw(
        self,
        step: str,
        client: Client,
        outcome: Answer | HttpFailure | None,
        nonce: str = "",
        kind: str = "protocol_exchange",
    ) -> None:
        seen = Seen(
            step,
            client.version,
            self.redact(bare_url(client.url)),
            sent_id=self._sent_ids.get(step, ""),
            nonce=nonce,
        )
        if isinstance(outcome, HttpFailure):
            seen = replace(seen, failure=as_failure(outcome))
        elif outcome is not None:
            seen = self._describe(seen, outcome, with_output=kind == "fulfillment_observed")
        self.latest[step] = seen
        self.setbacks += kind != "route_refused" and (seen.failure is not None or seen.state == "failed")
        self.record(kind, seen)

    async def call(
        self,
        step: str,
        client: Client,
        call: Awaitable[Answer],
        nonce: str = "",
        kind: str = "protocol_exchange",
    ) -> Answer | None:
        """Record a call's answer and return it, or record its failure and return None."""
        try:
            answer = await call
        except HttpFailure as failure:
            self.saw(step, client, failure, nonce, kind)
            return None
        self.saw(step, client, answer, nonce, kind)
        return answer

    async def follow(self, step: str, client: Client, answer: Answer | None, nonce: str = "") -> None:
        if answer is not None:
            await self.call(step, client, client.settle(answer), nonce, "fulfillment_observed")

    async def ask(self, step: str, client: Client, *, nonce: str = "", call_id: str | None = None) -> Seen:
        """Send the profile's request, and follow it to its end."""
        request = self.request(step, nonce=nonce)
        answer = await self.call(step, client, client.send(request.message, call_id=call_id), request.nonce)
        await self.follow(step, client, answer, request.nonce)
        return self.latest[step]

    def _describe(self, seen: Seen, answer: Answer, *, with_output: bool) -> Seen:
        parts = output_of(answer)
        output = (text_of(parts) + msgspec.json.encode(parts).decode()).lower()
        everything = output + msgspec.json.encode(answer).decode().lower()
        seen = replace(
            seen,
            nonces_in_output=[nonce for nonce in self.nonces if nonce in output],
            nonces_anywhere=[nonce for nonce in self.nonces if nonce in everything],
        )
        if with_output:
            redacted = self._redacted(parts)
            seen = replace(seen, parts=redacted, digest=fingerprint(msgspec.to_builtins(redacted)))
        if isinstance(answer, Task):
            task_id, state = self.redact(answer.id), answer.status.state
            return replace(seen, task_id=task_id, state=state, artifacts=len(answer.artifacts))
        return replace(seen, message_id=self.redact(answer.id))

    def _redacted(self, parts: list[Part]) -> list[Part]:
        plain = msgspec.to_builtins(parts)
        redacted = [Part(**{key: self.redact(value) for key, value in part.items()}) for part in plain]
        if (whole := self.redact(text_of(parts))) == text_of(redacted):
            return redacted
        # Streaming has cut a secret into pieces. The first text part takes the whole text.
        texts = iter([whole])
        return [part if part.text is None else Part(text=next(texts, "")) for part in redacted]


def as_failure(failure: HttpFailure) -> Failure:
    fix = _FIXES.get(failure.category, failure.fix)
    if "certificate" in str(failure):
        fix += " To trust a private authority, pass --ca-file."
    code = failure.code if isinstance(failure, RpcFailure) else None
    return Failure(f"a2a_{failure.category}", str(failure), fix, code)
