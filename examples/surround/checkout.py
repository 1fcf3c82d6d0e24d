"""A Pydantic AI agent that knows nothing of Town. pip install 'fasta2a[pydantic-ai]' openai uvicorn"""

import os

import httpx2
import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent, ModelRetry

agent = Agent("openai:gpt-6.1-sol", name="Checkout", model_settings={"timeout": 2})


@agent.tool_plain
def charge(order: str, cents: int) -> str:
    """Charge the customer for an order."""
    url, body = os.environ["PAYMENTS_URL"] + "/charge", {"order": order, "cents": cents}
    try:
        return httpx2.post(url, json=body, timeout=2).raise_for_status().text
    except httpx2.HTTPError as error:
        raise ModelRetry(str(error)) from error


uvicorn.run(agent_to_a2a(agent), port=0)
