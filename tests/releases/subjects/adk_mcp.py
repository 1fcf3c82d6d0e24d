"""An ADK agent, served over A2A, whose tools come from an MCP server."""

import os

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.tools.mcp_tool import McpToolset, StreamableHTTPConnectionParams
from web import listen, run

os.environ["GOOGLE_GEMINI_BASE_URL"] = "http://model.test"
server = StreamableHTTPConnectionParams(url="http://stock.test/mcp", timeout=3, sse_read_timeout=3)
tools = McpToolset(connection_params=server)
agent = LlmAgent(name="desk", description="Help desk", model="gemini-2.5-flash", tools=[tools])
listener, _ = listen()
run(to_a2a(agent, host="127.0.0.1", port=listener.getsockname()[1]), listener)
