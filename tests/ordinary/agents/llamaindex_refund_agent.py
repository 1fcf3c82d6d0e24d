# Refunds an order (LlamaIndex, OpenAI chat). Call: python llamaindex_refund_agent.py "Refund order A100"
# Bugs, gone with FIXED=1: no idempotency key, no timeouts of its own, no status check, no step cap of
# its own, and it exits 0 whether or not the money went back.
import asyncio
import hashlib
import os
import sys

import requests
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

FIXED = os.getenv("FIXED") == "1"
SHOP = os.getenv("SERVICE_URL", "https://shop.test")
TIMEOUT = 5 if FIXED else None
REQUEST = sys.argv[1]
refunded = []


def get_order(order_id: str) -> str:
    """Fetch an order, with the amount that was paid."""
    reply = requests.get(f"{SHOP}/orders/{order_id}", timeout=TIMEOUT)
    if FIXED:
        reply.raise_for_status()
    return reply.text


def refund_order(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    key = hashlib.sha256(f"{REQUEST}|{order_id}".encode()).hexdigest()
    headers = {"Idempotency-Key": key} if FIXED else {}
    body = {"order_id": order_id, "amount": amount}
    reply = requests.post(f"{SHOP}/refunds", json=body, headers=headers, timeout=TIMEOUT)
    if FIXED:
        reply.raise_for_status()
    refunded.append(order_id)
    return reply.text


async def main():
    base = os.getenv("OPENAI_API_BASE", "https://llm.test/v1")
    llm = OpenAI(model="gpt-4o-mini", api_base=base, **({"timeout": 15, "max_retries": 1} if FIXED else {}))
    prompt = "You handle refunds. Check the order first, then refund what was paid."
    agent = FunctionAgent(tools=[get_order, refund_order], llm=llm, system_prompt=prompt)
    answer = await agent.run(REQUEST, **({"max_iterations": 6} if FIXED else {}))
    if FIXED and not refunded:
        sys.exit("error: no refund was confirmed")
    print(answer)


asyncio.run(main())
