"""A Surround profile: how to start an agent, what to ask it, what stands behind it, and what breaks."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.records import Json
from town.base.shapes import ShapeError, fit
from town.base.text import unknown
from town.evidence.expectations import Expectation
from town.path.profile import Seconds
from town.surround.faults import HANDSHAKES, MODEL, Fault

ArgumentType = Literal["string", "integer", "number", "boolean", "array", "object"]
Content = str | Json | list[Any]

ANSWER_SECONDS = 10.0

_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_ROUTE = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE) +([^/\s]*)((?:/(?:[^/\s{}]|\{[a-z_]\w*\})*)+)", re.I)
_REACH = re.compile(r"([\w.-]+|\[[\da-f:]+\])(?::(\d{1,5}))?", re.ASCII | re.I)


class _Keys(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Tool(_Keys, frozen=True):
    """Something that the agent calls. Its name is a word, or a route such as `POST shop.test/refunds`."""

    description: str = ""
    arguments: dict[str, ArgumentType] = {}
    optional: list[str] = []
    """The arguments that a call may leave out."""
    returns: Any = None
    returns_after: Json = {}
    """By the name of a tool: the result once that tool has taken effect for the same request."""
    effect: bool | None = None
    """Whether a call changes the world. For a route Town guesses, and otherwise it does not."""
    idempotency_key: str | Literal[False] | None = None
    """An argument or a header. A call that repeats its value gets the first reply, with no effect."""
    http: str = ""
    """A method and a path, such as `GET /orders/{order}`. By default, a POST to the tool's name."""
    times: Annotated[int, Meta(ge=0)] | None = None
    """How often it takes effect for a request that succeeds. By default, as often as in the clean run."""
    expect: Expectation | None = None
    """What the arguments of every call must be."""
    undoes: str = ""
    """The tool whose effect this one takes back."""
    price: Annotated[float, Meta(ge=0, le=1e9)] = 0
    """In dollars. With it, the tool asks to be paid by x402."""

    def __post_init__(self) -> None:
        if self.http and not _ROUTE.fullmatch(self.http):
            raise ShapeError(("http",), "write a method and a path, as in GET /orders/{order}.")
        in_path = re.findall(r"\{(\w+)\}", self.http)
        for key, names in (("optional", self.optional), ("http", in_path)):
            if strangers := [name for name in names if name not in self.arguments]:
                raise ShapeError((key,), unknown("argument", strangers[0], self.arguments))
        if len(set(in_path)) < len(in_path):
            raise ShapeError(("http",), "an argument is named twice. Keep one.")

    def route(self, name: str) -> tuple[str, str, str]:
        """Its method, its host if only one serves it, and its path."""
        found = _ROUTE.fullmatch(self.http or (name if is_route(name) else f"POST /{name}"))
        assert found is not None
        return found[1].upper(), found[2].lower(), found[3]

    @property
    def required(self) -> list[str]:
        return [name for name in self.arguments if name not in (*self.optional, self.idempotency_key)]

    @property
    def states_an_effect(self) -> bool:
        return bool(self.effect or self.undoes or self.times is not None)


def is_route(name: str) -> bool:
    return _ROUTE.fullmatch(name) is not None


