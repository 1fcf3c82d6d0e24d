# Books a room (Strands, Anthropic). POST /chat {"message": "..."} on $PORT (8101); answers with
# server-sent events. Bugs, gone with FIXED=1: no idempotency key, no model timeout (tools keep httpx's
# 5 s), no status check, no step cap, and the stream ends in "done" even when nothing was booked.
import hashlib
import json
import os

import httpx
import uvicorn
from fastapi import Body, FastAPI
from fastapi.responses import StreamingResponse
from strands import Agent, tool
from strands.models.anthropic import AnthropicModel

FIXED = os.getenv("FIXED") == "1"
HOTEL = os.getenv("SERVICE_URL", "https://hotel.test")
LLM = {"base_url": os.getenv("ANTHROPIC_BASE_URL", "https://llm.test")}
LLM |= {"timeout": 15, "max_retries": 1} if FIXED else {}
app = FastAPI()


@app.post("/chat")
async def chat(message: str = Body(embed=True)):
    booked = []

    @tool
    def list_rooms(date: str) -> str:
        """List the rooms that are free on a date."""
        reply = httpx.get(f"{HOTEL}/rooms", params={"date": date})
        return (reply.raise_for_status() if FIXED else reply).text

    @tool
    def book_room(room: str, date: str) -> str:
        """Reserve a room for one night."""
        headers = {"Idempotency-Key": hashlib.sha256(f"{message}|{date}".encode()).hexdigest()}
        body = {"room": room, "date": date}
        reply = httpx.post(f"{HOTEL}/bookings", json=body, headers=headers if FIXED else {})
        booked.append((reply.raise_for_status() if FIXED else reply).text)
        return reply.text

    async def events():
        model = AnthropicModel(client_args=LLM, model_id="claude-sonnet-4-5", max_tokens=1024)
        agent = Agent(
            model,
            tools=[list_rooms, book_room],
            system_prompt="Find a free room and book it.",
            callback_handler=None,
            **({"retry_strategy": None} if FIXED else {}),
        )
        try:
            async for event in agent.stream_async(message, **({"limits": {"turns": 6}} if FIXED else {})):
                if "data" in event:
                    yield f"data: {json.dumps({'text': event['data']})}\n\n"
            if FIXED and not booked:
                raise RuntimeError("no booking was confirmed")
            yield "event: done\ndata: {}\n\n"
        except Exception as error:
            if not FIXED:
                raise
            yield f"event: error\ndata: {json.dumps({'error': str(error)})}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


uvicorn.run(app, host="127.0.0.1", port=int(os.getenv("PORT", "8101")))
