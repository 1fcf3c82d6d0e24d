"""The tasks of one A2A server. They live in memory, apart from the requests that started them."""

import hashlib
import logging
import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import trio
from msgspec.structs import replace

from protocol.a2a.rpc import Code, RpcError
from protocol.a2a.values import Artifact, Message, Part, State, Status, Task
from town.server.a2a.handler import Denied, Handler, Unfinished

RUNNING_MAX = 1000
KEPT_MAX, KEPT_BYTES_MAX = 10_000, 64 << 20

logger = logging.getLogger("town.server")


@dataclass(eq=False)
class Job:
    caller: str
    message_id: str
    content_digest: bytes
    task: Task
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ended: trio.Event = field(default_factory=trio.Event)


class TaskBoard:
    """Runs tasks in the nursery, and keeps the latest finished ones. Methods raise `RpcError`."""

    def __init__(self, handler: Handler, nursery: trio.Nursery) -> None:
        self.handler = handler
        self._nursery = nursery
        self._by_id: dict[str, Job] = {}
        self._by_message: dict[tuple[str, str], Job] = {}
        self._finished: deque[tuple[Job, int]] = deque()
        self._finished_bytes = 0

    def start(self, caller: str, message: Message) -> Job:
        """A resent message gets the task that it started before."""
        if message.task_id:
            self.find(caller, message.task_id)
            raise RpcError(
                Code.UNSUPPORTED_OPERATION, "A task takes one message. Send this one with no taskId."
            )
        digest = hashlib.sha256(
            msgspec.json.encode([message.context_id, message.parts], order="sorted")
        ).digest()
        if job := self._by_message.get((caller, message.id)):
            if job.content_digest != digest:
                raise RpcError(Code.INVALID_PARAMS, "This messageId was used for a different message.")
            return job
        if len(self._by_id) - len(self._finished) >= RUNNING_MAX:
            raise Denied(503, f"{RUNNING_MAX:,} tasks are running already.", {"Retry-After": "1"})
        task_id, context_id = str(uuid.uuid4()), message.context_id or str(uuid.uuid4())
        message = replace(message, task_id=task_id, context_id=context_id)
        task = Task(task_id, context_id, _status("working"), history=[message])
        job = self._by_id[task_id] = self._by_message[caller, message.id] = Job(
            caller, message.id, digest, task
        )
        self._nursery.start_soon(self._perform, job, message)
        return job

    def find(self, caller: str, task_id: str) -> Job:
        job = self._by_id.get(task_id)
        if job is None or job.caller != caller:
            raise RpcError(Code.TASK_NOT_FOUND, "There is no such task.")
        return job

    def tasks_of(self, caller: str) -> list[Task]:
        return [job.task for job in self._by_id.values() if job.caller == caller]

    async def wait(self, job: Job) -> Task:
        """If cancelled, the task goes on."""
        await job.ended.wait()
        return job.task

    def cancel(self, job: Job) -> Task:
        if not job.task.running and job.task.status.state != "canceled":
            raise RpcError(Code.TASK_NOT_CANCELABLE, f"The task has ended as {job.task.status.state}.")
        job.scope.cancel()
        self._end(job, "canceled")
        return job.task

    async def _perform(self, job: Job, message: Message) -> None:
        with job.scope:
            try:
                self._end(job, "completed", result=await self.handler.perform(job.caller, message))
            except Unfinished as unfinished:
                self._end(job, unfinished.state, reason=str(unfinished))
            except Exception:
                logger.exception("an A2A task failed")
                self._end(job, "failed", reason="The agent failed. Its log has the cause.")

    def _end(self, job: Job, state: State, *, result: list[Part] | None = None, reason: str = "") -> None:
        if job.ended.is_set():
            return
        task = job.task
        said = Message(str(uuid.uuid4()), [Part(text=reason)], "agent", task.context_id, task.id)
        artifacts = [Artifact(str(uuid.uuid4()), result)] if result else []
        task = replace(task, status=_status(state, said if reason else None), artifacts=artifacts)
        size = len(msgspec.json.encode(task))
        job.task = task
        job.ended.set()
        self._finished.append((job, size))
        self._finished_bytes += size
        while len(self._finished) > KEPT_MAX or self._finished_bytes > KEPT_BYTES_MAX:
            oldest, size = self._finished.popleft()
            self._finished_bytes -= size
            del self._by_id[oldest.task.id], self._by_message[oldest.caller, oldest.message_id]


def _status(state: State, message: Message | None = None) -> Status:
    return Status(state, message, datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"))
