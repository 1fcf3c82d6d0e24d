"""The one place that every call of the agent's passes. It records the call, applies a fault, and answers."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import trio

from protocol.canonical import digest
from protocol.records import Json
from town.base.redaction import Redactor, is_secret
from town.base.text import excerpt
from town.path.profile import with_nonce
from town.surround.faults import HANDSHAKES, MODEL, Fault
from town.surround.faults.action import Caller, HangUp
from town.surround.history import BOUNDARY, FIRST, START, Recorder, conversation_of
from town.surround.open_call import KEPT_BYTES_MAX, OpenCall, Peer, Upstream
from town.surround.profile import Tool, is_route
from town.surround.responders.model import Model
from town.surround.responders.services import Services
from town.surround.schedule import Schedule
from town.surround.seal.clock import Clock
from town.surround.wires.call import Call
from town.surround.wires.messages import Refusal, Request

CALLS_MAX = 2000
"""For one request, or for the start. Later calls get no answer."""


class Boundary:
    def __init__(
        self, history: Recorder, clock: Clock, model: Model, services: Services, redactor: Redactor
    ) -> None:
        self.history, self.clock, self.model, self.services = history, clock, model, services
        self.schedule = Schedule(history)
        self.caller: Caller | None = None
        self.before_fault: Callable[[], Awaitable[object]] = trio.lowlevel.checkpoint
        self.on_services_lost: Callable[[], object] = bool
        self.on_call: Callable[[], object] = bool
        self.on_runaway: Callable[[str], object] = bool
        self.services_up = True
        self.request = START
        """The one in progress, to which a call belongs unless it names another."""
        self.nonces = {START: secrets.token_hex(5)}
        self.hosts: set[str] = set()
        self.absorbed: set[str] = set()
        """The hosts that were sent telemetry."""
        self._redactor = redactor
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._totals: Counter[str] = Counter()
        self._replies: dict[tuple[str, str], tuple[Any, Json]] = {}
        self.answered: defaultdict[str, trio.Event] = defaultdict(trio.Event)
        self.lifted = trio.Event()

    def begin(self, request: str, nonce: str) -> None:
        self.request, self.nonces[request] = request, nonce
        self.model.asked_again()

    def lift(self, *, stalls: bool = True) -> None:
        """End every outage. A caller that has only lost its connection ends no stall."""
        self.services_up = True
        self.schedule.lift()
        if stalls:
            self.lifted.set()
            self.lifted = trio.Event()

    def is_an_id(self, text: str) -> bool:
        return any(nonce in text for nonce in self.nonces.values())

    def varies(self, step: str) -> bool:
        """Whether a step of a path is no part of its route's name."""
        return self.is_an_id(step) or self._redactor.text(step) != step

    def nonce_of(self, request: Request) -> str:
        """The one that it holds, or else that of the request in progress."""
        content = f"{request.path}?{request.query}".encode(errors="replace") + request.body
        held = (it for it in (self.nonces[self.request], *self.nonces.values()) if it.encode() in content)
        return next(held, self.nonces[self.request])

    def lose_services(self, *, for_good: bool) -> None:
        self.services_up = not for_good
        self.on_services_lost()

    async def serve(self, call: Call, peer: Peer, upstream: Upstream | None = None) -> None:
        """With `upstream`, a real server answers. Raises `HangUp` if the connection must be closed."""
        if call.place != MODEL and not self.services_up:
            raise HangUp
        self._learn_secrets(call)
        self.hosts.add(call.request.host)
        exchange = OpenCall(self, call, peer, upstream, self._request_of(call))
        reference = self.history.reference
        faults = [] if reference and call.place in reference.background else await self._arrive(exchange)
        if call.problem or (call.bears_token and self.services.is_expired(call.request)):
            why: Refusal = "invalid" if call.problem else "unauthorized"
            await exchange.send(call.refuse(why, call.problem or "The access token has expired."))
            return
        spoiler = next((fault for fault in faults if fault.kind.spoil), None)
        if spoiler is None or spoiler.kind.moment != "before":
            await exchange.take_effect()
        for fault in faults:
            if fault.kind.interfere and not (self.caller and await fault.kind.interfere(self.caller)):
                self.schedule.note_impossible(fault)
        try:
            reply = await (
                spoiler.kind.spoil(exchange) if spoiler and spoiler.kind.spoil else exchange.take_effect()
            )
        except HangUp:
            await exchange.begin()
            raise
        await exchange.send(reply)
        self.answered.pop(call.place, trio.Event()).set()

    def result_of(self, call: Call, request: str) -> Any:
        """Carry out a call to a tool."""
        detail = {"request": request, "tool": call.place, "key": call.key, "digest": self._digest(call)}
        if call.effect and call.key is not None and (earlier := self._replies.get((call.place, call.key))):
            result, first = earlier
            replay = {"first_for": first["request"], "differs": first["arguments"] != call.arguments}
            self.history.record("tool_replayed", detail | replay, BOUNDARY)
            return result
        tool = self.history.profile.tools.get(call.place, Tool())
        done = self.history.effects(request) if tool.returns_after else {}
        stated = next((value for other, value in tool.returns_after.items() if other in done), tool.returns)
        result = call.guess() if stated is None else with_nonce(stated, self.nonces[request])
        if is_route(call.place) and isinstance(stated, dict) and isinstance(guessed := call.guess(), dict):
            guessed.update(result)  # In place, since a played service remembers what it answered.
            result = guessed
        reference = self.history.reference
        if (call.effect or call.writes) and not (reference and call.place in reference.background):
            self.history.record("effect_committed" if call.effect else "write_committed", detail, BOUNDARY)
        if call.key is not None:
            self._replies[call.place, call.key] = result, {"request": request, "arguments": call.arguments}
        return result

    async def _arrive(self, exchange: OpenCall) -> list[Fault]:
        call, request = exchange.call, exchange.request
        self.clock.stir()
        if self._runs_away(request, call.place):
            self.on_runaway(call.place)
            await trio.sleep_forever()
        self.on_call()
        is_aimed_at = call.place in HANDSHAKES or request == START or conversation_of(request) == FIRST
        at_start = request == START and call.place not in HANDSHAKES
        nth = self.schedule.count(call.place, at_start=at_start) if is_aimed_at else 0
        detail = {"request": request, "to": call.place, "nth": nth, "via": call.via} | _described(call)
        detail |= {"named": bool(self._named_in(call)), "digest": self._digest(call)}
        if call.prompt is None:
            detail["arguments"] = self._kept(call)
        else:
            detail["nonces_of"] = self._named_in(call)
        self.history.record("tool_called" if call.prompt is None else "model_called", detail, BOUNDARY)
        due = partial(self.schedule.due, call.place, nth, call.own_faults, at_start=at_start)
        if call.problem or not nth or not (faults := due()):
            return []
        self.model.is_troubled = True
        await self.before_fault()
        return faults

    def _runs_away(self, request: str, place: str) -> bool:
        """Count a call. A cap on the model's turns bounds the tools too, so each turn counts them afresh."""
        if place == MODEL:
            self._counts[request] = Counter({MODEL: self._counts[request][MODEL]})
        self._counts[request][place] += 1
        self._totals[request] += 1
        clean = self.history.clean(request)
        most = max(self.history.profile.limits.calls, 3 * clean.calls.get(place, 0) if clean else 0)
        return self._counts[request][place] > most or self._totals[request] > CALLS_MAX

    def _request_of(self, call: Call) -> str:
        named = self._named_in(call)
        return self.request if not named or self.request in named else named[-1]

    def _named_in(self, call: Call) -> list[str]:
        request = call.request
        content = (f"{request.path}?{request.query}".encode(errors="replace") + request.body).lower()
        if call.prompt is not None and len(request.body) < call.prompt.tokens * 3:
            # What the model's API remembers is as much a part of the prompt as what it is sent.
            content += "".join(turn.text for turn in call.prompt.chat.turns).encode()
        return [name for name, nonce in self.nonces.items() if name != START and nonce.encode() in content]

    def _digest(self, call: Call) -> str:
        content = msgspec.json.encode([call.request.path, call.arguments], order="sorted")
        content += call.request.body if call.prompt else b""
        for nonce in self.nonces.values():
            content = content.replace(nonce.encode(), b"$nonce")
        return digest(content)[:23]

    def _kept(self, call: Call) -> Any:
        """Only what the profile names, since any other argument may be a credential."""
        tool = self.history.profile.tools.get(call.place, Tool())
        kept = (
            call.arguments
            if tool.expect
            else {k: v for k, v in call.arguments.items() if k in tool.arguments}
        )
        return kept if tool.expect or len(msgspec.json.encode(kept)) <= KEPT_BYTES_MAX else excerpt(kept)

    def _learn_secrets(self, call: Call) -> None:
        texts = {name: value for name, value in call.arguments.items() if isinstance(value, str)}
        for name, value in (*call.request.headers.items(), *texts.items()):
            if is_secret(name, value) and not self.is_an_id(value):
                self._redactor.add(name, value)


def _described(call: Call) -> Json:
    if call.prompt is None:
        facts: Json = {"effect": call.effect, "key": call.key, "bears_token": call.bears_token}
        facts |= {"own_faults": list(call.own_faults)} if call.own_faults else {}
    else:
        chat = call.prompt.chat
        facts = {"messages": len(chat.turns), "tools": len(chat.tools), "tokens": call.prompt.tokens}
        facts["streamed"] = call.prompt.stream
    return facts | {"problem": call.problem}
