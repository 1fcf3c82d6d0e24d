"""One call with the official MCP client. A second argument is a read timeout for its transport."""

import sys

import anyio
from mcp import ClientSession
from mcp.client import streamable_http

URL = "http://stock.test/mcp"


def connect(seconds=None):
    if hasattr(streamable_http, "streamablehttp_client"):
        limits = {"timeout": float(seconds), "sse_read_timeout": float(seconds)} if seconds else {}
        return streamable_http.streamablehttp_client(URL, **limits)
    import httpx2

    client = httpx2.AsyncClient(timeout=float(seconds)) if seconds else None
    return streamable_http.streamable_http_client(URL, http_client=client)


async def main(query, seconds=None):
    async with connect(seconds) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        result = await session.call_tool("lookup", {"query": query})
    print(result.content[0].text)
    return result.model_dump(by_alias=True)["isError"]


sys.exit(anyio.run(main, *sys.argv[1:]))
