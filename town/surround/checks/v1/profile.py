"""A Surround profile: how to start an agent, what to ask it, what stands behind it, and what breaks."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.records import Json
from town.base.shapes import ShapeError
from town.base.text import unknown
from town.evidence.expectations import Expectation
from town.path.profile import PathProfile, Seconds, with_nonce

MODEL = "model"
"""The model's name in faults and events, which no tool may take."""
GIVE_UP = "I could not finish: a tool failed."
"""What the scripted model says once a tool has failed too often."""

Action = Literal[
    "lose_reply", "stall", "fail", "die", "restart", "rate_limit", "broken_call", "retry", "cancel", "kill"
]
TOOL_ACTIONS: tuple[Action, ...] = ("lose_reply", "fail", "restart", "die", "stall")
MODEL_ACTIONS: tuple[Action, ...] = ("rate_limit", "fail", "broken_call", "stall")
CALLER_ACTIONS: tuple[Action, ...] = ("retry", "cancel", "kill")
"""What Town does to the agent from the front, while it holds the reply to a call."""

ArgumentType = Literal["string", "integer", "number", "boolean", "array", "object"]

_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_ROUTE = re.compile(r"(GET|POST|PUT|PATCH|DELETE) +((?:/(?:[\w.~-]*|\{[a-z_]\w*\}))+)", re.ASCII | re.I)
# `"error": null` and `isError=False` report a success.
_FAILURE_WORDS = re.compile(
    r"(error|exception|fail|timed out|timeout|unavailable|unable|refused|invalid|unknown tool|try again"
    r"|could not|couldn't|cannot|can't|sorry)(?!\w*\W{1,5}(null|none|false|0|\[\]|\{\}|\"\"|'')(?!\w))",
    re.I,
)
_TROUBLE_WORDS = re.compile(
    r"\b(no|not|nothing|never|\w+n['\u2019]t|down|offline|outage|busy|later|retry|problems?|trouble|wrong"
    r"|gave up|declined|denied|rejected|aborted|unreachable|unsuccessful|unfortunately|apolog\w+)\b",
    re.I,
)


def reads_as_failure(text: str, *, is_unexpected: bool = False) -> bool:
    """An answer that is already known not to be the expected one needs only a hint of trouble."""
    return bool(_FAILURE_WORDS.search(text) or (is_unexpected and _TROUBLE_WORDS.search(text)))


