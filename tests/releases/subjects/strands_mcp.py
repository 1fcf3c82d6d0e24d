"""A Strands agent with an MCP server. It runs once if it is given a message, and otherwise it serves."""

import sys

from mcp.client import streamable_http
from strands import Agent
from strands.models.openai import OpenAIModel
from strands.tools.mcp import MCPClient
from web import serve

connect = getattr(streamable_http, "streamablehttp_client", None) or streamable_http.streamable_http_client


async def answer(message, thread):
    return str(await new_agent().invoke_async(message))


def new_agent():
    model = OpenAIModel(client_args={"base_url": "http://model.test/v1", "timeout": 3}, model_id="small")
    return Agent(model=model, tools=tools, callback_handler=None)


with MCPClient(lambda: connect("http://stock.test/mcp")) as server:
    tools = server.list_tools_sync()
    if sys.argv[1:]:
        print(new_agent()(sys.argv[1]))
    else:
        serve(answer)
