"""Drive the A2A server at argv[1] with a2a-sdk 1.x's client, and print what it made of each answer."""

import asyncio
import json
import sys

from a2a.client import ClientConfig, create_client
from a2a.helpers.proto_helpers import get_artifact_text, new_text_message
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Role,
    SendMessageRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotFoundError


async def send(text, **config):
    client = await create_client(sys.argv[1], ClientConfig(**config))
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    return client, [event async for event in client.send_message(request)]


async def main():
    order = '{"quantity": 2, "unit_price_cents": 1995}'
    client, [sent] = await send(order, streaming=False)
    fetched = await client.get_task(GetTaskRequest(id=sent.task.id))
    listed = await client.list_tasks(ListTasksRequest(context_id=sent.task.context_id))
    _, streamed = await send(order, streaming=True)
    _, [slow] = await send("wait", streaming=False, polling=True)
    canceled = await client.cancel_task(CancelTaskRequest(id=slow.task.id))
    try:
        missing = await client.get_task(GetTaskRequest(id="none"))
    except TaskNotFoundError:
        missing = "not found"
    print(
        json.dumps(
            {
                "quote": json.loads(get_artifact_text(fetched.artifacts[0])),
                "listed": [task.id == sent.task.id for task in listed.tasks],
                "streamed": [event.WhichOneof("payload") for event in streamed],
                "canceled": TaskState.Name(canceled.status.state),
                "missing": missing,
            }
        )
    )


asyncio.run(main())
