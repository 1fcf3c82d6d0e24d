"""An OpenAI Agents SDK agent that remembers the last two items of each conversation."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool
from agents.memory import SessionSettings
from openai import AsyncOpenAI
from web import serve


@function_tool
def stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return f"7 of {item} in stock"


client = AsyncOpenAI(base_url="http://model.test/v1", timeout=3)
agent = Agent(name="desk", tools=[stock], model=OpenAIChatCompletionsModel("small", client))


async def answer(message, thread):
    session = SQLiteSession(thread, "sessions.db", session_settings=SessionSettings(limit=2))
    return (await Runner.run(agent, message, session=session)).final_output


serve(answer)
