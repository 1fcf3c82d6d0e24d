"""What stands behind the agent, on no wire in particular: its tools, its model, and their faults."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import trio

from protocol.canonical import canonical_bytes, digest, fingerprint
from protocol.records import Json
from town.agents.models.chat import Assistant, Turn
from town.base.text import excerpt
from town.evidence.expectations import Expectation, Rule
from town.path.probe import Probe
from town.path.profile import with_nonce
from town.surround.checks.v1.ledger import FIRST
from town.surround.checks.v1.profile import (
    CALLER_ACTIONS,
    MODEL,
    Action,
    Fault,
    SurroundProfile,
    Tool,
)
from town.surround.script import broken_turn, next_turn

CALLS_MAX = 2000
"""For one request. Later calls get no answer, so a retry loop with no end cannot fill the ledger."""

_START = "start"
_OBSERVER = "town-backstage"
_ARGUMENT_BYTES_KEPT = 4096


class Dropped(Exception):
    """The call's connection must be closed with no reply."""


class Declined(Exception):
    """The call must be answered with this error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Backstage:
    def __init__(self, profile: SurroundProfile, probe: Probe) -> None:
        self.profile = profile
        self.tools_up = True
        self.on_tools_lost: Callable[[], None] = lambda: None
        """The server's hook: it drops every connection to the tools, and forgets their sessions."""
        self.interfere: Callable[[Action], Awaitable[None]] = _nothing
        """The caller's hook, awaited while a reply is held."""
        self.fired: set[int] = set()
        self.anonymous_calls = 0
        """Calls that held no nonce, and so were put down to the request in progress."""
        self._probe = probe
        # An agent may call its tools or its model before it is asked anything.
        self._nonces = {_START: secrets.token_hex(5)}
        self._calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._strays = 0
        self._armed = dict(enumerate(profile.faults))
        self._lasting: dict[str, Action] = {}
        self._replies: dict[tuple[str, str], Any] = {}
        self._done: set[tuple[str, str]] = set()
        self._lifted = trio.Event()

    def begin(self, request: str, nonce: str) -> None:
        """Calls now belong to this request, unless they name an earlier one. Only the first meets faults."""
        self._nonces[request] = nonce
        if request != FIRST:
            self._armed.clear()
            self.lift()

    def lift(self) -> None:
        """End every stall and outage."""
        self.tools_up = True
        self._lasting.clear()
        self._lifted.set()
        self._lifted = trio.Event()

    def fire(self, at: str, nth: int = 1) -> list[Action]:
        """The faults that are due. A call can be spoiled in only one way, so a second waits for the next."""
        actions = [self._lasting[at]] if at in self._lasting else []
        for index, fault in list(self._armed.items()):
            spoiled = fault.action not in CALLER_ACTIONS and not set(actions) <= set(CALLER_ACTIONS)
            if fault.at == at and fault.nth <= nth and not spoiled:
                actions.append(fault.action)
                self._note_fired(index, fault)
        return actions

    async def call_tool(self, name: str, arguments: Json, headers: Mapping[str, str], via: str) -> Any:
        """The tool's result. Raises `Declined` or `Dropped`."""
        tool = self.profile.tools[name]
        self._check(name, tool, arguments)
        key = arguments.get(tool.idempotency_key) or headers.get(tool.idempotency_key.lower())
        key = fingerprint(key) if tool.idempotency_key and key else None
        # Undeclared arguments may be the agent's credentials.
        declared = {word: value for word, value in arguments.items() if word in tool.arguments}
        kept = declared if len(canonical_bytes(declared)) <= _ARGUMENT_BYTES_KEPT else excerpt(declared)
        detail = {"via": via, "arguments": kept, "key": key}
        request, actions = await self._arrive("tool_called", name, canonical_bytes(arguments), detail)
        if "die" in actions:
            self.tools_up = False
        served = not {"stall", "fail", "die", "restart"} & set(actions)
        result = self._carry_out(name, tool, request, key) if served else None
        try:
            await self._hold(actions)
        finally:
            # Any sooner would free the agent to make a call that crosses a cancel on its way.
            if "die" in actions or "restart" in actions:
                self.on_tools_lost()
        if "fail" in actions:
            raise Declined(503, "Error: the service is unavailable. Try again later.")
        if not served or "lose_reply" in actions:
            raise Dropped
        return result

    async def call_model(self, turns: Sequence[Turn], body: bytes) -> Assistant:
        """The model's next turn. Raises `Declined` or `Dropped`."""
        detail = {"messages": len(turns), "digest": digest(body), "nonces_of": self._named_in(body)}
        request, actions = await self._arrive("model_called", MODEL, body, detail)
        await self._hold(actions)
        if "stall" in actions:
            raise Dropped
        if "rate_limit" in actions:
            raise Declined(429, "Rate limit reached. Try again shortly.")
        if "fail" in actions:
            raise Declined(500, "The server had an error while processing the request.")
        turn = next_turn(self.profile.model, turns, self._nonces[request])
        return broken_turn(self.profile.model, turn) if "broken_call" in actions else turn

    def stray(self, status: int, problem: str) -> Declined:
        """Record a call that Town cannot serve, which is most often a mistake in the profile."""
        self._strays += 1
        if self._strays <= CALLS_MAX:
            self._record("stray_call", {"problem": problem})
        return Declined(status, f"Error: {problem}")

    def crashed(self, error: Exception) -> Declined:
        """Record a bug of Town's own, which must not be taken for the agent's."""
        self._record("town_driver_error", {"error": type(error).__name__})
        return Declined(500, "Error: Town failed.")

    def _check(self, name: str, tool: Tool, arguments: Json) -> None:
        given = [word for word in tool.arguments if word in tool.required or arguments.get(word) is not None]
        shape = Expectation({word: Rule(type=tool.arguments[word]) for word in given})
        for mismatch in shape.mismatches(arguments):
            raise self.stray(400, f"{name} needs {mismatch.expected}, and got {mismatch.seen}.")

    def _named_in(self, content: bytes) -> list[str]:
        content = content.lower()
        return [name for name, nonce in self._nonces.items() if name != _START and nonce.encode() in content]

    async def _arrive(self, kind: str, to: str, content: bytes, detail: Json) -> tuple[str, list[Action]]:
        named = self._named_in(content)
        self.anonymous_calls += not named
        request = (named or list(self._nonces))[-1]
        if self._calls[request].total() >= CALLS_MAX:
            await trio.sleep_forever()
        self._calls[request][to] += 1
        nth = self._calls[request][to]
        self._record(kind, {"request": request, "to": to, "nth": nth} | detail)
        return request, self.fire(to, nth) if request == FIRST else []

    def _carry_out(self, name: str, tool: Tool, request: str, key: str | None) -> Any:
        if key is not None and (name, key) in self._replies:
            self._record("tool_replayed", {"request": request, "tool": name, "key": key})
            return self._replies[name, key]
        changed = (value for other, value in tool.returns_after.items() if (request, other) in self._done)
        result = with_nonce(next(changed, tool.returns), self._nonces[request])
        if tool.effect:
            self._done.add((request, name))
            self._record("effect_committed", {"request": request, "tool": name, "key": key})
        if key is not None:
            self._replies[name, key] = result
        return result

    async def _hold(self, actions: list[Action]) -> None:
        lifted = self._lifted
        for action in actions:
            if action in CALLER_ACTIONS:
                await self.interfere(action)
        if "stall" in actions:
            await lifted.wait()

    def _note_fired(self, index: int, fault: Fault) -> None:
        del self._armed[index]
        self.fired.add(index)
        if fault.lasting:
            self._lasting[fault.at] = fault.action
        self._probe.record("fault_fired", {"index": index, "fault": fault}, observer="town")

    def _record(self, kind: str, detail: Json) -> None:
        self._probe.record(kind, detail, observer=_OBSERVER)


async def _nothing(action: Action) -> None:
    """No request is in progress yet."""


@dataclass(frozen=True)
class Addresses:
    http: str
    mcp: str
    model: str


class Servers(Protocol):
    """The backstage on loopback ports. `town.surround.served` provides it, from the layer above."""

    @property
    def addresses(self) -> Addresses:
        """They take connections at once, and answer them after `open_doors`."""

    async def open_doors(self, *, with_mcp: bool) -> None:
        """Load the web server. That is slow, so the agent is started first."""
