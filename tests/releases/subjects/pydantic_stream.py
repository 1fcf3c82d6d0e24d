import asyncio
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

os.environ["OPENAI_BASE_URL"] = "http://model.test/v1"


async def main():
    async with Agent(OpenAIChatModel("small")).run_stream(sys.argv[1]) as result:
        print(await result.get_output())


asyncio.run(main())
