# Reorders stock (Agno, Gemini, Flask). POST /restock {"message": "..."} on $PORT (8103).
# Bugs, gone with FIXED=1: no idempotency key, no timeouts, no status check, no step cap, and 200 even
# when the model failed or nothing was ordered.
import hashlib
import os

import requests
from agno.agent import Agent
from agno.exceptions import StopAgentRun
from agno.models.google import Gemini
from flask import Flask, request

FIXED = os.getenv("FIXED") == "1"
WAREHOUSE, TIMEOUT = os.getenv("SERVICE_URL", "http://warehouse.test"), 5 if FIXED else None
os.environ.setdefault("GOOGLE_GEMINI_BASE_URL", "https://llm.test")
app = Flask(__name__)


@app.post("/restock")
def restock():
    message, ordered, calls = request.json["message"], [], []

    def warehouse(method, path, **options):
        calls.append(path)
        if FIXED and len(calls) > 6:
            raise StopAgentRun("too many steps")
        reply = requests.request(method, WAREHOUSE + path, timeout=TIMEOUT, **options)
        if FIXED:
            reply.raise_for_status()
        return reply.text

    def get_stock(sku: str) -> str:
        """Fetch how many units of a product are left."""
        return warehouse("GET", f"/stock/{sku}")

    def place_order(sku: str, quantity: int) -> str:
        """Buy more units from the supplier."""
        key = hashlib.sha256(f"{message}|{sku}".encode()).hexdigest()
        headers, body = {"Idempotency-Key": key} if FIXED else {}, {"sku": sku, "quantity": quantity}
        ordered.append(warehouse("POST", "/purchase-orders", json=body, headers=headers))
        return ordered[-1]

    model = Gemini(id="gemini-2.5-flash", **({"timeout": 15} if FIXED else {}))
    agent = Agent(model=model, tools=[get_stock, place_order], instructions="Check the stock, then reorder.")
    run = agent.run(message)
    if FIXED and not ordered:
        return {"error": "no order was confirmed"}, 502
    return {"reply": run.content}


app.run(host="127.0.0.1", port=int(os.getenv("PORT", "8103")))
