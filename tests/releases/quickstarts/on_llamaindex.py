import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from shop import REQUEST, book


async def main():
    print(await FunctionAgent(tools=[book], llm=OpenAI(model="gpt-4o")).run(REQUEST))


asyncio.run(main())
