"""Agents on a2a-sdk 1.x. At the root, one that quotes in a task; under /echo, one that replies directly."""

from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from common import serve, work
from starlette.applications import Starlette
from starlette.routing import Mount


class Quoter(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        await task.add_artifact([new_text_part(await work(context.get_user_input()))])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Echo(Quoter):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_text_message(context.get_user_input()))


def routes(executor, url, skill):
    card = AgentCard(
        name=skill.name,
        description=skill.description,
        version="1",
        supported_interfaces=[
            AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[skill],
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    return [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]


def build_app(url):
    quote = AgentSkill(id="quote", name="Quoter", description="Quotes orders.", tags=["quote"])
    echo = AgentSkill(
        id="echo", name="Echo", description="Repeats you.", tags=["echo"], examples=["hi: there"]
    )
    return Starlette(
        routes=[Mount("/echo", routes=routes(Echo(), f"{url}/echo", echo)), *routes(Quoter(), url, quote)]
    )


serve(build_app)
