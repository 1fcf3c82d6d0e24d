"""A Strands agent that keeps each conversation in files."""

import httpx
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.session import FileSessionManager
from web import serve


@tool
def stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return httpx.get("http://shop.test/stock", params={"item": item}, timeout=3).raise_for_status().text


async def answer(message, thread):
    model = OpenAIModel(client_args={"base_url": "http://model.test/v1", "timeout": 3}, model_id="small")
    session = FileSessionManager(thread, "sessions")
    agent = Agent(model=model, tools=[stock], session_manager=session, callback_handler=None)
    return str(await agent.invoke_async(message))


serve(answer)
