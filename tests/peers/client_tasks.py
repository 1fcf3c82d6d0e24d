"""Run the task in argv[2] on the daemon at argv[1] with a2a-sdk 1.x's client. The key is in TOWN_API_KEY."""

import asyncio
import json
import os
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers.proto_helpers import new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest
from google.protobuf.json_format import MessageToDict


async def main():
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOWN_API_KEY']}"}, timeout=60)
    client = await create_client(sys.argv[1], ClientConfig(streaming=False, httpx_client=http))
    request = SendMessageRequest(message=new_text_message(sys.argv[2], role=Role.ROLE_USER))
    [sent] = [event async for event in client.send_message(request)]
    task = await client.get_task(GetTaskRequest(id=sent.task.id))
    print(json.dumps(MessageToDict(task.artifacts[0].parts[0].data)))


asyncio.run(main())