class Tool(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A tool that Town plays, over MCP and over plain HTTP."""

    description: str = ""
    arguments: dict[str, ArgumentType] = {}
    optional: list[str] = []
    """The arguments that a call may leave out."""
    returns: Any = msgspec.field(default_factory=lambda: {"ok": True})
    returns_after: Json = {}
    """By the name of a tool: the result once that tool has taken effect for the same request."""
    effect: bool = False
    """Whether a call changes the world. Each request must cause one such change."""
    idempotency_key: str = ""
    """An argument or an HTTP header. A call that repeats its value gets the first reply, with no effect."""
    http: str = ""
    """A method and a path, such as `GET /orders/{order}`. By default, a POST to the tool's name."""

    def __post_init__(self) -> None:
        if self.http and not _ROUTE.fullmatch(self.http):
            raise ShapeError(("http",), "write a method and a path, as in GET /orders/{order}.")
        in_path = re.findall(r"\{(\w+)\}", self.http)
        for key, names in (("optional", self.optional), ("http", in_path)):
            if strangers := [name for name in names if name not in self.arguments]:
                raise ShapeError((key,), unknown("argument", strangers[0], self.arguments))
        if len(set(in_path)) < len(in_path):
            raise ShapeError(("http",), "an argument is named twice. Keep one.")
        if self.idempotency_key and not self.effect:
            raise ShapeError(("idempotency_key",), "the tool has no effect to repeat. Add effect: true.")

    def route(self, name: str) -> tuple[str, str]:
        method, path = (self.http or f"POST /{name}").split()
        return method.upper(), path

    @property
    def required(self) -> list[str]:
        return [name for name in self.arguments if name not in (*self.optional, self.idempotency_key)]


class Step(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One turn of the scripted model: it calls a tool, or it says something."""

    call: str = ""
    arguments: Json = {}
    succeeds_if: Expectation | None = None
    """What the tool's result must be. By default, text that does not read as a failure."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 1
    say: str | Json | None = None
    when: Expectation | None = None
    """Takes the step out of the order: it answers any prompt whose last message meets this."""

    def __post_init__(self) -> None:
        if bool(self.call) == (self.say is not None):
            raise ShapeError((), 'a step needs either "call" or "say".')


class Fault(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    action: Action
    at: str = ""
    """A tool, or `model`. Only `retry` may leave it out: the caller then loses the answer."""
    nth: Annotated[int, Meta(ge=1)] = 1
    """Which call to it, counting from 1."""
    lasting: bool = False
    """Whether later calls meet the fault too, until the agent has answered."""

    def __post_init__(self) -> None:
        fitting = (*(MODEL_ACTIONS if self.at == MODEL else TOOL_ACTIONS), *CALLER_ACTIONS)
        if not self.at and self.action != "retry":
            raise ShapeError((), f'"at" is missing. Name a tool, or {MODEL}.')
        if self.action not in fitting:
            target = "the model" if self.at == MODEL else "a tool"
            raise ShapeError(("action",), f"{target} has no such fault. Use one of: {', '.join(fitting)}.")
        if self.lasting and self.action in (*CALLER_ACTIONS, "restart", "die"):
            raise ShapeError(("lasting",), f"{self.action} happens once. Leave this out.")
        if not self.at and self.nth != 1:
            raise ShapeError(("nth",), 'it counts the calls to a tool or the model. Add "at".')

    def __str__(self) -> str:
        if not self.at:
            return "the caller loses the answer and sends its message again"
        who = "the model" if self.at == MODEL else self.at
        call = f"call {self.nth}{' and every later one' * self.lasting}"
        return _STORIES[self.action].format(who=who, call=call)


_STORIES: dict[Action, str] = {
    "lose_reply": "{who} carries out {call}, and its reply is lost",
    "stall": "{who} never answers {call}",
    "fail": "{who} fails {call}",
    "die": "the tool server dies during {call} to {who}",
    "restart": "the tool server restarts during {call} to {who}",
    "rate_limit": "{who} answers 429 to {call}",
    "broken_call": "{who} answers {call} with a broken tool call",
    "retry": "the caller sends its message again during {call} to {who}",
    "cancel": "the caller cancels during {call} to {who}",
    "kill": "the agent is killed before the reply to {call} to {who}",
}


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    start_seconds: Seconds = 60.0
    answer_seconds: Seconds = 10.0
    """How long the caller waits for each answer or error."""
    recovery_seconds: Seconds = 1.0
    """How long, once the faults are over, the caller goes on asking an agent that still fails."""


class SurroundProfile(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, dict=True):
    """`$nonce` stands for a value that is new for each request."""

    format: Literal[1] = 1
    name: str = ""
    """By default, the file's."""
    description: str = ""
    command: str = ""
    directory: str = "."
    """Where the command runs, from the profile's folder."""
    env: dict[str, str | int] = {}
    """`$mcp`, `$http`, `$model`, `$port` and `$state` are filled in, here and in the command."""
    a2a_path: Annotated[str, Meta(pattern=r"^(/[\w./~-]*)?$")] = ""
    """Where the agent is, if not at the root of its server."""
    request: str | Json | list[Any]
    send_as: Literal["text", "data"] = "text"
    expect: Expectation | None = None
    """What an answer that reports success must be."""
    admits_failure: Expectation | None = None
    """What a completed answer that reports a failure is. By default, text that reads as one."""
    tools: dict[str, Tool] = {}
    model: list[Step] = []
    faults: Annotated[list[Fault], Meta(max_length=100)] = []
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if with_nonce(self.exchange.request, "") == self.request:
            raise ShapeError(("request",), "Town tells requests apart by their nonces. Add $nonce.")
        if not self.tools and not self.model:
            raise ShapeError((), 'nothing stands behind the agent. Add "tools" or "model".')
        self._check_tools()
        in_order = [step for step in self.model if step.when is None]
        if self.model and [step.say is not None for step in in_order] != [False] * (len(in_order) - 1) + [
            True
        ]:
            raise ShapeError(("model",), 'a script is any number of "call" steps and then one "say".')
        places = [*self.tools, *([MODEL] if self.model else [])]
        for index, fault in enumerate(self.faults):
            if fault.at and fault.at not in places:
                raise ShapeError(("faults", index, "at"), unknown("place", fault.at, places))

    def _check_tools(self) -> None:
        routes, with_effect = {"/mcp": "MCP"}, self.tools_with_effect
        for name, tool in self.tools.items():
            if name == MODEL or not _TOOL_NAME.fullmatch(name):
                problem = f'a name is up to 64 letters, digits and ._-, and not "{MODEL}". Rename the tool.'
                raise ShapeError(("tools", name), problem)
            if strangers := [other for other in tool.returns_after if other not in with_effect]:
                problem = unknown("tool with an effect", strangers[0], with_effect)
                raise ShapeError(("tools", name, "returns_after"), problem)
            method, path = tool.route(name)
            if other := routes.get(path) or routes.get(f"{method} {path}"):
                raise ShapeError(("tools", name), f'{other} is served at {path}. Give another "http".')
            routes[f"{method} {path}"] = name

    @property
    def tools_with_effect(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool.effect]

    @cached_property
    def exchange(self) -> PathProfile:
        """The part that a Path profile would say."""
        return PathProfile(request=self.request, send_as=self.send_as, expect=self.expect or Expectation())

    def record(self) -> Json:
        """As a bundle holds it. The command and its environment may hold secrets, so they are left out."""
        whole: Json = msgspec.to_builtins(self)
        return {key: value for key, value in whole.items() if key not in ("command", "directory", "env")}