class Step(_Keys, frozen=True):
    """One turn of the scripted model: it calls a tool, or it says something."""

    call: str = ""
    arguments: Json = {}
    succeeds_if: Expectation | None = None
    """What the tool's result must be. By default, like its result in the clean run."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 1
    say: str | Json | None = None
    when: Expectation | None = None
    """Takes the step out of the order: it answers any prompt whose last message meets this."""

    def __post_init__(self) -> None:
        if bool(self.call) == (self.say is not None):
            raise ShapeError((), 'a step needs either "call" or "say".')


class Call(_Keys, frozen=True):
    """A call to a web server (`post`) or to an MCP server (`mcp`)."""

    post: Annotated[str, Meta(pattern="^(/.*)?$")] = ""
    body: Any = None
    headers: dict[str, str] = {}
    answer: str = ""
    """A dotted path to the answer in the reply."""
    poll: Annotated[str, Meta(pattern="^(/.*)?$")] = ""
    until: Json | None = None
    """The fields of a finished job, or a whole `expect`."""
    mcp: str = ""
    arguments: Json = {}

    def __post_init__(self) -> None:
        if bool(self.post) == bool(self.mcp):
            raise ShapeError((), 'a call needs either "post" or "mcp".')
        if bool(self.poll) != bool(self.until):
            raise ShapeError((), 'give both "poll" and "until", as in until: {status: done}.')
        try:
            self.finished()
        except ShapeError as error:
            raise ShapeError(("until",), str(error)) from None

    def finished(self) -> Expectation | None:
        if self.until is None:
            return None
        is_whole = self.until.keys() <= set(Expectation.__struct_fields__)
        return fit(self.until if is_whole else {"fields": self.until}, Expectation)


Calling = Literal["command", "a2a"] | Call


class Turn(_Keys, frozen=True):
    """One request of a conversation."""

    request: Content = ""
    call: Calling | None = None
    """By default, the profile's."""
    expect: Expectation | None = None
    effects: Literal["any", "none"] = "any"


def _way_of(turn: Turn) -> str:
    return ("post" if turn.call.post else "mcp") if isinstance(turn.call, Call) else str(turn.call)


class Observed(_Keys, frozen=True):
    """An effect that Town does not host, as a count that rises."""

    sqlite: str = ""
    query: str = ""
    """It gives the count, or a row for each effect. By default, the rows of every table."""
    command: str = ""
    times: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if bool(self.sqlite) == bool(self.command) or (self.command and self.query):
            raise ShapeError((), 'give either "sqlite" with its "query", or a "command" that prints a count.')


class Limits(_Keys, frozen=True):
    """All but `start_seconds` are in the time that the agent waits, which Town skips where it can."""

    start_seconds: Seconds = 60.0
    answer_seconds: Seconds | None = None
    """If given, a later answer is a failure. Otherwise one after 10 s is a risk."""
    recovery_seconds: Seconds | None = None
    """How long, once the faults are over, the caller goes on asking an agent that still fails."""
    horizon_seconds: Seconds = 7200.0
    """How long Town waits for an answer, and then watches for late calls."""
    calls: Annotated[int, Meta(ge=1, le=2000)] = 110
    """More calls than this to the model for one request, or to a tool with none to the model between, are a
    loop with no end. The default leaves an agent whose cap is 100 turns room for retries and a last word."""


