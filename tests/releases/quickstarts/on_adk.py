import asyncio

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop import REQUEST, STREAMS, book

runner = InMemoryRunner(Agent(name="desk", model="gemini-2.5-flash", tools=[book]))


async def main():
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ada")
    events = runner.run_async(
        user_id="ada",
        session_id=session.id,
        new_message=types.UserContent(REQUEST),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE if STREAMS else StreamingMode.NONE),
    )
    async for event in events:
        if event.error_code:
            raise SystemExit(event.error_code)
        if event.is_final_response() and event.content and event.content.parts:
            print(event.content.parts[0].text or "")


asyncio.run(main())
