import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from shop import REQUEST, STREAMS, book

model = OpenAIChatCompletionClient(model="gpt-4o")
agent = AssistantAgent("desk", model, tools=[book], reflect_on_tool_use=True, model_client_stream=STREAMS)
print(asyncio.run(agent.run(task=REQUEST)).messages[-1].to_text())
