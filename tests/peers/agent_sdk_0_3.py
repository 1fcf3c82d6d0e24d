"""A quote agent on a2a-sdk 0.3."""

from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentSkill, Part, TextPart
from a2a.utils import new_task
from common import serve, work


class Quoter(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        await task.add_artifact([Part(root=TextPart(text=await work(context.get_user_input())))])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def build_app(url):
    card = AgentCard(
        name="Quoter",
        description="Quotes orders.",
        version="1",
        url=url,
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="quote", name="Quote", description="Quotes orders.", tags=["quote"])],
    )
    return A2AStarletteApplication(card, DefaultRequestHandler(Quoter(), InMemoryTaskStore())).build()


serve(build_app)
