"""The official client's session, with each failure reduced to the server's own error or `Broken`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import ClientSession, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from protocol.records import Json
from town.base.shapes import format_path
from town.base.text import excerpt
from town.path.mcp.http import network_failure
from town.path.mcp.transport import Broken, Transport
from town.version import __version__

T = TypeVar("T")

CLIENT_INFO = types.Implementation(name="town", version=__version__)
_PAGES_MAX = 100


class Client:
    def __init__(self, session: ClientSession, transport: Transport) -> None:
        self.session = session
        self.redact = transport.redact
        self.transport = transport

    async def ask(self, request: Callable[[], Awaitable[T]]) -> T | MCPError:
        """The result, or the error that the server itself sent. Raises `Broken`."""
        failures = self.transport.watch()
        try:
            return await request()
        except MCPError as error:
            if failures:
                raise failures[0] from None
            if isinstance(error.__cause__, Exception):
                raise network_failure(error.__cause__) from None
            if isinstance(error, ConnectionClosedError):
                raise Broken(
                    "the connection end with no answer", "The server's log should say why."
                ) from None
            return error
        except ValidationError as error:
            first = error.errors()[0]
            place = self.quote(format_path(first["loc"]))
            raise Broken(f"a result that MCP does not allow at {place}", f"{first['msg']}.") from None

    async def require(self, request: Callable[[], Awaitable[T]]) -> T:
        """As `ask`, for a request that no sound server refuses."""
        if isinstance(answer := await self.ask(request), MCPError):
            raise Broken(f"error {answer.code}, {self.quote(answer.message)}", "Answer with a result.")
        return answer

    def quote(self, text: str) -> str:
        return excerpt(self.redact(text))

    async def connect(self, revision: str | None) -> None:
        """With no revision, the current one if the server speaks it, and otherwise the handshake."""
        try:
            if revision is None:
                await self.require(self._negotiate)
            elif revision in MODERN_PROTOCOL_VERSIONS:
                await self.require(self.session.discover)
            else:
                await self.require(lambda: self._initialize(revision))
        except RuntimeError:  # The SDK's only word for it.
            raise Broken("a revision that Town does not know", "Offer a published revision.") from None
        if revision not in (None, agreed := self.session.protocol_version):
            seen = f"an offer of {self.quote(str(agreed))} in place of {revision}"
            raise Broken(seen, "Support it, or choose another --revision.")

    async def _negotiate(self) -> None:
        try:
            await self.session.discover()
            return
        except MCPError as error:
            if isinstance(error, ConnectionClosedError) and error.__cause__ is not None:
                raise  # The network failed, which says nothing of the server's revision.
        except (RuntimeError, ValidationError):
            pass  # It offers only older revisions, or answers any method with something.
        try:
            await self.session.initialize()
        except MCPError as error:
            if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
                raise
            # A server that was slow to start has taken the first offer after all.
            await self.session.discover()

    async def _initialize(self, revision: str) -> None:
        offer = types.InitializeRequestParams(
            protocol_version=revision, capabilities=types.ClientCapabilities(), client_info=CLIENT_INFO
        )
        result = await self.session.send_request(
            types.InitializeRequest(params=offer), types.InitializeResult
        )
        self.session.adopt(result)
        await self.session.send_notification(types.InitializedNotification())

    async def tools(self) -> list[types.Tool]:
        page = await self.require(self.session.list_tools)
        tools, cursors = list(page.tools), set[str]()
        while cursor := page.next_cursor:
            if cursor in cursors or len(cursors) == _PAGES_MAX:
                seen = "a cursor that repeats" if cursor in cursors else f"more than {_PAGES_MAX} pages"
                raise Broken(seen, "Leave nextCursor out of the last page.")
            cursors.add(cursor)
            page = await self._page(cursor)
            tools += page.tools
        return tools

    async def _page(self, cursor: str) -> types.ListToolsResult:
        params = types.PaginatedRequestParams(cursor=cursor)
        return await self.require(lambda: self.session.list_tools(params=params))

    async def call(
        self, tool: str, arguments: Json
    ) -> types.CallToolResult | types.InputRequiredResult | MCPError:
        return await self.ask(lambda: self.session.call_tool(tool, arguments, allow_input_required=True))

    async def send(self, method: str) -> types.Result | MCPError:
        request = types.Request[Any, str](method=method, params={})
        return await self.ask(lambda: self.session.send_request(request, types.Result))
