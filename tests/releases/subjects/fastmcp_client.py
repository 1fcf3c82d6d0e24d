import asyncio
import sys

from fastmcp import Client


async def main():
    async with Client("http://stock.test/mcp") as client:
        print((await client.call_tool("lookup", {"query": sys.argv[1]})).content[0].text)


asyncio.run(main())
