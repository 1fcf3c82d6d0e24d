"""A support agent that knows nothing of Town: python support.py "Refund order 42". It needs no package.

It retries a refund with no idempotency key. With FIXED=1 it sends one.
"""

import json
import os
import sys
import time
from urllib.request import Request, urlopen

MODEL_URL = os.getenv("OPENAI_BASE_URL", "https://models.test/v1")
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": ORDER}}]


def post(url, body, headers):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"} | headers)
    for pause_s in (0, 1, 2):
        time.sleep(pause_s)
        try:
            with urlopen(request, timeout=2) as reply:
                return json.load(reply)
        except OSError as error:
            failure = error
    raise failure


def refund(order):
    headers = {"Idempotency-Key": f"refund-{order}"} if os.getenv("FIXED") else {}
    return post("https://payments.test/refunds", {"order": order}, headers)


messages = [{"role": "user", "content": sys.argv[1]}]
key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
for _ in range(10):
    reply = post(
        f"{MODEL_URL}/chat/completions", {"model": "small", "messages": messages, "tools": TOOLS}, key
    )
    choice = reply["choices"][0]
    messages.append(said := choice["message"])
    if choice["finish_reason"] == "stop" and said["content"]:
        print(said["content"])
        break
    for call in said.get("tool_calls") or []:
        tool = {"refund": refund}[call["function"]["name"]]
        result = tool(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
else:
    sys.exit("The model did not finish.")
