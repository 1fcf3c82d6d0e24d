"""LiteLLM's A2A gateway, at /a2a/echo, in front of the agent at the address given.

Registering an agent over its API needs Postgres, so the card comes from the function that the API calls.
"""

import json
import os
import sys
from pathlib import Path

from litellm.proxy.a2a.agent_card import merge_agent_card
from web import listen, run

listener, url = listen()
own = {"name": "echo", "description": "Echoes.", "version": "1", "url": sys.argv[1], "skills": []}
card = merge_agent_card(own, proxy_url=f"{url}/a2a/echo", proxy_base_url=url)
agent = {"agent_name": "echo", "agent_card_params": card, "litellm_params": {}}
Path("gateway.yaml").write_text(json.dumps({"agent_list": [agent]}))
os.environ["CONFIG_FILE_PATH"] = "gateway.yaml"
run("litellm.proxy.proxy_server:app", listener)
