# Moves money (AutoGen AgentChat, OpenAI chat). POST /sessions -> {"session_id"}, then POST
# /sessions/ID/messages {"message": "..."}, on $PORT (8102). Bugs, gone with FIXED=1: no idempotency key,
# no timeouts, no status check, a loose cap of 25 steps, and 200 even when no money moved.
import hashlib
import os
import uuid

import requests
import uvicorn
from autogen_agentchat.agents import AssistantAgent
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_ext.models.openai import OpenAIChatCompletionClient
from fastapi import Body, FastAPI, HTTPException

FIXED = os.getenv("FIXED") == "1"
BANK, TIMEOUT = os.getenv("SERVICE_URL", "https://bank.test"), 5 if FIXED else None
LLM = {"model": "gpt-4o-mini", "base_url": os.getenv("OPENAI_BASE_URL", "https://llm.test/v1")}
client = OpenAIChatCompletionClient(**LLM, **({"timeout": 15, "max_retries": 1} if FIXED else {}))
app, sessions = FastAPI(), {}


def bank(method, path, **options):
    reply = requests.request(method, BANK + path, timeout=TIMEOUT, **options)
    if FIXED:
        reply.raise_for_status()
    return reply.text


@app.post("/sessions")
def open_session():
    sessions[sid := uuid.uuid4().hex] = UnboundedChatCompletionContext()
    return {"session_id": sid}


@app.post("/sessions/{sid}/messages")
async def talk(sid: str, message: str = Body(embed=True)):
    if sid not in sessions:
        raise HTTPException(404, "unknown session")
    moved = []

    def get_balance(account: str) -> str:
        """Fetch the balance of an account."""
        return bank("GET", f"/accounts/{account}")

    def transfer(source: str, target: str, amount: float) -> str:
        """Move an amount between two accounts."""
        key = hashlib.sha256(f"{sid}|{message}|{target}".encode()).hexdigest()
        body = {"source": source, "target": target, "amount": amount}
        moved.append(bank("POST", "/transfers", json=body, headers={"Idempotency-Key": key} if FIXED else {}))
        return moved[-1]

    agent = AssistantAgent(
        "teller",
        client,
        tools=[get_balance, transfer],
        model_context=sessions[sid],
        system_message="Check funds, then pay.",
        max_tool_iterations=6 if FIXED else 25,
    )
    result = await agent.run(task=message)
    if FIXED and not moved:
        raise HTTPException(502, "no transfer was confirmed")
    return {"reply": result.messages[-1].to_text()}


uvicorn.run(app, host="127.0.0.1", port=int(os.getenv("PORT", "8102")))
