"""An agent on a2a-sdk 1.x that echoes. With `idle-cancel`, it leaves a cancel to the SDK."""

import asyncio
import sys

from a2a import helpers, types
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from web import listen, run


class Echo(AgentExecutor):
    async def execute(self, context, queue):
        await queue.enqueue_event(context.current_task or helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        await asyncio.sleep(0.6)
        await task.add_artifact([helpers.new_text_part(context.get_user_input())])
        await task.complete()

    async def cancel(self, context, queue):
        if "idle-cancel" not in sys.argv:
            await TaskUpdater(queue, context.task_id, context.context_id).cancel()


listener, url = listen()
card = types.AgentCard(
    name="echo",
    description="Echoes.",
    version="1",
    capabilities=types.AgentCapabilities(streaming=True),
    supported_interfaces=[
        types.AgentInterface(url=f"{url}/", protocol_binding="JSONRPC", protocol_version=version)
        for version in ("1.0", "0.3")
    ],
)
handler = DefaultRequestHandler(agent_executor=Echo(), task_store=InMemoryTaskStore(), agent_card=card)
calls = routes.create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
run(Starlette(routes=routes.create_agent_card_routes(card) + calls), listener)
