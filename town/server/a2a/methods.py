"""A2A's methods over a task board. The name of the method picks the version."""

import uuid
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from protocol.a2a.decode import WireError, decode_message, decode_state, field
from protocol.a2a.encode import encode_result, encode_task
from protocol.a2a.rpc import METHODS, Code, Operation, RpcError
from protocol.a2a.values import ArtifactUpdate, StatusUpdate, Task, Version
from protocol.records import Json
from town.server.a2a.tasks import Job, TaskBoard

_PAGE_SIZE, _PAGE_SIZE_MAX = 50, 100
_BY_NAME = {name: (version, it) for version, names in METHODS.items() for it, name in names.items()}


def look_up(method: str) -> tuple[Version, Operation]:
    if method in _BY_NAME:
        return _BY_NAME[method]
    if "pushnotificationconfig" in method.lower():
        raise RpcError(Code.PUSH_NOTIFICATION_NOT_SUPPORTED, "This agent sends no push notifications.")
    if method in ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"):
        raise RpcError(Code.UNSUPPORTED_OPERATION, "This agent has no extended card.")
    raise RpcError(Code.METHOD_NOT_FOUND, "There is no such method.")


async def call(
    board: TaskBoard, caller: str, version: Version, operation: Operation, params: Any
) -> Json | AsyncIterator[Json]:
    """A result, or a stream of them. Raises `RpcError` or `WireError`, always before a stream begins."""
    if operation == "list":
        return _list(board.tasks_of(caller), params, version)
    if operation in ("send", "stream"):
        return await _send(board, caller, version, operation, params)
    if not (task_id := field(params, "id", "")):
        raise WireError("id is missing")
    job = board.find(caller, task_id)
    if operation == "get":
        return encode_task(_trimmed(job.task, _history_length(params)), version)
    if operation == "cancel":
        return encode_task(board.cancel(job), version)
    if not job.task.running:
        raise RpcError(Code.UNSUPPORTED_OPERATION, "The task has ended. Get it instead.")
    return _updates(board, job, job.task, version)


async def _send(
    board: TaskBoard, caller: str, version: Version, operation: Operation, params: Any
) -> Json | AsyncIterator[Json]:
    message = decode_message(field(params, "message", Json()))
    if version == "0.3":
        # Calls written by hand for 0.3 servers often leave these out, and those servers take them.
        message = replace(message, id=message.id or str(uuid.uuid4()), role="user")
    if not (message.id and message.parts and message.role == "user"):
        raise WireError("the message needs a messageId, the user's role and at least one part")
    wanted = field(params, "configuration", Json())
    wait = field(wanted, "blocking", True) and not field(wanted, "returnImmediately", False)
    history_length = _history_length(wanted)
    job = board.start(caller, message)
    if operation == "stream":
        return _updates(board, job, job.task, version)
    return encode_result(_trimmed(await board.wait(job) if wait else job.task, history_length), version)


async def _updates(board: TaskBoard, job: Job, first: Task, version: Version) -> AsyncIterator[Json]:
    yield encode_result(first, version)
    task = await board.wait(job)
    for artifact in task.artifacts[len(first.artifacts) :]:
        yield encode_result(ArtifactUpdate(task.id, task.context_id, artifact), version)
    yield encode_result(StatusUpdate(task.id, task.context_id, task.status), version)


def _list(tasks: list[Task], params: Any, version: Version) -> Json:
    size, token = field(params, "pageSize", _PAGE_SIZE), field(params, "pageToken", "")
    if not 1 <= size <= _PAGE_SIZE_MAX:
        raise WireError(f"pageSize is not from 1 to {_PAGE_SIZE_MAX}")
    if token and "/" not in token:
        raise WireError("pageToken is not one that this agent gave")
    matching = sorted(_matching(tasks, params), key=_cursor, reverse=True)
    rest = [task for task in matching if not token or _cursor(task) < token]
    page, history_length = rest[:size], _history_length(params)
    if not field(params, "includeArtifacts", False):
        page = [replace(task, artifacts=[]) for task in page]
    return {
        "tasks": [encode_task(_trimmed(task, history_length), version) for task in page],
        "nextPageToken": _cursor(page[-1]) if len(rest) > size else "",
        "pageSize": size,
        "totalSize": len(matching),
    }


def _matching(tasks: list[Task], params: Any) -> list[Task]:
    if context_id := field(params, "contextId", ""):
        tasks = [task for task in tasks if task.context_id == context_id]
    if (state := field(params, "status", "")) not in ("", "TASK_STATE_UNSPECIFIED"):
        if decode_state(state) == "unknown":
            raise WireError("status is not a task state")
        tasks = [task for task in tasks if task.status.state == decode_state(state)]
    if after := field(params, "statusTimestampAfter", ""):
        try:
            since = datetime.fromisoformat(after).timestamp()
        except ValueError:
            raise WireError("statusTimestampAfter is not an ISO 8601 time") from None
        tasks = [task for task in tasks if datetime.fromisoformat(task.status.timestamp).timestamp() >= since]
    return tasks


def _cursor(task: Task) -> str:
    return f"{task.status.timestamp}/{task.id}"


def _history_length(params: Any) -> int:
    if (length := field(params, "historyLength", 1 << 31)) < 0:
        raise WireError("historyLength is negative")
    return length


def _trimmed(task: Task, history_length: int) -> Task:
    return replace(task, history=task.history[-history_length:] if history_length else [])
