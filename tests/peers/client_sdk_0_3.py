"""Drive the A2A server at argv[1] with a2a-sdk 0.3's client, and print what it made of each answer."""

import asyncio
import json
import sys

from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.types import TaskIdParams, TaskQueryParams


async def send(text, **config):
    client = await ClientFactory.connect(sys.argv[1], ClientConfig(**config))
    return client, [event async for event in client.send_message(create_text_message_object(content=text))]


async def main():
    order = '{"quantity": 2, "unit_price_cents": 1995}'
    client, [(sent, _)] = await send(order, streaming=False)
    fetched = await client.get_task(TaskQueryParams(id=sent.id))
    _, streamed = await send(order, streaming=True)
    _, [(slow, _)] = await send("wait", streaming=False, polling=True)
    canceled = await client.cancel_task(TaskIdParams(id=slow.id))
    print(
        json.dumps(
            {
                "quote": json.loads(fetched.artifacts[0].parts[0].root.text),
                "streamed": [(update or task).kind for task, update in streamed],
                "canceled": canceled.status.state.value,
            }
        )
    )


asyncio.run(main())
