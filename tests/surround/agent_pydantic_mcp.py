"""A Pydantic AI agent whose tools all come from an MCP server, and whose model speaks chat completions."""

import os

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

agent = Agent("openai-chat:local", toolsets=[MCPToolset(os.environ["MCP_URL"])])
uvicorn.run(agent_to_a2a(agent), port=0)
