# Emails a payment reminder (smolagents, OpenAI chat). Call: python smolagents_email_agent.py "Remind C7"
# Bugs, gone with FIXED=1: no idempotency key, no timeouts, says "sent" without reading the status, no
# step cap of its own, and it exits 0 when no mail went out.
import hashlib
import os
import sys

import requests
from smolagents import OpenAIModel, ToolCallingAgent, tool

FIXED = os.getenv("FIXED") == "1"
CRM = os.getenv("SERVICE_URL", "http://crm.test")
TIMEOUT = 5 if FIXED else None
REQUEST = sys.argv[1]
sent = []


@tool
def get_customer(customer_id: str) -> str:
    """Fetch a customer's address and unpaid balance.

    Args:
        customer_id: The customer's number in the CRM.
    """
    reply = requests.get(f"{CRM}/customers/{customer_id}", timeout=TIMEOUT)
    if FIXED:
        reply.raise_for_status()
    return reply.text


@tool
def send_email(to: str, text: str) -> str:
    """Send one email.

    Args:
        to: Who receives it.
        text: What it says.
    """
    headers = {"Idempotency-Key": hashlib.sha256(f"{REQUEST}|{to}".encode()).hexdigest()} if FIXED else {}
    reply = requests.post(f"{CRM}/emails", json={"to": to, "text": text}, headers=headers, timeout=TIMEOUT)
    if FIXED:
        reply.raise_for_status()
    sent.append(to)
    return "sent"


limits = {"client_kwargs": {"timeout": 15, "max_retries": 1}, "retry": False} if FIXED else {}
model = OpenAIModel("gpt-4o-mini", api_base=os.getenv("OPENAI_BASE_URL", "https://llm.test/v1"), **limits)
agent = ToolCallingAgent([get_customer, send_email], model, **({"max_steps": 6} if FIXED else {}))
answer = agent.run(f"Look the customer up, then email a polite payment reminder. Request: {REQUEST}")
if FIXED and not sent:
    sys.exit("error: no email was confirmed")
print(answer)
