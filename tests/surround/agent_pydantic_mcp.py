"""A Pydantic AI agent whose tools all come from an MCP server."""

import os

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

agent = Agent("openai-chat:gpt-6.1-sol", toolsets=[MCPToolset(os.environ["MCP_URL"])])
uvicorn.run(agent_to_a2a(agent), port=0)
