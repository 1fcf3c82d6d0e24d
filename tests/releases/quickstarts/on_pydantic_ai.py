import asyncio

from pydantic_ai import Agent
from shop import REQUEST, STREAMS, book

agent = Agent("openai:gpt-4o", tools=[book])


async def stream():
    async with agent.run_stream(REQUEST) as result:
        async for text in result.stream_text(delta=True):
            print(text, end="")


if STREAMS:
    asyncio.run(stream())
else:
    print(agent.run_sync(REQUEST).output)
