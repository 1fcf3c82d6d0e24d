"""A surrounded agent's tools and model, each on a free loopback port."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from actors import open_background
from town.base.serving.hosting import Listener, listen, serve_app
from town.surround.backstage import Addresses, Backstage, Servers


class _Servers:
    def __init__(self, backstage: Backstage, tools: Listener, model: Listener, nursery: trio.Nursery) -> None:
        self.addresses = Addresses(http=tools.url, mcp=f"{tools.url}/mcp", model=f"{model.url}/v1")
        self._backstage = backstage
        self._tools = tools
        self._model = model
        self._nursery = nursery

    async def open_doors(self, *, with_mcp: bool) -> None:
        from town.surround.served.model import model_app

        await self._nursery.start(serve_app, model_app(self._backstage), self._model)
        await self._nursery.start(self._serve_tools, with_mcp)

    async def _serve_tools(self, with_mcp: bool, task_status: trio.TaskStatus[None]) -> None:
        from town.surround.served.tools import ToolServer, http_tools

        app = http_tools(self._backstage)
        async with AsyncExitStack() as stack:
            if with_mcp:
                from town.server.mcp import mounted
                from town.surround.served.mcp import mcp_tools

                app = await stack.enter_async_context(mounted(mcp_tools(self._backstage), app))
            await serve_app(ToolServer(self._backstage, app), self._tools, task_status=task_status)


@asynccontextmanager
async def serve_backstage(backstage: Backstage) -> AsyncIterator[Servers]:
    tools, model = listen("127.0.0.1", 0), listen("127.0.0.1", 0)
    with tools.socket, model.socket:
        async with open_background() as nursery:
            yield _Servers(backstage, tools, model, nursery)
