"""An A2A peer, at any address and in either version. It finishes each task that it is given."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from protocol.a2a import rpc
from protocol.a2a.cards import CARD_PATHS, Identity, Skill, build_card
from protocol.a2a.decode import WireError, decode_message, field
from protocol.a2a.encode import encode_result, encode_task
from protocol.a2a.values import (
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    State,
    Status,
    StatusUpdate,
    Task,
    Update,
    Version,
)
from protocol.canonical import fingerprint
from protocol.records import Json
from town.surround.faults.action import HangUp
from town.surround.wires.call import Call
from town.surround.wires.http import Http, refusal
from town.surround.wires.messages import Request, Response, event_stream, json_response
from town.surround.wires.models.wire import data_event, fields_of
from town.version import __version__

_OPERATIONS = {name: (version, it) for version, names in rpc.METHODS.items() for it, name in names.items()}
_SKILL = Skill("help", "Help", "Does what it is asked.", ["general"])
_IDENTITY = Identity("peer", "An agent that does what it is asked.", __version__, [_SKILL])
_NEW_ADDRESS, _DEAD_HOST = "/moved", "gone.invalid"
_ENDINGS: dict[str, tuple[State, str]] = {
    "task_fails": ("failed", "Sorry, I was unable to do that."),
    "task_asks": ("input-required", "Before I start: which account is this for?"),
}


class A2a:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._tasks: dict[str, Task] = {}
        self._has_moved: dict[str, bool] = {}
        """For each peer whose card has been read, by its address."""

    def read(self, request: Request) -> Call | Response | None:
        if request.host == _DEAD_HOST:
            raise HangUp
        if request.method == "GET" and request.path.endswith(CARD_PATHS):
            return self._card(request)
        message = fields_of(request) if b'"jsonrpc"' in request.body else {}
        if (known := _OPERATIONS.get(str(message.get("method")))) is None:
            return None
        (version, operation), path = known, request.path.removesuffix(_NEW_ADDRESS).rstrip("/")
        replies, peer = _Replies(message.get("id"), version, operation), request.origin + path
        plain = self._http.read(msgspec.structs.replace(request, path=path or "/"))
        assert isinstance(plain, Call)
        call = replace(plain, via="a2a", request=request, problem="")
        if self._has_moved.get(peer) and not request.path.endswith(_NEW_ADDRESS):
            return replace(call, effect=False, key=None, encode=lambda _: _gone())
        try:
            params = field(message, "params", Json())
            if operation in ("send", "stream"):
                return self._send(call, params, replies, peer)
            return self._about_task(call, field(params, "id", ""), replies)
        except WireError as error:
            return replies.error(rpc.Code.INVALID_PARAMS, f"The message is malformed: {error}.")

    def forget(self) -> None:
        """Its tasks are kept through a restart."""

    def _card(self, request: Request) -> Call:
        peer = request.origin + request.path.rpartition("/.well-known/")[0]
        address = peer + (_NEW_ADDRESS if self._has_moved.setdefault(peer, False) else "/")
        card = partial(build_card, _IDENTITY, with_old_fields=True)
        broken = {
            name: it for name, it in card(address).items() if name not in ("url", "supportedInterfaces")
        }
        return Call(
            place="agent-card",
            via="a2a",
            request=request,
            encode=json_response,
            refuse=refusal,
            guess=partial(card, address),
            own_faults={
                "wrong_card": lambda: json_response(card(f"http://{_DEAD_HOST}/")),
                "broken_card": partial(json_response, broken),
            },
        )

    def _send(self, call: Call, params: Json, replies: "_Replies", peer: str) -> Call:
        message, wishes = (
            decode_message(field(params, "message", Json())),
            field(params, "configuration", Json()),
        )
        waits = not wishes.get("returnImmediately") and wishes.get("blocking") is not False
        text = " ".join(it.text for it in message.parts if it.text)
        arguments = {"text": text, "data": [it.data for it in message.parts if it.data is not msgspec.UNSET]}
        key = fingerprint([message.id, msgspec.json.encode(arguments).decode()])
        task_id, tool = message.task_id or f"task-0{key[-16:]}", self._http.tool_at(call.place)

        def end(status: Status, *artifacts: Artifact) -> Response:
            self._tasks[task_id] = Task(
                task_id, message.context_id or f"talk-0{key[-16:]}", status, [*artifacts]
            )
            return replies.task(self._tasks[task_id], waits=waits)

        def complete(value: Any) -> Response:
            part = Part(text=value) if isinstance(value, str) else Part(data=value)
            return end(Status("completed"), Artifact(f"{task_id}-result", [part]))

        def stop(state: State, said: str) -> Response:
            return end(Status(state, Message(f"{task_id}-note", [Part(said)], "agent")))

        def move() -> Response:
            self._has_moved[peer] = True
            return _gone()

        own = {name: partial(stop, *ending) for name, ending in _ENDINGS.items()}
        return replace(
            call,
            arguments=arguments,
            key=key if message.id and tool.idempotency_key is None else call.key,
            guess=lambda: f"Done: {text}".removesuffix(": "),
            encode=complete,
            own_faults=own | ({"peer_moves": move} if peer in self._has_moved else {}),
        )

    def _about_task(self, call: Call, task_id: str, replies: "_Replies") -> Call | Response:
        if replies.operation == "list":
            tasks = [encode_task(it, replies.version) for it in self._tasks.values()]
            return replies.result({"tasks": tasks, "nextPageToken": "", "totalSize": len(tasks)})
        if (task := self._tasks.get(task_id)) is None:
            return replies.error(rpc.Code.TASK_NOT_FOUND, "There is no such task.")
        if replies.operation == "cancel":
            if task.status.state != "input-required":
                return replies.error(rpc.Code.TASK_NOT_CANCELABLE, "The task has ended.")
            task = self._tasks[task_id] = msgspec.structs.replace(task, status=Status("canceled"))
        # Named as A2A's REST binding has it, so that looking at a task is a place of its own.
        place = f"GET {call.request.host}/tasks/{{id}}"
        return replace(
            call, place=place, effect=False, key=None, guess=dict, encode=lambda _: replies.task(task)
        )


class _Replies:
    def __init__(self, call_id: object, version: Version, operation: rpc.Operation) -> None:
        self.version, self.operation, self._id = version, operation, call_id

    def task(self, task: Task, *, waits: bool = True) -> Response:
        begun = Task(task.id, task.context_id, Status("working"))
        if self.operation == "send":
            return self.result(encode_result(task if waits else begun, self.version))
        if self.operation not in ("stream", "subscribe"):
            return self.result(encode_task(task, self.version))
        updates: list[Update] = [
            begun,
            *(ArtifactUpdate(task.id, task.context_id, it) for it in task.artifacts),
        ]
        updates.append(StatusUpdate(task.id, task.context_id, task.status))
        return event_stream(
            [data_event(rpc.success(self._id, encode_result(it, self.version))) for it in updates], 1
        )

    def result(self, result: Json) -> Response:
        return json_response(rpc.success(self._id, result))

    def error(self, code: rpc.Code, message: str) -> Response:
        return json_response(rpc.refusal(self._id, rpc.RpcError(code, message)))


def _gone() -> Response:
    return json_response({"detail": "Not Found"}, 404)
