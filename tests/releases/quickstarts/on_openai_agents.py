import asyncio

from agents import Agent, Runner, function_tool
from shop import REQUEST, STREAMS, book

agent = Agent(name="desk", tools=[function_tool(book)])


async def stream():
    async for event in Runner.run_streamed(agent, REQUEST).stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            print(event.data.delta, end="")


if STREAMS:
    asyncio.run(stream())
else:
    print(Runner.run_sync(agent, REQUEST).final_output)
