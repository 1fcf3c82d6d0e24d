"""Running a task over A2A. A message holds the request as JSON, and the artifact holds the result."""

import json

import msgspec
import trio
from quart import Blueprint
from werkzeug.datastructures import Headers

from protocol.a2a.cards import Identity, Skill
from protocol.a2a.values import Message, Part
from protocol.access import Principal
from protocol.envelopes import Call
from protocol.operations.tasks import RUN_TASK
from protocol.refusals import Refused
from town.evidence.answers import value_of
from town.server.a2a import Denied, Endpoint, Handler, TaskBoard, Unfinished
from town.server.bearer import bearer_in
from town.service.assembly import Services
from town.service.dispatcher import Caller
from town.version import __version__

_EXAMPLE = '{"agent": "scout", "fn_name": "answer_it", "kind": "constant"}'


class TaskAgent(Handler):
    identity = Identity(
        "Town",
        "Runs small sandboxed programs, and keeps what they learn as signed facts.",
        __version__,
        [Skill("run_task", "Run a task", RUN_TASK.summary, ["atp", "atl"], [_EXAMPLE])],
        bearer_auth=True,
    )

    def __init__(self, services: Services) -> None:
        self._services = services

    async def authenticate(self, headers: Headers) -> str:
        try:
            return (await self._services.keys.identify(bearer_in(headers))).identity
        except Refused as refusal:
            raise Denied(refusal.kind.status, refusal.reason) from None

    async def perform(self, caller: str, message: Message) -> list[Part]:
        request = value_of(message.parts)
        if not isinstance(request, dict):
            raise Unfinished(f"Send the task as one JSON object, as in {_EXAMPLE}.")
        call = Call.carrying(0, RUN_TASK.name, json.dumps(request).encode())
        (reply,) = await self._services.dispatcher.dispatch(Caller(principal=Principal(caller)), [call])
        try:
            return [Part(data=msgspec.to_builtins(RUN_TASK.answer(reply)))]
        except Refused as refusal:
            ran = refusal.code == "task_failed" or refusal.kind.status >= 500
            raise Unfinished(str(refusal), "failed" if ran else "rejected") from None


def task_agent_routes(services: Services, nursery: trio.Nursery) -> Blueprint:
    board = TaskBoard(TaskAgent(services), nursery)
    return Endpoint(board, "/a2a", public_url=services.settings.public_url).blueprint()
