"""The Python client for tasks, transcripts and pools."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec import Raw

from protocol import tasks as t
from protocol.envelopes import encode
from protocol.operations import Nothing, tasks
from protocol.transcripts import Finding, Policy, Savings, Transcript
from town.agents.clients import Client, Keys, Wire, connect
from town.base.errors import InputError
from town.base.urls import normalise_url

Document = Transcript | dict[str, Any]


class TaskClient:
    """Get one from `connect_tasks`. Any number of tasks may call at once.

    Every method raises `Refused` or `Unreachable`. `client.call` takes any other operation of the table.
    """

    def __init__(self, client: Client) -> None:
        self.client = client

    async def run(self, agent: str, fn_name: str, args: Sequence[Any] = (), **more: Any) -> t.TaskResult:
        """`more` takes the other fields of `RunTask`: `source`, `kind`, `pool_id`, `timeout_s` and so on."""
        return await self.client.call(tasks.RUN_TASK, t.RunTask(fn_name, agent, args=list(args), **more))

    async def export(self, agent: str) -> Transcript:
        return await self.client.call(tasks.EXPORT_TRANSCRIPT, t.AgentName(agent))

    async def inherit(self, agent: str, transcript: Document, policy: Policy | None = None) -> t.Admitted:
        return await self.client.call(tasks.IMPORT_TRANSCRIPT, t.Inherit(agent, _text(transcript), policy))

    async def claim(
        self, pool_id: str, task_id: str, agent: str, lease_s: float | None = None
    ) -> t.TaskClaim:
        return await self.client.call(tasks.CLAIM_TASK, t.ClaimTask(pool_id, task_id, agent, lease_s))

    async def renew(self, pool_id: str, task_id: str, agent: str, fence: str, lease_s: float) -> t.TaskStatus:
        return await self.client.call(tasks.RENEW_TASK, t.RenewTask(pool_id, task_id, agent, fence, lease_s))

    async def release(self, pool_id: str, task_id: str, agent: str, fence: str | None = None) -> t.TaskStatus:
        return await self.client.call(tasks.RELEASE_TASK, t.ReleaseTask(pool_id, task_id, agent, fence))

    async def complete(
        self, pool_id: str, task_id: str, agent: str, fence: str | None = None, result: Any = None
    ) -> t.TaskStatus:
        request = t.CompleteTask(pool_id, task_id, agent, fence, result)
        return await self.client.call(tasks.COMPLETE_TASK, request)

    async def merge(self, pool_id: str, transcript: Document, policy: Policy | None = None) -> t.Admitted:
        return await self.client.call(tasks.MERGE_TRANSCRIPT, t.Merge(pool_id, _text(transcript), policy))

    async def pool_transcript(self, pool_id: str) -> Transcript:
        return await self.client.call(tasks.POOL_TRANSCRIPT, t.PoolName(pool_id))

    async def pool_status(self, pool_id: str) -> t.PoolStatus:
        return await self.client.call(tasks.POOL_STATUS, t.PoolName(pool_id))

    async def verify(self, transcript: Document, policy: Policy | None = None) -> dict[str, Finding]:
        return await self.client.call(tasks.VERIFY_TRANSCRIPT, t.Verify(_text(transcript), policy))

    async def savings(self, transcript: Document) -> Savings:
        return await self.client.call(tasks.SAVINGS, t.Estimate(_text(transcript)))

    async def usage(self) -> t.Usage:
        return await self.client.call(tasks.USAGE, Nothing())


@asynccontextmanager
async def connect_tasks(
    url: str | None = None, key: str | None = None, wire: Wire = "ws"
) -> AsyncIterator[TaskClient]:
    """The address and key default to `TOWN_URL` and `TOWN_API_KEY`. Raises `Refused` or `Unreachable`."""
    url, key = url or os.environ.get("TOWN_URL"), key or os.environ.get("TOWN_API_KEY")
    if not (url and key):
        raise InputError("give the town's address and an API key, or set TOWN_URL and TOWN_API_KEY.")
    async with connect(normalise_url(url), Keys(bearer=key.strip()), wire) as client:
        yield TaskClient(client)


def _text(transcript: Document) -> Raw:
    return Raw(encode(transcript))
