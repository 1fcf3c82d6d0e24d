"""An OpenAI Agents SDK agent that connects to its MCP server once."""

from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI
from web import serve

tools = MCPServerStreamableHttp({"url": "http://stock.test/mcp"})
client = AsyncOpenAI(base_url="http://model.test/v1", timeout=3)
agent = Agent(name="desk", mcp_servers=[tools], model=OpenAIChatCompletionsModel("small", client))


@asynccontextmanager
async def connected(app):
    async with tools:
        yield


async def answer(message, thread):
    return (await Runner.run(agent, message)).final_output


serve(answer, connected)