class SurroundProfile(_Keys, frozen=True, kw_only=True, dict=True):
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
    agents: dict[str, str] = {}
    """The commands of other servers of yours that the agent calls, by host name."""
    call: Calling = "a2a"
    a2a_path: Annotated[str, Meta(pattern=r"^(/[\w./~-]*)?$")] = ""
    """Where the agent is, if not at the root of its server."""
    request: Content = ""
    turns: Annotated[list[Content], Meta(max_length=50)] = []
    """Requests in one conversation, each as text or with the keys of a turn."""
    send_as: Literal["text", "data"] = "text"
    expect: Expectation | None = None
    """What a last answer that reports success must be."""
    admits_failure: Expectation | None = None
    """What an answer that reports a failure is. By default, one that is unlike the clean run's."""
    tools: dict[str, Tool] = {}
    openapi: str = ""
    """A document from which undeclared services get their answers."""
    recording: str = ""
    """A file from `town record`, or a HAR file, from which services and the model get their answers."""
    model: list[Step] = []
    improvise: list[str] | None = None
    """The tools that the model may call when it has no script. By default, all that it is offered."""
    observe: dict[str, Observed] = {}
    reach: list[str] = []
    """The real servers that the agent may dial, as HOST or HOST:PORT."""
    seal: Literal["kernel", "hooks", "none"] = "kernel"
    """The strongest to use. `none` also lets a program run that no seal can hold."""
    speed_up: bool = True
    """Whether to use warm starts, and to skip the time that the agent waits."""
    faults: Annotated[list[Fault], Meta(max_length=100)] = []
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.request != "" and self.turns:
            raise ShapeError(("turns",), 'give either "request" or "turns".')
        for index, turn in enumerate(self.conversation):
            if turn.call == "a2a" and turn.request == "":
                at = ("turns", index) if self.turns else ()
                raise ShapeError(at, '"request" is missing. Add it, or say how to "call" the agent.')
            first, own = _way_of(self.conversation[0]), _way_of(turn)
            if own != first and (own != "post" or first == "command"):
                problem = (
                    f'the first turn calls the agent by "{first}", so this one cannot call it by "{own}".'
                )
                raise ShapeError(("turns", index), problem)
        for index, text in enumerate(self.reach):
            if not _REACH.fullmatch(text.strip()):
                raise ShapeError(("reach", index), "write HOST or HOST:PORT, with no scheme or path.")
        self._check_tools()
        in_order = [step.say is not None for step in self.model if step.when is None]
        if self.model and in_order != [False] * (len(in_order) - 1) + [True]:
            raise ShapeError(("model",), 'a script is any number of "call" steps and then one "say".')

    def _check_tools(self) -> None:
        routes = {"/mcp": "MCP"}
        with_effect = [name for name, it in self.tools.items() if it.states_an_effect or is_route(name)]
        for name, tool in self.tools.items():
            if name in (MODEL, *HANDSHAKES) or not (_TOOL_NAME.fullmatch(name) or is_route(name)):
                problem = f'a name is a route, or up to 64 letters, digits and ._-, and not "{MODEL}".'
                raise ShapeError(("tools", name), f"{problem} Rename the tool.")
            if tool.idempotency_key and name not in with_effect:
                problem = "the tool has no effect to repeat. Add effect: true."
                raise ShapeError(("tools", name, "idempotency_key"), problem)
            for key, others in (("returns_after", [*tool.returns_after]), ("undoes", [tool.undoes])):
                if strangers := [it for it in others if it and it not in with_effect and not is_route(it)]:
                    problem = unknown("tool with an effect", strangers[0], with_effect)
                    raise ShapeError(("tools", name, key), problem)
            method, host, path = tool.route(name)
            if other := routes.get(host + path) or routes.get(f"{method} {host}{path}"):
                raise ShapeError(("tools", name), f'{other} is served at {path}. Give another "http".')
            routes[f"{method} {host}{path}"] = name

    @cached_property
    def conversation(self) -> list[Turn]:
        """Its turns, each with its call."""
        turns = []
        for index, said in enumerate(self.turns or [{"request": self.request}]):
            try:
                turn = fit(said if isinstance(said, dict) else {"request": said}, Turn)
            except ShapeError as error:
                raise ShapeError(("turns", index, *error.path), str(error)) from None
            turns.append(msgspec.structs.replace(turn, call=turn.call or self.call))
        turns[-1] = msgspec.structs.replace(turns[-1], expect=turns[-1].expect or self.expect)
        return turns

    @property
    def reached(self) -> list[tuple[str, int]]:
        """Hosts and ports, with 0 for any."""
        matches = filter(None, (_REACH.fullmatch(text.strip().lower()) for text in self.reach))
        hosts = [(found[1].strip("[]"), int(found[2] or 0)) for found in matches]
        return [("localhost" if host in ("127.0.0.1", "::1") else host, port) for host, port in hosts]

    def record(self) -> Json:
        """As a bundle holds it. Commands, variables and headers may hold secrets, so they are left out."""
        whole: Json = msgspec.json.decode(msgspec.json.encode(self))
        for part in (whole, *whole.get("turns", ())):
            if isinstance(part, dict) and isinstance(part.get("call"), dict):
                part["call"].pop("headers", None)
        for observed in whole.get("observe", {}).values():
            observed.update({"command": "COMMAND"} if "command" in observed else {})
        return {
            key: value for key, value in whole.items() if key not in ("command", "directory", "env", "agents")
        }
